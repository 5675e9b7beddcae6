"""A stored run for other readers: as a page, as figures and as a paragraph of methods."""

from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.api.types import Grouping, Names, Place
from benchmark.report.output import Output
from benchmark.workspace.layers import Workspace

if TYPE_CHECKING:
    import matplotlib.figure

    from benchmark.leaderboard.board import Board

type Figure = matplotlib.figure.Figure


def _boards(
    place: Workspace,
    run: str | None,
    by: Grouping | None,
    only: Names | None,
    uncorrected: bool,
    rank_by: str | None,
    baseline: str | None,
) -> list[Board]:
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import grouped
    from benchmark.store.runs import read_run

    stored = read_run(place, run)
    boards = make_boards(
        place, stored, rank_by=rank_by, baseline=baseline, only=only, corrected=not uncorrected
    )
    return grouped(boards, by)


def report(
    run: str | None = None,
    *,
    out: str | Path,
    figures: Place = None,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Grouping | None = None,
    only: Names | None = None,
    uncorrected: bool = False,
    data: Place = None,
    examples: bool | None = None,
    workspace: Place = None,
) -> None:
    """Write one HTML file; with `figures`, also each plot as PNG, SVG and PDF in that folder.

    By default it shows test images only of the built-in datasets, since yours may be private.
    """
    from benchmark.report.page import write_report

    place = Workspace(workspace)
    boards = _boards(place, run, by, only, uncorrected, rank_by, baseline)
    folder = Path(figures).expanduser() if figures else None
    write_report(
        place, boards, Path(out).expanduser(), figures=folder, data=data, examples=examples
    )


def figures(
    run: str | None = None,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Grouping | None = None,
    only: Names | None = None,
    uncorrected: bool = False,
    workspace: Place = None,
) -> dict[str, Figure]:
    """The report's plots as matplotlib figures, under names like `cifar10-pgd-rnae`."""
    from benchmark.report.board_figures import board_figures

    place = Workspace(workspace)
    boards = _boards(place, run, by, only, uncorrected, rank_by, baseline)
    return {plot.name: plot.figure for board in boards for plot in board_figures(place, board)}


def methods(
    run: str | None = None,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Grouping | None = None,
    only: Names | None = None,
    uncorrected: bool = False,
    workspace: Place = None,
) -> Output:
    """A paragraph that says how the run was measured and judged, with its BibTeX entries."""
    from benchmark.report.methods import methods_output

    place = Workspace(workspace)
    return methods_output(_boards(place, run, by, only, uncorrected, rank_by, baseline))
