"""The commands that give a result. Each imports what it needs, so that reading starts at once."""

from collections.abc import Sequence
from dataclasses import replace as with_fields
from pathlib import Path

from benchmark.api.types import Grouping, Models, Names, Place
from benchmark.messages.errors import BenchError, look_up
from benchmark.report.output import Output
from benchmark.workspace.layers import Workspace


def run(
    models: Models = "all",
    *,
    dataset: Place = None,
    protocol: str | Path = "standard",
    images: int | None = None,
    data: Place = None,
    device: str | None = None,
    seed: int = 0,
    baseline: str | None = None,
    rank_by: str | None = None,
    name: str | None = None,
    replace: bool = False,
    fresh: bool = False,
    dry_run: bool = False,
    save_examples: Place = None,
    workers: int | None = None,
    scheduler: str | None = None,
    details: bool = False,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    force: bool = False,
    workspace: Place = None,
) -> Output:
    """Measure and rank models by name, a module, or a dict of named modules.

    `normalize`, `mean`, `std`, `output` and `force` are those of `register`, and apply to modules.
    A model that fails has no rank, and the cause in its `notes`.
    """
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.report.listings import work_output
    from benchmark.running.plan import describe_work, make_plans
    from benchmark.running.request import Request
    from benchmark.running.run import execute_run

    request = Request(
        workspace=Workspace(workspace),
        models=models if isinstance(models, Sequence) else (),
        dataset=dataset,
        protocol=protocol,
        images=images,
        data=data,
        device=device,
        seed=seed,
        baseline=baseline,
        rank_by=rank_by,
        name=name,
        replace=replace,
        fresh=fresh,
        save_examples=save_examples,
        workers=workers,
        scheduler=scheduler,
    )
    if not isinstance(models, Sequence):
        from benchmark.running.modules import with_modules
        from benchmark.zoo.cards import Normalization

        normalization = Normalization.from_options(normalize, mean, std)
        request = with_modules(request, models, normalization, output, force=force)
    elif normalize or mean or std or output:
        raise BenchError("A named model takes its normalisation and output from its card.")
    if dry_run:
        return work_output(describe_work(make_plans(request)))
    done = execute_run(request)
    boards = boards_output(make_boards(request.workspace, done), details=details)
    return with_fields(boards, failures=done.failures)


def transfer(
    models: Names,
    *,
    eps: str | None = None,
    dataset: Place = None,
    images: int | None = None,
    data: Place = None,
    device: str | None = None,
    seed: int = 0,
    name: str | None = None,
    replace: bool = False,
    fresh: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    workspace: Place = None,
) -> Output:
    """Each target's (column's) accuracy on PGD examples made on each source (row)."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.leaderboard.transfer import transfer_matrix
    from benchmark.report.listings import transfer_output
    from benchmark.running.request import Request
    from benchmark.running.transfer import execute_transfer

    request = Request(
        workspace=Workspace(workspace),
        models=models,
        dataset=dataset,
        images=images,
        data=data,
        device=device,
        seed=seed,
        name=name,
        replace=replace,
        fresh=fresh,
        workers=workers,
        scheduler=scheduler,
    )
    done = execute_transfer(request, eps)
    matrix = transfer_matrix(make_boards(request.workspace, done)[0])
    return with_fields(transfer_output(matrix), failures=done.failures)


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
