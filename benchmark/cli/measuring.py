"""The commands that run models. Each imports what it needs, so that --help starts at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from benchmark.cli import options as o
from benchmark.errors import BenchError
from benchmark.workspace import Workspace

if TYPE_CHECKING:
    from benchmark.store.runs import Run


def run(
    models: o.Models,
    dataset: o.OnlyDataset = None,
    protocol: Annotated[
        str, Option(help="standard, paper, strong, robustbench or a TOML file.")
    ] = "standard",
    images: o.Images = None,
    data: o.Data = None,
    device: o.Devices = None,
    seed: o.Seed = 0,
    baseline: o.Baseline = None,
    rank_by: o.RankBy = None,
    name: o.RunName = None,
    replace: o.Replace = False,
    fresh: o.Fresh = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the work, and do none.")] = False,
    save_examples: Annotated[
        Path | None, Option(help="Write the adversarial images to this folder, as float32 .npz.")
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    details: o.Details = False,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Measure models, reusing what is stored, and rank them."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.report.boards import boards_output
    from benchmark.report.listings import work_output
    from benchmark.running.plan import describe_work, make_plans
    from benchmark.running.request import Request
    from benchmark.running.run import perform

    request = Request(
        workspace=Workspace(workspace),
        models=models,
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
    if dry_run:
        o.show(work_output(describe_work(make_plans(request))), form)
        return
    done = perform(request)
    o.show(boards_output(make_boards(request.workspace, done), details=details), form)
    _fail_unless_whole(done)


def transfer(
    models: o.Models,
    eps: Annotated[str | None, Option(help="Default: the top level of `pgd`.")] = None,
    dataset: o.OnlyDataset = None,
    images: Annotated[int, Option(help="The first N test images.")] = 1000,
    data: o.Data = None,
    device: o.Devices = None,
    seed: o.Seed = 0,
    name: o.RunName = None,
    replace: o.Replace = False,
    fresh: o.Fresh = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    form: o.FormatOption = o.Format.table,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Attack each model with examples made on each of the others."""
    from benchmark.leaderboard.board import make_boards
    from benchmark.leaderboard.transfer import transfer_matrix
    from benchmark.report.listings import transfer_output
    from benchmark.running.request import Request
    from benchmark.running.transfer import perform_transfer

    place = Workspace(workspace)
    choices = o.given(dataset=dataset, images=images, data=data, seed=seed, fresh=fresh)
    choices |= o.given(
        name=name, replace=replace, device=device, workers=workers, scheduler=scheduler
    )
    done = perform_transfer(Request(workspace=place, models=models, **choices), eps)
    o.show(transfer_output(transfer_matrix(make_boards(place, done)[0])), form)
    _fail_unless_whole(done)


def train(
    arch: Annotated[str, Option(help="NAME,NAME or a quoted glob such as 'resnet18*'.")],
    recipe: Annotated[
        str | None, Option(help="compact, paper, adversarial, tiny or a TOML file.")
    ] = None,
    dataset: Annotated[str, Option(help="cifar10, cifar100 or digits.")] = "cifar10",
    seeds: Annotated[str, Option(help="Train once with each, as in 0,1,2.")] = "0",
    epochs: Annotated[int | None, Option(help="Default: the recipe's.")] = None,
    name: Annotated[str | None, Option(help="Default: ARCH-RECIPE-sSEED.")] = None,
    attention: Annotated[
        str | None, Option(help="Your own module for the slot, as file.py:Class.")
    ] = None,
    data: o.Data = None,
    device: o.Device = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Train models and add them to the workspace. Run it again to resume."""
    from benchmark.training.train import train as train_models

    train_models(
        arch,
        recipe=recipe,
        dataset=dataset,
        seeds=o.comma_list("--seeds", seeds, int),
        epochs=epochs,
        name=name,
        attention=attention,
        data=data,
        device=device,
        workspace=workspace,
    )


def _fail_unless_whole(done: Run) -> None:
    if done.failures:
        raise BenchError("\n".join(done.failures))
