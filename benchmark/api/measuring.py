"""The commands that run models. Each imports what it needs, so that the others start at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace as with_fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.api.types import Models, Names, Place, TestSet
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.report.output import Output
from benchmark.workspace.layers import Workspace

if TYPE_CHECKING:
    from benchmark.running.request import Request

type Levels = str | Sequence[str | float] | None


def run(
    models: Models = "all",
    *,
    dataset: TestSet = None,
    protocol: str | Path | Mapping[str, Any] = "standard",
    levels: Levels = None,
    only: Names | None = None,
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
    `protocol` may be a dict shaped like the TOML file, in which a `method` may be a callable.
    A model that fails has no rank, and the cause in its `notes`.
    """
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.report.listings import work_output
    from benchmark.report.next_steps import next_steps
    from benchmark.running.plan import describe_work, make_plans
    from benchmark.running.request import Request
    from benchmark.running.run import execute_run
    from benchmark.store.runs import LATEST, run_names

    request = Request(
        workspace=Workspace(workspace),
        models=models if isinstance(models, Sequence) else (),
        dataset=dataset,
        protocol=protocol,
        levels=levels,
        only=only,
        dry_run=dry_run,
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
    request = _with_models(request, models, normalize, mean, std, output, force)
    if dry_run:
        if levels is not None and not request.named_levels:
            say("This is the work at the protocol's levels: only a real run finds others.")
        return work_output(describe_work(make_plans(request)))
    is_first = LATEST not in run_names(request.workspace)
    done = execute_run(request)
    boards = make_boards(request.workspace, done)
    advice = next_steps(boards) if is_first else ""
    return with_fields(
        boards_output(boards, details=details), failures=done.failures, advice=advice
    )


def curve(
    models: Models,
    *,
    norm: str = "Linf",
    points: int | None = None,
    levels: Levels = None,
    dataset: TestSet = None,
    images: int | None = None,
    out: Place = None,
    per_image: bool = False,
    data: Place = None,
    device: str | None = None,
    seed: int = 0,
    name: str | None = None,
    replace: bool = False,
    fresh: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    force: bool = False,
    workspace: Place = None,
) -> Output:
    """Accuracy against ε: a row per model and level, with a 95% band from `low` to `high`.

    With `per_image`, a row per model and image instead, with the smallest level that breaks it.
    `out` is a file for the plot. Modules are taken as by `run`.
    """
    from benchmark.leaderboard.board import make_boards
    from benchmark.leaderboard.curves import breaking_levels
    from benchmark.report.curves import (
        breaking_levels_output,
        curve_output,
        plot_path,
        write_curve_plot,
    )
    from benchmark.running.curves import execute_curve
    from benchmark.running.request import Request

    request = Request(
        workspace=Workspace(workspace),
        models=models if isinstance(models, Sequence) else (),
        levels=levels,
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
    request = _with_models(request, models, normalize, mean, std, output, force)
    plot = plot_path(out) if out else None
    done = execute_curve(request, norm, points)
    (board,) = make_boards(request.workspace, done)
    if plot:
        write_curve_plot(board, plot)
    if per_image:
        result = breaking_levels_output(board, breaking_levels(request.workspace, board))
    else:
        result = curve_output(board)
    return with_fields(result, failures=done.failures)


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


def _with_models(
    request: Request,
    models: Models,
    normalize: str | None,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    output: str | None,
    force: bool,
) -> Request:
    if isinstance(models, Sequence):
        if normalize or mean or std or output:
            raise BenchError("A named model takes its normalisation and output from its card.")
        if not isinstance(request.dataset, str | Path | None):
            raise BenchError(
                "Images in memory go with modules. Pass `load(NAME)`, or add a dataset."
            )
        return request
    from benchmark.running.modules import with_modules
    from benchmark.zoo.cards import Normalization

    normalization = Normalization.from_options(normalize, mean, std)
    return with_modules(request, models, normalization, output, force=force)
