"""Finding the architecture's arguments and the weights that make a checkpoint a network again."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from benchmark.datasets.catalog import Dataset
from benchmark.messages.errors import BenchError
from benchmark.zoo.building import Blueprint, make_blueprint
from benchmark.zoo.libraries import TRANSFORM_INPUT
from benchmark.zoo.stored_weights import Weights
from benchmark.zoo.weights import WeightMismatch, choose_weights, tensor_sets


@dataclasses.dataclass(frozen=True)
class Fitted:
    blueprint: Blueprint
    weights: bytes

    def network(self, *, in_place: bool = False) -> nn.Module:
        """From the copied files and the stored weights, as every later load will make it."""
        network = self.blueprint.in_place if in_place else self.blueprint.build()
        assert network is not None
        Weights.from_bytes(self.weights).load_into(network)
        return network

    def with_arguments(self, **arguments: Any) -> Fitted:
        changed = dataclasses.replace(
            self.blueprint, arguments=self.blueprint.arguments | arguments
        )
        return Fitted(changed, self.weights)


class Fitter:
    """Watches each architecture's code only once, however many checkpoints it serves."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._blueprints: dict[str, Blueprint] = {}

    def fit(
        self,
        checkpoint: Any,
        architecture: str | Blueprint,
        arguments: dict[str, Any],
        key: str | None,
    ) -> Fitted:
        mismatches = []
        for blueprint in self._choices(checkpoint, architecture, arguments):
            try:
                return Fitted(
                    blueprint, choose_weights(checkpoint, blueprint.build(), key).to_bytes()
                )
            except WeightMismatch as mismatch:
                mismatches.append(mismatch)
        raise min(mismatches, key=lambda mismatch: mismatch.count)

    def _choices(
        self, checkpoint: Any, architecture: str | Blueprint, arguments: dict[str, Any]
    ) -> Iterator[Blueprint]:
        if isinstance(architecture, Blueprint):
            yield dataclasses.replace(architecture, arguments=architecture.arguments | arguments)
            return
        if ":" not in architecture:
            arguments = self._our_arguments(checkpoint, arguments)
        guesses: list[dict[str, Any]] = [{}]
        if architecture.startswith(("torchvision:", "timm:")):
            guesses.append({"num_classes": self.dataset.classes})
            guesses += [{"num_classes": 1}] * (self.dataset.classes == 2)
        if architecture in TRANSFORM_INPUT:
            guesses += [guess | {"aux_logits": False} for guess in guesses]
        for guess in (guess for guess in guesses if guess.keys().isdisjoint(arguments)):
            if (
                known := repr([architecture, attempt := arguments | guess])
            ) not in self._blueprints:
                pixels = torch.from_numpy(self.dataset.images.pixels(0, 2))
                self._blueprints[known] = make_blueprint(architecture, attempt, pixels)
            yield self._blueprints[known]

    def _our_arguments(self, checkpoint: Any, given: dict[str, Any]) -> dict[str, Any]:
        """With what the weights and the dataset say about one of our ResNets."""
        arguments: dict[str, Any] = {
            "classes": self.dataset.classes,
            "channels": self.dataset.shape[0],
        }
        named = (pair for _, tensors in tensor_sets(checkpoint) for pair in tensors.items())
        stem = next((t for n, t in named if n.endswith("stem.0.0.weight") and t.ndim == 4), None)
        if stem is None:
            return arguments | given
        if stem.shape[3] != 7 and "stem" not in given:
            raise BenchError(
                "The weights fit two stems. Pass --arch-arg stem=compact (stride 2, as in the "
                "shipped models) or --arch-arg stem=cifar (stride 1)."
            )
        return {"width": len(stem), "stem": "imagenet"} | arguments | given
