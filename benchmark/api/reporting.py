"""Writing a stored run as a page."""

from pathlib import Path

from benchmark.api.types import Place
from benchmark.workspace.layers import Workspace


def report(
    run: str | None = None,
    *,
    out: str | Path,
    figures: Place = None,
    rank_by: str | None = None,
    baseline: str | None = None,
    data: Place = None,
    examples: bool | None = None,
    workspace: Place = None,
) -> None:
    """Write one HTML file; with `figures`, also each plot as PNG, SVG and PDF in that folder.

    By default it shows test images only of the built-in datasets, since yours may be private.
    """
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.page import write_report
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    boards = make_boards(place, read_run(place, run), rank_by=rank_by, baseline=baseline)
    folder = Path(figures).expanduser() if figures else None
    write_report(
        place, boards, Path(out).expanduser(), figures=folder, data=data, examples=examples
    )
