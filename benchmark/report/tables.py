"""Tables of text, and numbers as they are shown in them."""

import math
import re
from dataclasses import dataclass, field

MISSING = "n/a"
_NUMBER = re.compile(rf"[-+]?\d.*|{MISSING}|-|")


@dataclass(frozen=True)
class Table:
    """Text that is ready to show, but for escaping. One with no header is only its notes."""

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    side_columns: int = 0  # the last ones, which a narrow terminal may show below the rest

    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [all(_NUMBER.fullmatch(row[at]) for row in self.rows) for at in columns]


def number(value: float | None, pattern: str) -> str:
    return MISSING if value is None or math.isnan(value) else format(value, pattern)


def percent(fraction: float | None, pattern: str = ".1f") -> str:
    return number(None if fraction is None else 100 * fraction, pattern)
