"""The commands that show stored runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from benchmark.cli import options as o
from benchmark.errors import BenchError
from benchmark.messages import say
from benchmark.workspace import Workspace


def leaderboard(
    run: o.RunArgument = None,
    rank_by: o.RankBy = None,
    baseline: o.Baseline = None,
    by: Annotated[
        Literal["model", "family"], Option(help="A family is the models that differ only by seed.")
    ] = "model",
    details: o.Details = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Show a run's ranking. `published` is the study's own table."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    boards = make_boards(place, read_run(place, run), rank_by=rank_by, baseline=baseline)
    if by == "model":
        o.show(boards_output(boards, details=details), form)
        return
    if details:
        raise BenchError("--details lists single models. For every figure, use --format csv.")
    from benchmark.report.families import families_output

    o.show(families_output(boards), form)


def compare(
    a: Annotated[str, Argument(help="The earlier run.")],
    b: Annotated[str, Argument(help="The later run.")],
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit with 1 if a model is clearly worse in B.")
    ] = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Show what changed between two runs, and whether it is more than chance."""
    from benchmark.leaderboard.compare import compare_runs
    from benchmark.report.comparisons import comparison_output
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    comparison = compare_runs(place, read_run(place, a), read_run(place, b))
    o.show(comparison_output(comparison), form)
    if fail_on_regression and comparison.regressions:
        raise BenchError(f"Regression in {', '.join(comparison.regressions)}.")
    if fail_on_regression and not comparison.can_show_regression:
        raise BenchError(
            "A regression cannot be ruled out: the runs share no model, threat and images."
        )


def report(
    out: Annotated[Path, Option(help="The HTML file to write.")],
    run: o.RunArgument = None,
    figures: Annotated[
        Path | None, Option(help="Also write each plot to this folder, as PNG, SVG and PDF.")
    ] = None,
    examples: Annotated[bool, Option(help="Show test images, where the data is at hand.")] = True,
    rank_by: o.RankBy = None,
    baseline: o.Baseline = None,
    data: o.Data = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Write a run as one HTML page that works offline."""
    from benchmark import api

    choices = o.given(figures=figures, examples=examples, rank_by=rank_by, baseline=baseline)
    api.report(run, out=out, data=data, workspace=workspace, **choices)
    say(f"Wrote {out}.")
