"""Adding to a workspace, taking from it, and removing from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmark.api.types import Card, Module, Names, OwnDataset, Place, Reading
from benchmark.messages.errors import look_up
from benchmark.workspace.layers import Workspace


def load(name: str, *, workspace: Place = None) -> Module:
    """The float32 model in eval mode, from pixels in [0, 1] to scores.

    It applies its `mean` and `std`, then its `network`.
    """
    from benchmark.zoo import loading
    from benchmark.zoo.catalog import read_zoo

    return loading.load(look_up("model", name, read_zoo(Workspace(workspace))).pack())


def register(
    file: str | Path,
    *,
    name: str,
    arch: str,
    arch_args: Mapping[str, Any] | None = None,
    key: str | None = None,
    dataset: str | Path = "cifar10",
    baseline: str | None = None,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    description: str = "",
    force: bool = False,
    classes: Place = None,
    resize: int | None = None,
    crop: int | None = None,
    interpolation: str | None = None,
    channels: int | None = None,
    reading: Reading | None = None,
    data: Place = None,
    device: str | None = None,
    workspace: Place = None,
) -> Card:
    """Check a checkpoint and add it.

    `dataset` may be the path of a new test set. It is then read as `classes` to `channels` say, or
    `reading`, which may hold any option of `add_dataset`.
    """
    from benchmark.datasets.describe import known_or_new_dataset
    from benchmark.zoo.cards import Normalization
    from benchmark.zoo.register import Registration, register_file

    place = Workspace(workspace)
    options: dict[str, object] = {"classes": classes, "resize": resize, "crop": crop}
    options |= {"interpolation": interpolation, "channels": channels}
    given = {option: value for option, value in options.items() if value is not None}
    registration = Registration(
        workspace=place,
        name=name,
        dataset=known_or_new_dataset(dataset, place, data, {**(reading or {}), **given}),
        normalization=Normalization.from_options(normalize, mean, std),
        baseline=baseline,
        output=output,
        description=description,
        force=force,
        device=device,
    )
    return register_file(registration, file, arch, dict(arch_args or {}), key)


def unregister(name: str, *, workspace: Place = None) -> None:
    """Remove one of your models. Runs that hold it still open."""
    from benchmark.zoo.catalog import remove_model

    remove_model(name, Workspace(workspace))


def add_dataset(
    path: str | Path,
    *,
    name: str | None = None,
    like: str | None = None,
    classes: Place = None,
    resize: int | None = None,
    crop: int | None = None,
    interpolation: str | None = None,
    channels: int | None = None,
    workspace: Place = None,
) -> OwnDataset:
    """Record a folder of class folders, or an .npz, after reading every image once."""
    from benchmark.datasets.catalog import record_dataset
    from benchmark.datasets.describe import describe_dataset

    place = Workspace(workspace)
    record = describe_dataset(
        Path(path),
        place,
        name=name,
        like=like,
        classes=classes,
        resize=resize,
        crop=crop,
        interpolation=interpolation or "bilinear",
        channels=channels,
    )
    record_dataset(record, place)
    return record


def train(
    arch: Names,
    *,
    recipe: Place = None,
    dataset: str = "cifar10",
    seeds: Sequence[int] = (0,),
    epochs: int | None = None,
    name: str | None = None,
    attention: str | None = None,
    data: Place = None,
    device: str | None = None,
    workspace: Place = None,
) -> list[Card]:
    """Train each architecture with each seed. Skips finished models, and resumes the rest."""
    from benchmark.training.train import train_models

    return train_models(
        arch,
        recipe=recipe,
        dataset=dataset,
        seeds=seeds,
        epochs=epochs,
        name=name,
        attention=attention,
        data=data,
        device=device,
        workspace=workspace,
    )
