"""A table for a terminal of any width."""

import textwrap
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from benchmark.messages.console import printable
from benchmark.report.tables import Table

_UNBROKEN = 13  # characters; an interval fits
_HEADING = 5  # characters; a longer heading wraps, unless its cells are as wide
_COLOURS = {"better": "green", "worse": "red", "mixed": "yellow"}


def to_terminal(table: Table) -> str:
    console = Console(highlight=False, markup=False, emoji=False)

    def paragraph(text: str, style: str = "") -> None:
        wrapper = textwrap.TextWrapper(
            console.width, break_long_words=False, break_on_hyphens=False
        )
        console.print(Text(wrapper.fill(printable(text)), style), soft_wrap=True)

    room = console.width
    with console.capture() as captured:
        if table.lead:
            paragraph(table.lead, "bold")
            console.line(bool(table.title or table.header or table.notes))
        if table.title:
            paragraph(table.title, "" if table.lead else "bold")
        for at, part in enumerate(_parts(table, room) if table.header else ()):
            console.line(min(at, 1))
            # A name that is wider than the terminal runs over its edge, whole.
            console.width = max(room, _width(part)) if table.key_columns else room
            console.print(_grid(part, console.width))
            console.width = room
        for note in table.notes:
            paragraph(note)
        for line in table.verbatim.splitlines():
            console.print(Text(printable(line)), soft_wrap=True)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _cell_widths(table: Table) -> list[int]:
    columns = range(len(table.header))
    return [max((len(printable(row[at])) for row in table.rows), default=0) for at in columns]


def _headings(table: Table, *, split_words: bool = False) -> list[list[str]]:
    return [
        textwrap.wrap(printable(heading), max(width, _HEADING), break_long_words=split_words)
        for heading, width in zip(table.header, _cell_widths(table), strict=True)
    ]


def _column_widths(table: Table, *, split_words: bool = False) -> list[int]:
    """Each with the space that follows it."""
    both = zip(_cell_widths(table), _headings(table, split_words=split_words), strict=True)
    return [max([width, *map(len, lines)]) + 1 for width, lines in both]


def _width(table: Table, *, split_words: bool = False) -> int:
    return sum(_column_widths(table, split_words=split_words)) - 1


def _parts(table: Table, room: int) -> list[Table]:
    """A table with key columns is split, each part starting with those, so that no name breaks."""
    if not table.key_columns or _width(table) <= room:
        return [table]
    widths, keys = _column_widths(table), list(range(table.key_columns))
    parts: list[list[int]] = []
    for at in range(len(keys), len(widths)):
        is_full = not parts or sum(widths[column] for column in [*parts[-1], at]) > room + 1
        if is_full or (len(parts) == 1 and at == len(widths) - table.side_columns):
            parts.append([*keys])
        parts[-1].append(at)
    return [
        replace(
            table,
            header=[table.header[at] for at in part],
            rows=[[row[at] for at in part] for row in table.rows],
        )
        for part in parts
    ]


def _grid(table: Table, room: int) -> RichTable:
    """Headings wrap at words, and within them if that lets the cells fit on one line each."""
    widths, split_words = _cell_widths(table), _width(table) > room
    headings = _headings(table, split_words=split_words)
    excess = _width(table, split_words=split_words) - room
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
