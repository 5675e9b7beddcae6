"""Tables of text, and numbers as they are shown in them."""

import math
import re
from dataclasses import dataclass, field

MISSING = "n/a"
_NUMBER = re.compile(rf"[-+]?\d[\d.,]*(?:[-+ ,*!~?†/].*)?|{MISSING}|-|")


@dataclass(frozen=True)
class Table:
    """Text that is ready to show, but for escaping. One with no header is only its notes."""

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lead: str = ""  # what the table shows, in a sentence or two above it
    verbatim: str = ""  # a command or BibTeX, below the notes
    key_columns: int = 0  # the first ones, which a narrow terminal repeats if it splits the rest
    side_columns: int = 0  # the last ones, which are split off first
    bold: frozenset[tuple[int, int]] = frozenset()  # row, column

    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [all(_NUMBER.fullmatch(row[at]) for row in self.rows) for at in columns]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(low: float, high: float, pattern: str = ".3f") -> str:
    if math.isnan(low):
        return MISSING
    return f"{low:z{pattern}}{' to ' if low < 0 else '-'}{high:z{pattern}}"


def gap_span(low: float, high: float) -> str:
    """Of a difference in accuracy, in points."""
    return MISSING if math.isnan(low) else f"{100 * low:+z.1f} to {100 * high:+z.1f}"


def number(value: float | None, pattern: str) -> str:
    return MISSING if value is None or math.isnan(value) else format(value, pattern)


def percent(fraction: float | None, pattern: str = ".1f") -> str:
    return number(None if fraction is None else 100 * fraction, pattern)
