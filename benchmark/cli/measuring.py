"""The commands that run models."""

from pathlib import Path
from typing import Annotated

from typer import Option

from benchmark import api
from benchmark.cli import options as o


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
    result = api.results.run(
        models,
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
        dry_run=dry_run,
        details=details,
        workspace=workspace,
    )
    o.show(result, form)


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
    result = api.results.transfer(
        models,
        eps=eps,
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
        workspace=workspace,
    )
    o.show(result, form)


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
    api.train(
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


COMMANDS = (run, transfer, train)
