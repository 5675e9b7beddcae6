"""The commands that show stored runs. Each imports what it needs, so that reading starts at once."""

from dataclasses import replace as with_fields

from benchmark.api.types import Grouping, Place
from benchmark.messages.errors import BenchError, look_up
from benchmark.report.output import Output
from benchmark.workspace.layers import Workspace


def leaderboard(
    run: str | None = None,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Grouping = "model",
    details: bool = False,
    workspace: Place = None,
) -> Output:
    """One row per model or family; a threat's columns are named like `pgd:rnae` and `pgd:1/255`."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    boards = make_boards(place, read_run(place, run), rank_by=rank_by, baseline=baseline)
    if not look_up("grouping", by, {"model": False, "family": True}):
        return boards_output(boards, details=details)
    if details:
        raise BenchError("--details lists single models. For every figure, use --format csv.")
    from benchmark.report.families import families_output

    return families_output(boards)


def compare(a: str, b: str, *, fail_on_regression: bool = False, workspace: Place = None) -> Output:
    """One row per model and threat.

    The frame's `attrs` hold differences, added, removed, agreement and regressions.
    """
    from benchmark.leaderboard.compare import compare_runs
    from benchmark.report.comparisons import comparison_output
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    comparison = compare_runs(place, read_run(place, a), read_run(place, b))
    failures = comparison.gate_failures if fail_on_regression else []
    return with_fields(comparison_output(comparison), failures=failures)


def models(*, workspace: Place = None) -> Output:
    """The shipped models and your own."""
    from benchmark.report.listings import models_output

    return models_output(Workspace(workspace))


def runs(*, workspace: Place = None) -> Output:
    """The stored runs, oldest first."""
    from benchmark.report.listings import runs_output

    return runs_output(Workspace(workspace))
