"""A table for a terminal of any width."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from benchmark.messages.console import printable
from benchmark.report.tables import Table

_UNBROKEN = 13  # characters; an interval fits
_COLOURS = {"better": "green", "worse": "red", "mixed": "yellow"}


def to_terminal(table: Table) -> str:
    console = Console(highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        if table.title:
            console.print(Text(printable(table.title), "bold"))
        for at, part in enumerate(_parts(table, console.width) if table.header else ()):
            console.line(at)
            console.print(_grid(part, console.width))
        for note in table.notes:
            console.print(Text(printable(note)))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _parts(table: Table, room: int) -> list[Table]:
    """The table, or if it is too wide, also its side columns apart, after the rank and the name."""
    if not table.side_columns:
        return [table]
    words = (max(map(len, textwrap.wrap(text, 5, break_long_words=False))) for text in table.header)
    columns = zip(words, *([*map(len, row)] for row in table.rows), strict=True)
    if sum(max(column) + 1 for column in columns) <= room + 1:
        return [table]
    lines, cut = [table.header, *table.rows], -table.side_columns
    main, side = [line[:cut] for line in lines], [[*line[:2], *line[cut:]] for line in lines]
    return [Table("", part[0], part[1:]) for part in (main, side)]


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
