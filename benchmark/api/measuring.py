"""The commands that run models. Each imports what it needs, so that the others start at once."""

from collections.abc import Sequence
from dataclasses import replace as with_fields
from pathlib import Path

from benchmark.api.types import Models, Names, Place
from benchmark.messages.errors import BenchError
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
