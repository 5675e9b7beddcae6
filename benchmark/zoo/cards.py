"""A model's card: what it is, how its input is normalised, and where its weights came from."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from benchmark.messages.errors import BenchError, look_up
from benchmark.workspace.records import InnerPath, Name, Record, Sha256

# name: (mean, standard deviation). One value serves every channel.
NORMALIZATIONS = {
    "none": ((0.0,), (1.0,)),
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)),
    # The mean of each image's own deviation, which many CIFAR-10 training scripts use.
    "cifar10-alt": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "half": ((0.5,), (0.5,)),
    "mnist": ((0.1307,), (0.3081,)),
}


class Normalization(Record):
    KIND = "normalisation"

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @model_validator(mode="after")
    def _on_the_pixel_scale(self) -> Self:
        if {len(self.mean), len(self.std)} - {1, 3}:
            raise ValueError("mean and std take one value, or one for each of three channels")
        if min(self.std) <= 0:
            raise ValueError("std must be above 0")
        if max(*self.mean, *self.std) > 1:
            raise ValueError("mean and std apply to pixels in [0, 1]; divide them by 255")
        return self

    @property
    def channels(self) -> int:
        return max(len(self.mean), len(self.std))

    @classmethod
    def named(cls, name: str) -> Self:
        mean, std = look_up("normalisation", name, NORMALIZATIONS)
        return cls(mean=mean, std=std)

    @classmethod
    def from_options(
        cls, name: str | None, mean: Sequence[float] | None, std: Sequence[float] | None
    ) -> Self | None:
        if mean is None and std is None:
            return cls.named(name) if name else None
        if name or mean is None or std is None:
            raise BenchError("Give either --normalize, or both --mean and --std.")
        return cls.checked({"mean": mean, "std": std})


class Origin(Record):
    clean_accuracy: float | None = Field(default=None, ge=0, le=1)
    clean_images: int | None = None  # how many test images that was measured on
    file: str | None = None  # the name of a registered file
    seed: int | None = None
    epoch: int | None = None  # of a checkpoint that is one of several from its training
    recipe: dict[str, Any] | None = None


class Card(Record):
    KIND = "card"

    format: int = 1
    name: Name
    description: str = ""
    dataset: Name
    architecture: str
    baseline: Name
    family: Name | None = None  # of a registered model; a trained one's follows from its recipe
    weights: InnerPath | None = None  # under checkpoints/; none for a model that lived in memory
    sha256: Sha256 | None = None
    code: tuple[InnerPath, ...] = ()  # the user's files, under models/NAME.code/
    depends_on: tuple[str, ...] = ()  # packages that must be installed
    output: str | None = None  # which part of a tuple or dict holds the scores
    arguments: dict[str, Any] = {}
    normalization: Normalization
    origin: Origin = Origin()

    @property
    def is_plain(self) -> bool:
        return self.architecture == self.plain_architecture and "attention" not in self.arguments

    @property
    def plain_architecture(self) -> str:
        return self.architecture.partition("-")[0]

    def matches(self, other: Card) -> bool:
        """Whether the two share dataset, depth, width, stem and recipe."""
        return self.origin.recipe is not None and self._make() == other._make()

    def _make(self) -> tuple[object, ...]:
        size = (self.arguments.get("width"), self.arguments.get("stem"))
        return (self.dataset, self.plain_architecture, size, self.origin.recipe)
