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
        str, Option(help="standard, paper, strong, robustbench, corruptions or a TOML file.")
    ] = "standard",
    levels: Annotated[
        str | None, Option(help="For the ranking threat: a list such as 4/255,8/255, or auto.")
    ] = None,
    only: Annotated[str | None, Option(help="Only these threats, as THREAT,THREAT.")] = None,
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
        levels=levels,
        only=only,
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


def curve(
    models: o.Models,
    norm: Annotated[str, Option(help="Linf or L2.")] = "Linf",
    points: Annotated[
        int | None, Option(help="How many even steps, over a range that is found. Default: 10.")
    ] = None,
    levels: Annotated[str | None, Option(help="Your own points, such as 1/255,2/255.")] = None,
    dataset: o.OnlyDataset = None,
    images: Annotated[int, Option(help="The first N test images.")] = 1000,
    out: Annotated[Path | None, Option(help="Write the plot to this .png, .svg or .pdf.")] = None,
    per_image: Annotated[
        bool, Option("--per-image", help="List each image's smallest breaking level.")
    ] = False,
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
    """Show each model's accuracy against ε."""
    result = api.results.curve(
        models,
        norm=norm,
        points=points,
        levels=levels,
        dataset=dataset,
        images=images,
        out=out,
        per_image=per_image,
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


COMMANDS = (run, curve, transfer, train)
