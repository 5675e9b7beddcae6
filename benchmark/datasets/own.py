"""The record of a user's own test set: where it is, and how its classes and sizes are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from benchmark.workspace.records import Name, Record

MAX_SIDE = 4096  # of an image as the model sees it


class OwnDataset(Record):
    KIND = "dataset"

    format: int = 1
    name: Name
    path: str  # absolute, or relative to the workspace
    channels: Literal[1, 3]
    resize: int | None = Field(default=None, ge=1, le=MAX_SIDE)  # the shorter side
    crop: int | None = Field(default=None, ge=1, le=MAX_SIDE)  # the central square
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    like: Name | None = None  # a built-in dataset whose models also fit this one
    outputs: int | None = Field(default=None, ge=2)  # how many logits a model has, if known
    classes: dict[str, int]  # class: logit

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.resize and self.crop and self.crop > self.resize:
            raise ValueError(f"crop {self.crop} is larger than resize {self.resize}")
        if not self.classes or min(self.classes.values()) < 0:
            raise ValueError("classes must map each class to a logit from 0 up")
        return self
