"""Adding to a workspace, taking from it, and removing from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmark.api.types import Card, Module, Names, OwnDataset, Place, Reading, Sides
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, look_up
from benchmark.workspace.layers import Workspace


def load(name: str, *, workspace: Place = None) -> Module:
    """The float32 model in eval mode, from pixels in [0, 1] to scores.

    It applies its `mean` and `std`, then its `network`.
    """
    from benchmark.zoo import loading
    from benchmark.zoo.catalog import read_catalog

    zoo, damaged = read_catalog(Workspace(workspace))
    if name in damaged:
        raise BenchError(damaged[name])
    return loading.load(look_up("model", name, zoo).pack())


def register(
    file: str | Path,
    *,
    name: str | None = None,
    arch: str | None = None,
    arch_args: Mapping[str, Any] | None = None,
    key: str | None = None,
    dataset: Place = None,
    baseline: str | None = None,
    family: str | None = None,
    seed: int | None = None,
    epoch: int | None = None,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    description: str = "",
    force: bool = False,
    replace: bool = False,
    classes: Place = None,
    resize: Sides = None,
    crop: Sides = None,
    interpolation: str | None = None,
    channels: int | None = None,
    reading: Reading | None = None,
    data: Place = None,
    device: str | None = None,
    workspace: Place = None,
) -> Card | list[Card]:
    """Check a checkpoint and add it. A pattern adds every match, and gives a list.

    `dataset` is by default cifar10, and may be the path of a new test set. That is then read as
    `classes` to `channels` say, or `reading`, which may hold any option of `add_dataset`.
    """
    from benchmark.zoo import intake
    from benchmark.zoo.cards import Normalization
    from benchmark.zoo.checkpoint_patterns import Checkpoint

    def given(**options: object) -> dict[str, Any]:
        return {key: value for key, value in options.items() if value not in (None, "", {})}

    how_to_read = given(
        classes=classes, resize=resize, crop=crop, interpolation=interpolation, channels=channels
    )
    settings = given(
        architecture=arch,
        arguments=dict(arch_args or {}),
        key=key,
        normalization=Normalization.from_options(normalize, mean, std),
        baseline=baseline,
        output=output,
        description=description,
        force=force,
        replace=replace,
        device=device,
    )
    test_set = intake.TestSet(dataset, data, {**(reading or {}), **how_to_read})
    source = Checkpoint(str(file), family, seed, epoch)
    return intake.register(source, name, test_set, Workspace(workspace), settings)


def unregister(name: str, *, workspace: Place = None) -> None:
    """Remove one of your models, or a family of them. Runs that hold them still open."""
    from benchmark.zoo.catalog import remove_models

    say(f"Removed {', '.join(remove_models(name, Workspace(workspace)))}.")


def add_dataset(
    path: str | Path,
    *,
    name: str | None = None,
    like: str | None = None,
    classes: Place = None,
    resize: Sides = None,
    crop: Sides = None,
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
        interpolation=interpolation,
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
