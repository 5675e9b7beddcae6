"""Curves of accuracy against ε, as tables and as a plot."""

from itertools import batched, starmap
from pathlib import Path

import pandas as pd

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.curves import curve_points
from benchmark.leaderboard.rules import findings
from benchmark.messages.errors import BenchError
from benchmark.report.output import Output
from benchmark.report.tables import Table, percent
from benchmark.threats.methods import CURVE
from benchmark.workspace.files import write_atomically

MODELS_IN_A_TABLE = 3


def curve_output(board: Board) -> Output:
    points, about = curve_points(board), _about(board)
    points.attrs |= about

    def table(models: list[str], notes: list[str]) -> Table:
        shown = points[points["model"].isin(models)]
        rows = [
            [str(level), *starmap(_with_band, cells[["accuracy", "low", "high"]].to_numpy())]
            for level, cells in shown.groupby("level", sort=False)
        ]
        title = (
            f"Accuracy (%) against ε in {about['norm']}, with 95% bands, "
            f"on {board.images:,} {board.section.dataset} images"
        )
        return Table(title, ["ε", *models], rows, notes)

    def tables() -> list[Table]:
        models = points["model"].unique().tolist()
        groups = [list(group) for group in batched(models, MODELS_IN_A_TABLE, strict=False)]
        notes = [f"{name}: {text}" for name, text in _notes(board).items()]
        return [table(group, notes if group is groups[-1] else []) for group in groups]

    with_notes = points.assign(notes=[_notes(board).get(name, "") for name in points["model"]])
    return Output(tables, lambda: with_notes, lambda: about | {"points": points.to_dict("records")})


def breaking_levels_output(board: Board, levels: pd.DataFrame) -> Output:
    levels.attrs |= _about(board)
    threat = board.section.threats[CURVE]
    labels = {0: "0", float("inf"): "none", **dict(zip(threat.values, threat.levels, strict=True))}

    def tables() -> list[Table]:
        rows = levels.assign(eps=levels["eps"].map(labels)).astype(str).to_numpy().tolist()
        notes = [f"{name}: {text}" for name, text in _notes(board).items()]
        return [
            Table("Each image's smallest breaking ε", ["model", "image", "label", "ε"], rows, notes)
        ]

    return Output(
        tables, lambda: levels, lambda: levels.attrs | {"levels": levels.to_dict("records")}
    )


def plot_path(out: str | Path) -> Path:
    if (path := Path(out).expanduser()).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BenchError(f"--out must end in .png, .svg or .pdf, not '{path.name}'.")
    return path


def write_curve_plot(board: Board, path: Path) -> None:
    from benchmark.report.figures import level_plot
    from benchmark.report.plot_style import figure_bytes

    write_atomically(path, figure_bytes(level_plot(board, CURVE), path.suffix.lower()[1:]))


def _about(board: Board) -> dict[str, object]:
    return {
        "run": board.run.name,
        "dataset": board.section.dataset,
        "images": board.images,
        "norm": board.section.threats[CURVE].stages[0].settings["norm"],
        "notes": _notes(board),
    }


def _notes(board: Board) -> dict[str, str]:
    """Why a model has no curve, or one that cannot be trusted."""
    notes = {}
    for entry in board.section.entries:
        if entry.error:
            notes[entry.name] = f"Not measured: {entry.shown_error}"
        elif reasons := "; ".join(finding.reason for finding in findings(entry)):
            notes[entry.name] = f"This curve may be far too high: {reasons}."
    return notes


def _with_band(accuracy: float, low: float, high: float) -> str:
    return f"{percent(accuracy)} [{percent(low)}, {percent(high)}]"
