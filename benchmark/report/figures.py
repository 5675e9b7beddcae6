"""The plots. They use no pyplot state, so a notebook's own figures and settings are left alone."""

import math
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchmark.leaderboard.bands import Band, level_band, training_bands
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.rows import Row
from benchmark.report.plot_style import (
    COLOURS,
    COLUMN,
    GRID,
    INK,
    LOOKS,
    MARKERS,
    STYLE,
    Plot,
    one_panel,
    text_inches,
)
from benchmark.report.wording import level_name, measure_name

MOST_CURVES = len(LOOKS)
MOST_ROWS = 30
_LINE = 0.15  # inches, of a row or a line of the legend
_MOST_TICKS = 6


def forest_rows(board: Board) -> list[Row]:
    """A baseline that stands alone has nothing to show. Past `MOST_ROWS`, baselines still do."""
    rows = [row for _, group in board.groups() if group[1:] for row in group]
    shown = {row["baseline"] for row in rows[:MOST_ROWS]}
    return rows[:MOST_ROWS] + [r for r in rows[MOST_ROWS:] if r["name"] == r["baseline"] in shown]


@mpl.rc_context(STYLE)
def forest_plot(board: Board, column: str) -> Figure:
    """RNAE with its interval, row by row, and each of a family's seeds as a dot."""
    rows = forest_rows(board)
    labels = [row["name"] + ("" if row["rank"] else " (unranked)") for row in rows]
    figure, axes = one_panel(_LINE * (len(rows) + 1), text_inches(labels) + 0.15, 0.62)
    axes.axvline(1, color=GRID, linewidth=0.6)
    kinds: dict[str, list[int]] = {}
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        is_head = row["name"] == row["baseline"]
        kinds.setdefault("baseline" if is_head else row[f"{column}:verdict"], []).append(at)
        axes.text(-0.03, at, label, transform=axes.get_yaxis_transform(), ha="right", va="center")
        if at and row["baseline"] != rows[at - 1]["baseline"]:
            axes.axhline(at - 0.5, color=GRID, linewidth=0.4)
    keys: dict[str, Artist] = {}
    for kind, heights in kinds.items():
        value, low, high = (
            [rows[at][f"{column}:rnae{part}"] for at in heights] for part in ("", "_low", "_high")
        )
        colour = COLOURS.get(kind, INK)
        axes.hlines(heights, low, high, color=colour, linewidth=1.2)
        (keys[kind],) = axes.plot(value, heights, MARKERS.get(kind, "s"), color=colour, ms=4)
    if board.by_family and board.families.have_seeds:
        keys["one seed"] = _seed_dots(axes, board, column, rows)
    axes.set(title=column, ylim=(len(rows) - 0.2, -0.8), yticks=[])
    axes.set_xlabel(f"{measure_name(board, column, 'rnae')} (lower is better)")
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    tight = {"handlelength": 0.8, "handletextpad": 0.3, "columnspacing": 0.8, "borderpad": 0}
    figure.legend(keys.values(), keys, loc="lower center", ncols=max(1, len(keys)), **tight)
    return figure


def _seed_dots(axes: Axes, board: Board, column: str, rows: list[Row]) -> Line2D:
    heads = {head.name: head for head, _ in board.lineup}
    dots = [
        (value, at + 0.27)
        for at, row in enumerate(rows)
        for value in board.scorer.contrasts.by_seed(
            board.competitors[row["name"]], heads[row["baseline"]], board.columns[column]
        )
    ]
    return axes.plot(*zip(*dots, strict=True), "o", color=INK, ms=1.8, mew=0)[0]


def curve_names(board: Board) -> list[str]:
    """Those that were measured: the first baseline, then the others from the top of the board."""
    names = dict.fromkeys([board.lineup[0][0].name, *board.rows["name"]])
    return [n for n in names if n in board.competitors and not board.competitors[n].first.error]


def _curves_panel(names: Sequence[str]) -> tuple[Plot, Axes, int]:
    """With room below for a legend, whose number of columns comes last."""
    widest = text_inches(list(names)) + 0.45
    columns = max(1, min(3, int(COLUMN / widest)))
    lines = math.ceil(len(names) / columns)
    figure, axes = one_panel(
        1.6, max(0.45, widest - 1.6 if widest > COLUMN else 0), 0.45 + _LINE * lines
    )
    axes.set_ylabel("accuracy (%)")
    return figure, axes, columns


def _curve(axes: Axes, x: Sequence[float], band: Band, **look: object) -> Line2D:
    axes.fill_between(x, 100 * band.low, 100 * band.high, color=look["color"], alpha=0.13, lw=0)
    return axes.add_line(Line2D(x, 100 * band.mean, **look))  # type: ignore[arg-type]


def _legend(figure: Figure, curves: Sequence[Artist], names: Sequence[str], columns: int) -> None:
    labels = [f" {name}" for name in names]  # a label that starts with `_` would be dropped
    figure.legend(
        curves,
        labels,
        loc="lower center",
        ncols=columns,
        borderpad=0,
        handletextpad=0.2,
        columnspacing=1,
    )


@mpl.rc_context(STYLE)
def level_plot(board: Board, threat: str) -> Figure:
    """Accuracy against the threat's level, with 95% bands, for the first `MOST_CURVES` rows."""
    measured, names = board.section.threats[threat], curve_names(board)
    shown, x = names[:MOST_CURVES], [0, *measured.values]
    figure, axes, columns = _curves_panel(shown)
    curves = [
        _curve(axes, x, level_band(board, name, threat), **look)
        for name, look in zip(shown, LOOKS, strict=False)
    ]
    in_255ths = all(level.endswith("/255") for level in measured.levels)
    if len(x) <= _MOST_TICKS and min(np.diff(x)) >= x[-1] / 10:
        ticks = x
    else:
        scale = 255 if in_255ths else 1
        ticks = [
            t / scale
            for t in MaxNLocator(5).tick_values(0, x[-1] * scale)
            if t <= x[-1] * scale + 1e-9
        ]
    axes.set_xticks(
        ticks, [f"{tick * 255:.4g}/255" if in_255ths and tick else f"{tick:g}" for tick in ticks]
    )
    more = f" ({len(shown)} of {len(names)} shown)" if names[MOST_CURVES:] else ""
    axes.set(title=threat + more, xlabel=level_name(measured), ylim=(0, 100))
    _legend(figure, curves, shown, columns)
    return figure


def families_with_epochs(board: Board) -> list[str]:
    """In the order of their ranks."""
    names = {n for n in board.families.by_name if training_bands(board, n, board.ranked)[0][1:]}
    return [name for name in curve_names(board.family_board) if name in names] if names else []


@mpl.rc_context(STYLE)
def training_plot(board: Board) -> Figure:
    """Each family's clean and robust accuracy against the epoch."""
    names = families_with_epochs(board)[:MOST_CURVES]
    labels = [*names, "clean", "robust"]
    figure, axes, columns = _curves_panel(labels)
    curves = []
    for name, look in zip(names, LOOKS, strict=False):
        epochs, both = training_bands(board, name, board.ranked)
        clean, robust = (Band(*(part[:, at] for part in both)) for at in (0, 1))
        _curve(axes, epochs, clean, **look | {"linestyle": ":"})
        curves.append(_curve(axes, epochs, robust, **look | {"linestyle": "-"}))
    curves += [Line2D([], [], color=GRID, linestyle=dashes) for dashes in (":", "-")]
    axes.set(title=f"{board.ranking[0]} over training", xlabel="epoch", ylim=(0, 100))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    _legend(figure, curves, labels, columns)
    return figure


@mpl.rc_context(STYLE)
def heat_map(matrix: pd.DataFrame) -> Figure:
    """Targets go by their row's number, as in the table."""
    size, values = len(matrix), 100 * matrix.to_numpy(dtype=float)
    labels = [f"{name}  {at}" for at, name in enumerate(matrix.index, 1)]
    left = text_inches(labels) + 0.35
    side = max(COLUMN - left - 0.1, 0.22 * size)
    figure = Plot((left + side + 0.1, side + 0.7))
    width, height = figure.get_size_inches()
    axes = figure.add_axes((left / width, 0.45 / height, side / width, side / height))
    edges = np.arange(size + 1) - 0.5
    axes.pcolormesh(edges, edges, values, vmin=0, vmax=100, cmap="viridis")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value < 60 else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(size), map(str, range(1, size + 1)))
    axes.set_yticks(range(size), labels)
    axes.set(xlabel="target", ylabel="source", ylim=(size - 0.5, -0.5))
    axes.set_title(f"Accuracy (%) at {matrix.attrs['level']}")
    return figure
