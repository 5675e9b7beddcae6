"""The plots. They use no pyplot state, so a notebook's own figures and settings are left alone."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchmark.leaderboard.board import Board

COLOURS = {"better": "#007a5e", "worse": "#c8411b", "mixed": "#a87900", "unsure": "#68707a"}
MARKERS = {"better": "<", "worse": ">", "mixed": "D", "unsure": "o"}
MOST_CURVES = 10
STYLE: Any = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "text.usetex": False,
    "svg.hashsalt": "bench",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}

type Rows = list[dict[str, Any]]


def figure_bytes(figure: Figure, form: str) -> bytes:
    content = io.BytesIO()
    with mpl.rc_context(STYLE):
        figure.savefig(content, format=form, dpi=160, metadata=_NO_DATE[form])
    return content.getvalue()


def _panels(
    board: Board, height: float, **sharing: Any
) -> tuple[Figure, Iterator[tuple[str, Any]]]:
    threats = list(board.section.threats)
    columns = min(4, len(threats))
    lines = -(-len(threats) // columns)
    figure = Figure((max(5, 1.6 + 2.1 * columns), height * lines), layout="constrained")
    axes = figure.subplots(lines, columns, squeeze=False, **sharing).ravel()
    for unused in axes[len(threats) :]:
        unused.set_visible(False)
    return figure, zip(threats, axes, strict=False)


@mpl.rc_context(STYLE)
def forest_plot(board: Board, baseline: str, rows: Rows) -> Figure:
    figure, panels = _panels(board, 1.4 + 0.26 * len(rows), sharey=True)
    for threat, axes in panels:
        axes.axvline(1, color="#999999", linewidth=0.8)
        for verdict, colour in COLOURS.items():
            chosen = [(at, r) for at, r in enumerate(rows) if r[f"{threat}:verdict"] == verdict]
            heights = [at for at, _ in chosen]
            value, low, high = (
                [row[f"{threat}:rnae{part}"] for _, row in chosen] for part in ("", "_low", "_high")
            )
            axes.hlines(heights, low, high, color=colour, linewidth=1.6)
            axes.plot(value, heights, MARKERS[verdict], color=colour, markersize=5)
        axes.set(title=threat, ylim=(len(rows) - 0.5, -0.5))
        labels = [row["name"] + ("" if row["rank"] else " (unranked)") for row in rows]
        axes.set_yticks(range(len(rows)), labels)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False)
    figure.supxlabel(f"RNAE against {baseline}, with its 95% interval (lower is better)", size=9)
    keys = [Line2D([], [], color=c, marker=MARKERS[v], label=v) for v, c in COLOURS.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=4, frameon=False)
    return figure


@mpl.rc_context(STYLE)
def accuracy_plot(board: Board, baseline: str, rows: Rows) -> Figure:
    others = [row for row in rows if row["name"] != baseline]
    shown = [row for row in rows if row["name"] == baseline] + others[:MOST_CURVES]
    figure, panels = _panels(board, 3.0, sharey=True)
    for name, axes in panels:
        threat = board.section.threats[name]
        curves = []
        for row in shown:
            accuracy = [row["clean"], *(row[f"{name}:{level}"] for level in threat.levels)]
            look = (
                {"color": "black", "linestyle": "--", "zorder": 3}
                if row["name"] == baseline
                else {}
            )
            curves += axes.plot(
                [0, *threat.values], 100 * np.array(accuracy), marker=".", lw=1, **look
            )
        axes.set(title=name, ylim=(0, 100))
        axes.set_xticks([0, *threat.values], ["clean", *threat.levels], rotation=45, ha="right")
    figure.supylabel("accuracy (%)", size=9)
    figure.legend(
        curves,
        [f" {row['name']}" for row in shown],  # a label that starts with `_` would be dropped
        loc="outside right upper",
        frameon=False,
        title=f"first {MOST_CURVES} of {len(others)}" if len(others) > MOST_CURVES else None,
    )
    return figure


@mpl.rc_context(STYLE)
def heat_map(matrix: pd.DataFrame) -> Figure:
    side = 2.6 + 0.42 * len(matrix)
    figure = Figure((side + 0.8, side), layout="constrained")
    axes = figure.subplots()
    values = 100 * matrix.to_numpy(dtype=float)
    figure.colorbar(axes.imshow(values, vmin=0, vmax=100), label="accuracy (%)", shrink=0.7)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value < 60 else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(matrix)), matrix.columns, rotation=45, ha="right")
    axes.set_yticks(range(len(matrix)), matrix.index)
    axes.set(xlabel="target", ylabel="source", title=f"Transfer at {matrix.attrs['level']}")
    return figure
