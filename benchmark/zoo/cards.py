"""A model's card: what it is, how its input is normalised, and where its weights came from."""

import ast
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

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


class CodeLayout(Record):
    """Folders within the copy of a model's files."""

    home: Literal["."] | InnerPath  # from which it is imported
    cwd: Literal["."] | InnerPath | None = None  # where it runs, if it uses the current folder
    needed_when_run: bool = False  # its forward pass opens or imports some of them


class Fingerprint(Record):
    """The network's outputs on fixed inputs, which show if anything outside has changed it."""

    of: str  # a hash of the model's files in the workspace, whose owner may edit them
    shape: tuple[int, int, int]
    values: tuple[tuple[float, ...], ...]


class Origin(Record):
    clean_accuracy: float | None = Field(default=None, ge=0, le=1)
    clean_images: int | None = None  # how many test images that was measured on
    file: str | None = None  # the name of a registered file
    sha256: Sha256 | None = None  # of that file
    key: str | None = None  # which of its sets of weights
    revision: str | None = None  # of a model from the hub
    seed: int | None = None
    epoch: int | None = None  # of a checkpoint that is one of several from its training
    recipe: dict[str, Any] | None = None


class Card(Record):
    KIND = "card"

    format: int = 2
    name: Name
    description: str = ""
    dataset: Name
    architecture: str
    baseline: Name
    family: Name | None = None  # of a registered model; a trained one's follows from its recipe
    weights: InnerPath | None = None  # under checkpoints/; none for a model that lived in memory
    sha256: Sha256 | None = None
    code: tuple[InnerPath, ...] = ()  # the user's files, under models/NAME.code/
    layout: CodeLayout | None = None
    depends_on: tuple[str, ...] = ()  # packages that must be installed
    reads: tuple[str, ...] = ()  # files outside the workspace that it opens
    output: str | None = None  # which part of a tuple or dict holds the scores
    lone_score: Literal["logit", "probability"] | None = None  # of class 1, if there is no other
    arguments: dict[str, Any] = {}
    literals: dict[str, str] = {}  # the arguments that TOML or JSON would change, as Python
    normalization: Normalization
    origin: Origin = Origin()
    fingerprint: Fingerprint | None = None

    @field_validator("literals")
    @classmethod
    def _readable(cls, literals: dict[str, str]) -> dict[str, str]:
        for key in (key for key, text in literals.items() if not is_literal(text)):
            raise ValueError(f"{key} is not a Python literal")
        return literals

    @property
    def typed_arguments(self) -> dict[str, Any]:
        return self.arguments | {key: ast.literal_eval(text) for key, text in self.literals.items()}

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


def is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return False
    return True


def stored_arguments(arguments: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A card's `arguments` and `literals`, from which each value comes back with its type."""
    stored: dict[str, dict[str, Any]] = {"arguments": {}, "literals": {}}
    for key, value in arguments.items():
        if not is_literal(text := repr(value)):
            raise BenchError(
                f"The argument {key} = {text[:80]} is no Python literal, so no card holds it. "
                "Write a function that builds the model with it, and name that in --arch."
            )
        as_json = json.loads(json.dumps(value, default=str, skipkeys=True))
        survives = repr(as_json) == text and (isinstance(value, str) or "None" not in text)
        stored["arguments" if survives else "literals"][key] = value if survives else text
    return stored
