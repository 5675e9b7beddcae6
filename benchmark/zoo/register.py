"""Adding a user's model: from a checkpoint file, or for one run from a module in memory."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

from benchmark.classifiers.copying import private_copy
from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import Dataset, is_recorded, record_dataset
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import choose_device
from benchmark.messages.errors import BenchError, import_extra
from benchmark.workspace.layers import Workspace
from benchmark.zoo.baselines import default_baseline, require_baseline
from benchmark.zoo.building import Blueprint, make_blueprint
from benchmark.zoo.cards import Card, Normalization
from benchmark.zoo.catalog import (
    add_model,
    read_zoo,
    require_free,
)
from benchmark.zoo.checkpoint_files import read_checkpoint
from benchmark.zoo.loading import serialise
from benchmark.zoo.models import LIBRARIES, Model
from benchmark.zoo.probe import ModelProbe
from benchmark.zoo.weights import State, WeightMismatch, choose_weights, tensor_sets


@dataclasses.dataclass(frozen=True, kw_only=True)
class Registration:
    workspace: Workspace
    name: str
    dataset: Dataset
    normalization: Normalization | None = None
    baseline: str | None = None
    output: str | None = None
    description: str = ""
    force: bool = False
    device: str | None = None


def register_file(
    registration: Registration,
    file: str | Path,
    architecture: str,
    arguments: dict[str, Any],
    key: str | None,
) -> Card:
    """Nothing is written until every check has passed."""
    workspace, dataset = registration.workspace, registration.dataset
    require_free(registration.name, workspace)
    if dataset.own:
        is_recorded(dataset.own, workspace)
    if registration.baseline and registration.baseline != registration.name:
        require_baseline(registration.baseline, dataset, read_zoo(workspace))
    ours = ":" not in architecture
    if ours and not registration.normalization and dataset.family in BUILT_IN:
        usual = Normalization.named(BUILT_IN[dataset.family].normalization)
        registration = dataclasses.replace(registration, normalization=usual)

    with seeded(0, choose_device("cpu")):
        checkpoint = _downloaded(str(file)) or read_checkpoint(Path(file).expanduser())
        if ours:
            arguments = _our_arguments(checkpoint, dataset) | arguments
            if arguments.get("stem") == "unknown":
                raise BenchError(
                    "The weights fit two stems. Pass --arch-arg stem=compact (stride 2, as in the "
                    "shipped models) or --arch-arg stem=cifar (stride 1)."
                )
        blueprint, network, state = _fitted(checkpoint, architecture, arguments, key, dataset)
    weights = serialise(state)
    network.load_state_dict(state, strict=True)
    fields = {"arguments": blueprint.arguments, "depends_on": blueprint.depends_on}
    card = _card(registration, network, blueprint.architecture, Path(file).name, fields)
    if dataset.own:
        record_dataset(dataset.own, workspace)
    return add_model(card, weights, blueprint.code, workspace)


def adopt_module(registration: Registration, module: nn.Module) -> Model:
    """A snapshot of the caller's module, which is itself left exactly as it was."""
    require_free(registration.name, registration.workspace)
    if not isinstance(module, nn.Module):
        raise BenchError(f"'{registration.name}' is a {type(module).__name__}, not an nn.Module.")
    network = private_copy(module)
    card = _card(registration, network, f"{type(network).__name__} in memory", None, {})
    return Model(card, registration.workspace.root, module=network.cpu())


def _card(
    registration: Registration,
    network: nn.Module,
    architecture: str,
    file: str | None,
    fields: dict[str, Any],
) -> Card:
    dataset, zoo = registration.dataset, read_zoo(registration.workspace)
    device = choose_device((registration.device or "auto").partition(",")[0])
    probe = ModelProbe(network, dataset, device, registration.output)
    if registration.normalization is None:
        raise probe.ask_for_normalization()
    card = Card.checked(
        {
            "name": registration.name,
            "description": registration.description,
            "dataset": dataset.name,
            "architecture": architecture,
            "baseline": registration.baseline or registration.name,
            "output": probe.output,
            "normalization": registration.normalization,
            "origin": probe.origin(registration.normalization, force=registration.force, file=file),
            **fields,
        }
    )
    baseline = registration.baseline or default_baseline(card, zoo, dataset.family)
    return card.model_copy(update={"baseline": baseline})


def _downloaded(file: str) -> State | None:
    """The pretrained weights of `timm:NAME`."""
    if not file.startswith("timm:"):
        return None
    timm = import_extra("timm", "timm")
    try:
        return dict(timm.create_model(file.removeprefix("timm:"), pretrained=True).state_dict())
    except Exception as error:
        raise BenchError(f"Cannot download {file}: {str(error)[:300]}") from None


def _our_arguments(checkpoint: Any, dataset: Dataset) -> dict[str, Any]:
    """What the weights and the dataset say about one of our ResNets."""
    arguments: dict[str, Any] = {"classes": dataset.classes, "channels": dataset.shape[0]}
    for _, tensors in tensor_sets(checkpoint):
        for name, tensor in tensors.items():
            if name.endswith("stem.0.0.weight") and tensor.ndim == 4:
                stem = "imagenet" if tensor.shape[3] == 7 else "unknown"
                return {"width": len(tensor), "stem": stem} | arguments
    return arguments


def _fitted(
    checkpoint: Any, architecture: str, arguments: dict[str, Any], key: str | None, dataset: Dataset
) -> tuple[Blueprint, nn.Module, State]:
    mismatches = []
    for attempt in _argument_choices(architecture, arguments, dataset):
        blueprint = make_blueprint(architecture, attempt)
        network = blueprint.build()  # from the copied files, as every later load will
        try:
            return blueprint, network, choose_weights(checkpoint, network.state_dict(), key)
        except WeightMismatch as mismatch:
            mismatches.append(mismatch)
    raise min(mismatches, key=lambda mismatch: mismatch.count)


def _argument_choices(
    architecture: str, arguments: dict[str, Any], dataset: Dataset
) -> Iterator[dict[str, Any]]:
    yield arguments
    if architecture.partition(":")[0] in LIBRARIES and "num_classes" not in arguments:
        yield arguments | {"num_classes": dataset.classes}
