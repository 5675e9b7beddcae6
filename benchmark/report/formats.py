"""Writing tables for a terminal, Markdown, LaTeX, CSV or JSON. Text stays text in each."""

import json
import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from benchmark.messages import printable

if TYPE_CHECKING:
    import pandas as pd

MISSING = "n/a"
_UNBROKEN = 13  # characters; an interval fits
_COLOURS = {"better": "green", "worse": "red", "mixed": "yellow"}
_NUMBER = re.compile(rf"[-+]?\d.*|{MISSING}|-|")


@dataclass(frozen=True)
class Table:
    """Text that is ready to show, but for escaping. One with no header is only its notes."""

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [all(_NUMBER.fullmatch(row[at]) for row in self.rows) for at in columns]


@dataclass(frozen=True)
class Output:
    """One result in its three shapes, each made only if its format is asked for."""

    tables: Callable[[], list[Table]]
    frame: Callable[[], pd.DataFrame]
    document: Callable[[], object]

    def text(self, form: str) -> str:
        if form == "json":
            return json.dumps(_json_ready(self.document()), indent=1, allow_nan=False) + "\n"
        if form == "csv":
            return to_csv(self.frame())
        render = {"table": _terminal, "markdown": _markdown, "latex": _latex}[form]
        return "\n".join(map(render, self.tables()))


def number(value: float | None, pattern: str) -> str:
    return MISSING if value is None or math.isnan(value) else format(value, pattern)


def percent(fraction: float | None, pattern: str = ".1f") -> str:
    return number(None if fraction is None else 100 * fraction, pattern)


def _terminal(table: Table) -> str:
    console = Console(highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        if table.title:
            console.print(Text(printable(table.title), "bold"))
        if table.header:
            console.print(_grid(table, console.width))
        for note in table.notes:
            console.print(Text(printable(note)))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _grid(table: Table, room: int) -> RichTable:
    """Headings wrap at words, and within them if that lets the cells fit on one line each."""
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    widths = widths or [0] * len(table.header)
    for split_words in (False, True):
        headings = [
            textwrap.wrap(printable(heading), max(width, 5), break_long_words=split_words)
            for heading, width in zip(table.header, widths, strict=True)
        ]
        needed = (max([w, *map(len, h)]) + 1 for w, h in zip(widths, headings, strict=True))
        if (excess := sum(needed) - room - 1) <= 0:
            break
    grid = RichTable(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for lines, width, numeric in zip(headings, widths, table.numeric(), strict=True):
        grid.add_column(
            Text("\n".join(lines)),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=numeric and width <= _UNBROKEN,
        )
    # rich would cut a long name anywhere; textwrap cuts it at a hyphen.
    limits = range(max(room, _UNBROKEN), _UNBROKEN, -1)
    longest = next((n for n in limits if sum(max(0, w - n) for w in widths) >= excess), _UNBROKEN)
    for row in table.rows:
        cells = (textwrap.fill(c, longest) if len(c) > longest else c for c in map(printable, row))
        grid.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    return grid


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", printable(text))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = [f"**{escaped(table.title)}**"] if table.title else []
    if table.header:
        rule = ["---:" if numeric else "---" for numeric in table.numeric()]
        header, *rows = ([escaped(cell) for cell in row] for row in [table.header, *table.rows])
        parts.append("\n".join(map(line, [header, rule, *rows])))
    if table.notes:
        parts.append("\n".join(f"- {escaped(note)}" for note in table.notes))
    return "\n\n".join(parts) + "\n"


_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "τ": r"$\tau$", "ε": r"$\epsilon$", "σ": r"$\sigma$"}
)


def _latex(table: Table) -> str:
    """Needs the booktabs package."""

    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    caption = escaped(" ".join(filter(None, [table.title and f"{table.title}.", *table.notes])))
    if not table.header:
        return f"{caption}\n"
    columns = "".join("r" if numeric else "l" for numeric in table.numeric())
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.header), r"\midrule"]
    lines += [*map(line, table.rows), r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame) -> str:
    def defused(cell: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        starts_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
        return f"'{cell}" if starts_formula else cell

    safe = frame.astype(object).apply(lambda column: column.map(defused, na_action="ignore"))
    whole = frame.select_dtypes("Int64")  # mapping would turn these into floats
    return safe.assign(**dict(whole.items())).to_csv(index=False, lineterminator="\n")


def _json_ready(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
