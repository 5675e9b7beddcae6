"""The commands that show stored runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from benchmark import api
from benchmark.cli import options as o
from benchmark.messages.console import say

By = Annotated[
    Literal["model", "family"] | None,
    Option(help="A family differs only by seed. Default: families, if any has several seeds."),
]
Only = Annotated[str | None, Option(help="Only these threats, as in pgd,gaussian.")]
Uncorrected = Annotated[
    bool, Option("--uncorrected", help="95% for each interval alone, not for all of them jointly.")
]
Baseline = Annotated[str | None, Option(help="Rank everything against this model or family.")]
RankBy = Annotated[
    str | None, Option(help="THREAT or mean, perhaps with :nae or :accuracy after it.")
]


def leaderboard(
    run: o.RunArgument = None,
    rank_by: RankBy = None,
    baseline: Baseline = None,
    by: By = None,
    only: Only = None,
    uncorrected: Uncorrected = False,
    details: o.Details = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Show a run's ranking. `published` is the study's own table."""
    result = api.results.leaderboard(
        run,
        rank_by=rank_by,
        baseline=baseline,
        by=by,
        only=only,
        uncorrected=uncorrected,
        details=details,
        workspace=workspace,
    )
    o.show(result, form)


def versus(
    a: Annotated[str, Argument(help="A model or a family.")],
    b: Annotated[str, Argument(help="The one to compare it with.")],
    run: Annotated[
        str | None, Option(help="Default: the newest run, else the shipped zoo.")
    ] = None,
    rank_by: RankBy = None,
    by: By = None,
    only: Only = None,
    uncorrected: Uncorrected = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Say whether one model or family is more robust than another, and whether that is real."""
    result = api.results.versus(
        a,
        b,
        run=run,
        rank_by=rank_by,
        by=by,
        only=only,
        uncorrected=uncorrected,
        workspace=workspace,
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
    rank_by: RankBy = None,
    baseline: Baseline = None,
    by: By = None,
    only: Only = None,
    uncorrected: Uncorrected = False,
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
        by=by,
        only=only,
        uncorrected=uncorrected,
        data=data,
        workspace=workspace,
    )
    say(f"Wrote {out}.")


def methods(
    run: o.RunArgument = None,
    rank_by: RankBy = None,
    baseline: Baseline = None,
    by: By = None,
    only: Only = None,
    uncorrected: Uncorrected = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Write a run's paragraph of methods for a paper, with its BibTeX entries."""
    result = api.results.methods(
        run,
        rank_by=rank_by,
        baseline=baseline,
        by=by,
        only=only,
        uncorrected=uncorrected,
        workspace=workspace,
    )
    o.show(result, form)


COMMANDS = (leaderboard, versus, compare, report, methods)
