"""The commands that show stored runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from benchmark import api
from benchmark.cli import options as o
from benchmark.messages.console import say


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
    result = api.results.leaderboard(
        run, rank_by=rank_by, baseline=baseline, by=by, details=details, workspace=workspace
    )
    o.show(result, form)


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
    result = api.results.compare(a, b, fail_on_regression=fail_on_regression, workspace=workspace)
    o.show(result, form)


def report(
    out: Annotated[Path, Option(help="The HTML file to write.")],
    run: o.RunArgument = None,
    figures: Annotated[
        Path | None, Option(help="Also write each plot to this folder, as PNG, SVG and PDF.")
    ] = None,
    examples: Annotated[
        bool | None, Option(help="Show test images. Default: only those of built-in datasets.")
    ] = None,
    rank_by: o.RankBy = None,
    baseline: o.Baseline = None,
    data: o.Data = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Write a run as one HTML page that works offline."""
    api.report(
        run,
        out=out,
        figures=figures,
        examples=examples,
        rank_by=rank_by,
        baseline=baseline,
        data=data,
        workspace=workspace,
    )
    say(f"Wrote {out}.")


COMMANDS = (leaderboard, compare, report)
