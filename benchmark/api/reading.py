"""The commands that show stored runs. Each imports what it needs, so that it starts at once."""

from dataclasses import replace as with_fields

from benchmark.api.types import DataFrame, Grouping, Names, Place
from benchmark.messages.errors import BenchError, look_up
from benchmark.report.output import Output
from benchmark.workspace.layers import Workspace


def leaderboard(
    run: str | None = None,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Grouping | None = None,
    only: Names | None = None,
    uncorrected: bool = False,
    details: bool = False,
    workspace: Place = None,
) -> Output:
    """One row per model or family; a threat's columns are named like `pgd:rnae` and `pgd:1/255`.

    Without `by`, text shows families if any has several seeds; frames, JSON and CSV hold models.
    """
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    stored = read_run(place, run)
    boards = make_boards(
        place, stored, rank_by=rank_by, baseline=baseline, only=only, corrected=not uncorrected
    )
    return boards_output(boards, details=details, by=by)


def versus(
    a: str,
    b: str,
    *,
    run: str | None = None,
    rank_by: str | None = None,
    by: Grouping | None = None,
    only: Names | None = None,
    uncorrected: bool = False,
    workspace: Place = None,
) -> Output:
    """Whether model or family `a` is more robust than `b`, with one row per threat."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.leaderboard.versus import versus as pair_up
    from benchmark.report.versus import versus_output
    from benchmark.store.runs import read_run

    look_up("grouping", by or "model", dict.fromkeys(("model", "family")))
    place = Workspace(workspace)
    stored = read_run(place, run)
    boards = make_boards(place, stored, rank_by=rank_by, only=only, corrected=not uncorrected)
    return versus_output(pair_up(boards, a, b, by))


def compare(a: str, b: str, *, fail_on_regression: bool = False, workspace: Place = None) -> Output:
    """One row per model and threat.

    The frame's `attrs` hold differences, added, removed, agreement and regressions.
    """
    from benchmark.leaderboard.compare import compare_runs
    from benchmark.leaderboard.versus import is_model_or_family
    from benchmark.report.comparisons import comparison_output
    from benchmark.store.runs import read_run, run_names

    place = Workspace(workspace)
    known = {name.casefold() for name in run_names(place)}
    for name in (a, b):
        if name.casefold() not in known and is_model_or_family(place, name):
            raise BenchError(
                f"`compare` takes two runs, and {name} is a model or a family. "
                f"Use `bench versus {a} {b}`."
            )
    comparison = compare_runs(place, read_run(place, a), read_run(place, b))
    failures = comparison.gate_failures if fail_on_regression else []
    return with_fields(comparison_output(comparison), failures=failures)


def outcomes(run: str | None = None, *, workspace: Place = None) -> DataFrame:
    """One row per model and image. `clean` and columns like `pgd:1/255` are 1 where it is right.

    With repeats, or for a randomised model, they hold the share that is right.
    """
    from benchmark.leaderboard.per_image import outcomes_frame
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    return outcomes_frame(place, read_run(place, run))


def per_class(run: str | None = None, *, workspace: Place = None) -> DataFrame:
    """One row per model and label, with its accuracy: clean, and at each level of each threat."""
    from benchmark.leaderboard.per_image import per_class_frame

    return per_class_frame(outcomes(run, workspace=workspace))


def models(*, workspace: Place = None) -> Output:
    """The shipped models and your own."""
    from benchmark.report.listings import models_output

    return models_output(Workspace(workspace))


def runs(*, workspace: Place = None) -> Output:
    """The stored runs, oldest first."""
    from benchmark.report.listings import runs_output

    return runs_output(Workspace(workspace))
