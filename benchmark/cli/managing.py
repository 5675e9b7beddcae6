"""The commands that add, list and remove what a workspace holds."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmark import api
from benchmark.cli import options as o
from benchmark.messages.console import say


def register(
    file: Annotated[
        str,
        Argument(
            help="A checkpoint; a quoted pattern such as 'runs/{family}/seed{seed}.pt'; "
            "hf:OWNER/NAME, timm:NAME or a save_pretrained folder."
        ),
    ],
    name: Annotated[str | None, Option(help="Default: FAMILY-sSEED.")] = None,
    arch: Annotated[
        str | None,
        Option(
            help="One of ours (resnet18-se), file.py:callable, package.module:callable, "
            "torchvision:NAME or timm:NAME."
        ),
    ] = None,
    arch_arg: Annotated[
        list[str] | None, Option(help="KEY=VALUE for the callable. Repeatable.")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="A name (default cifar10), a folder of class folders, or an .npz.")
    ] = None,
    baseline: Annotated[
        str | None, Option(help="A model or family. Default: the dataset's plain ResNet-18.")
    ] = None,
    family: Annotated[str | None, Option(help="Groups the seeds of one method.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The seed that it was trained with.")] = None,
    epoch: Annotated[
        int | None, Option(min=0, help="If it is one of several from a training.")
    ] = None,
    normalize: Annotated[
        str | None, Option(help="none, cifar10, cifar10-alt, cifar100, imagenet, half or mnist.")
    ] = None,
    mean: Annotated[str | None, Option(help="R,G,B on pixels in [0, 1].")] = None,
    std: Annotated[str | None, Option(help="R,G,B on pixels in [0, 1].")] = None,
    key: Annotated[str | None, Option(help="Which weights, if the file has several sets.")] = None,
    output: Annotated[
        str | None, Option(help="Which part of a tuple or dict has the scores.")
    ] = None,
    description: Annotated[str, Option(help="A line for the card and the report.")] = "",
    force: Annotated[
        bool, Option("--force", help="Accept a doubtful accuracy or normalisation.")
    ] = False,
    replace: Annotated[bool, Option("--replace", help="Replace your model of this name.")] = False,
    classes: o.Classes = None,
    resize: o.Resize = None,
    crop: o.Crop = None,
    interpolation: o.Interpolation = None,
    channels: o.Channels = None,
    data: o.Data = None,
    device: o.Device = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Check a checkpoint, or a folder of them, and add it to the workspace."""
    api.register(
        file,
        name=name,
        arch=arch,
        arch_args=o.key_values(arch_arg or []),
        key=key,
        dataset=dataset,
        classes=classes,
        resize=resize,
        crop=crop,
        interpolation=interpolation,
        channels=channels,
        normalize=normalize,
        mean=o.comma_list("--mean", mean, float) if mean else None,
        std=o.comma_list("--std", std, float) if std else None,
        data=data,
        workspace=workspace,
        baseline=baseline,
        output=output,
        description=description,
        force=force,
        replace=replace,
        family=family,
        seed=seed,
        epoch=epoch,
        device=device,
    )


def unregister(name: Annotated[str, Argument()], workspace: o.WorkspaceOption = None) -> None:
    """Remove one of your models, or a family. Runs that hold them still open."""
    api.unregister(name, workspace=workspace)


def add_dataset(
    path: Annotated[Path, Argument(help="A folder of class folders, or an .npz.")],
    name: Annotated[str | None, Option(help="Default: the folder's or file's name.")] = None,
    like: Annotated[
        str | None, Option(help="A built-in dataset whose models should run on this one.")
    ] = None,
    classes: o.Classes = None,
    resize: o.Resize = None,
    crop: o.Crop = None,
    interpolation: o.Interpolation = None,
    channels: o.Channels = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Record a test set of your own, with its class order and resizing."""
    record = api.add_dataset(
        path,
        name=name,
        like=like,
        classes=classes,
        resize=resize,
        crop=crop,
        interpolation=interpolation,
        channels=channels,
        workspace=workspace,
    )
    first = ", ".join(f"{name} = {logit}" for name, logit in list(record.classes.items())[:3])
    say(f"Added {record.name}, with {len(record.classes)} classes ({first}, ...).")


def models(form: o.FormatOption = o.Format.table, workspace: o.WorkspaceOption = None) -> None:
    """List the shipped models and your own."""
    o.show(api.results.models(workspace=workspace), form)


def runs(form: o.FormatOption = o.Format.table, workspace: o.WorkspaceOption = None) -> None:
    """List the stored runs."""
    o.show(api.results.runs(workspace=workspace), form)


COMMANDS = (register, unregister, add_dataset, models, runs)
