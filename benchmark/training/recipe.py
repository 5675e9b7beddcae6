"""A recipe: the network's size and how it is trained."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from benchmark.threats.levels import LINF, level_label
from benchmark.workspace.records import Name, Record

RECIPES = Path(__file__).with_name("recipes")


class Adversary(Record):
    """L-inf PGD from a random start, in steps of 2.5 eps / steps."""

    eps: str
    steps: int = Field(ge=1, le=100)
    warm_up: float = Field(default=0, ge=0, le=1)  # the share of training over which eps grows

    @field_validator("eps", mode="before")
    @classmethod
    def _in_range(cls, eps: object) -> str:
        LINF.check(eps)
        return level_label(eps)


class Recipe(Record):
    KIND = "recipe"

    name: Name
    width: int
    stem: str
    epochs: int = Field(ge=1, le=100_000)
    batch: int = Field(ge=2, le=65_536)
    rate: float = Field(gt=0)
    schedule: Literal["one-cycle", "cosine"]
    momentum: float = Field(default=0.9, gt=0, lt=1)
    nesterov: bool = False
    weight_decay: float = Field(ge=0)
    crop_padding: int = Field(default=4, ge=0, le=256)
    flip: bool = True
    adversary: Adversary | None = None
