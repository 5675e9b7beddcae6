"""The Python API: what the command line does, with DataFrames for results.

    from benchmark import api as bench
    board = bench.run({"mine": model}, normalize="cifar10", images=1000)

Every function raises BenchError for a mistake in what it was given.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from benchmark.datasets.catalog import find_dataset, record_dataset
from benchmark.datasets.own import OwnDataset
from benchmark.errors import BenchError, look_up
from benchmark.leaderboard.board import boards_frame, make_boards
from benchmark.leaderboard.compare import compare_runs
from benchmark.leaderboard.transfer import transfer_matrix
from benchmark.messages import say
from benchmark.report.listings import models_output
from benchmark.running.request import Request
from benchmark.running.run import perform
from benchmark.running.transfer import perform_transfer
from benchmark.store.runs import read_run
from benchmark.workspace import Workspace
from benchmark.zoo.cards import Card, Normalization
from benchmark.zoo.catalog import read_zoo, remove_model

if TYPE_CHECKING:
    from torch import nn

__all__ = [
    "BenchError",
    "add_dataset",
    "compare",
    "leaderboard",
    "load",
    "models",
    "register",
    "report",
    "run",
    "train",
    "transfer",
    "unregister",
]

type Place = str | Path | None


def run(
    models: str | Sequence[str] | nn.Module | Mapping[str, nn.Module] = "all",
    *,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    force: bool = False,
    workspace: Place = None,
    **options: Any,
) -> pd.DataFrame:
    """Measure and rank models by name, a module, or a dict of named modules.

    `options` are those of `bench run`: dataset, protocol, images, data, device, seed, baseline,
    name, replace, fresh, save_examples, workers and scheduler. `normalize`, `mean`, `std`, `output`
    and `force` are those of `bench register`, and apply to modules. A model that fails has no rank
    and the cause in its `notes`.
    """
    place = Workspace(workspace)
    if isinstance(models, str | Sequence):
        if normalize or mean or std or output:
            raise BenchError("A named model takes its normalisation and output from its card.")
        request = Request(workspace=place, models=models, **options)
    else:
        from benchmark.zoo.register import Newcomer, adopt_module

        named = models if isinstance(models, Mapping) else {"model": models}
        dataset = find_dataset(options.get("dataset") or "cifar10", place, options.get("data"))
        shared: dict[str, Any] = {
            "normalization": Normalization.from_options(normalize, mean, std),
            "output": output,
            "force": force,
            "device": options.get("device"),
        }
        adopted = [
            adopt_module(Newcomer(workspace=place, name=name, dataset=dataset, **shared), module)
            for name, module in named.items()
        ]
        if adopted and adopted[0].card.baseline == adopted[0].name:  # no reference: the first leads
            options = options | {"baseline": options.get("baseline") or adopted[0].name}
        request = Request(workspace=place, models=list(named), in_memory=adopted, **options)
    done = perform(request)
    for failure in done.failures:
        say(failure)
    return boards_frame(make_boards(place, done))


def leaderboard(
    run: str | None = None,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    by: Literal["model", "family"] = "model",
    workspace: Place = None,
) -> pd.DataFrame:
    """One row per model or family; a threat's columns are named like `pgd:rnae` and `pgd:1/255`."""
    place = Workspace(workspace)
    boards = make_boards(place, read_run(place, run), rank_by=rank_by, baseline=baseline)
    if by == "model":
        return boards_frame(boards)
    from benchmark.report.families import families_output

    return look_up("grouping", by, {"family": families_output})(boards).frame()


def compare(a: str, b: str, *, workspace: Place = None) -> pd.DataFrame:
    """One row per model and threat. `attrs` holds differences, added, removed and agreement."""
    place = Workspace(workspace)
    comparison = compare_runs(place, read_run(place, a), read_run(place, b))
    for part in ("differences", "added", "removed", "agreement"):
        comparison.changes.attrs[part] = getattr(comparison, part)
    return comparison.changes


def transfer(
    models: str | Sequence[str], *, eps: str | None = None, workspace: Place = None, **options: Any
) -> pd.DataFrame:
    """Each target's (column's) accuracy on PGD examples made on each source (row)."""
    place = Workspace(workspace)
    done = perform_transfer(Request(workspace=place, models=models, **options), eps)
    return transfer_matrix(make_boards(place, done)[0])


def report(
    run: str | None = None,
    *,
    out: str | Path,
    figures: Place = None,
    rank_by: str | None = None,
    baseline: str | None = None,
    data: Place = None,
    examples: bool = True,
    workspace: Place = None,
) -> None:
    """Write one HTML file; with `figures`, also each plot as PNG, SVG and PDF in that folder."""
    from benchmark.report.page import write_report

    place = Workspace(workspace)
    boards = make_boards(place, read_run(place, run), rank_by=rank_by, baseline=baseline)
    folder = Path(figures).expanduser() if figures else None
    write_report(
        place, boards, Path(out).expanduser(), figures=folder, data=data, examples=examples
    )


def models(*, workspace: Place = None) -> pd.DataFrame:
    return models_output(Workspace(workspace)).frame()


def load(name: str, *, workspace: Place = None) -> nn.Module:
    """The float32 model in eval mode, from pixels in [0, 1] to scores.

    It applies its `mean` and `std`, then its `network`.
    """
    from benchmark.zoo import loading

    return loading.load(look_up("model", name, read_zoo(Workspace(workspace))).pack())


def register(
    file: str | Path,
    *,
    name: str,
    arch: str,
    arch_args: Mapping[str, Any] | None = None,
    key: str | None = None,
    dataset: str | Path = "cifar10",
    reading: Mapping[str, Any] | None = None,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    data: Place = None,
    workspace: Place = None,
    **options: Any,
) -> Card:
    """Check a checkpoint and add it. `options`: baseline, output, description, force and device.

    `dataset` may be the path of a new test set; `reading` then holds options of `add_dataset`.
    """
    from benchmark.datasets.describe import known_or_new_dataset
    from benchmark.zoo.register import Newcomer, register_file

    place = Workspace(workspace)
    newcomer = Newcomer(
        workspace=place,
        name=name,
        dataset=known_or_new_dataset(dataset, place, data, reading or {}),
        normalization=Normalization.from_options(normalize, mean, std),
        **options,
    )
    return register_file(newcomer, file, arch, dict(arch_args or {}), key)


def unregister(name: str, *, workspace: Place = None) -> None:
    remove_model(name, Workspace(workspace))


def add_dataset(path: str | Path, *, workspace: Place = None, **reading: Any) -> OwnDataset:
    """Record a folder of class folders, or an .npz, after reading every image once.

    `reading`: name, classes, resize, crop, interpolation, channels and like.
    """
    from benchmark.datasets.describe import describe_dataset

    place = Workspace(workspace)
    record = describe_dataset(Path(path), place, **reading)
    record_dataset(record, place)
    return record


def train(arch: str | Sequence[str], **options: Any) -> list[Card]:
    """`options`: recipe, dataset, seeds, epochs, name, attention, data, device and workspace."""
    from benchmark.training.train import train

    return train(arch, **options)
