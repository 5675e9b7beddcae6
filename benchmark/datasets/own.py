"""The record of a user's own test set: where it is, and how its classes and sizes are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from benchmark.datasets.preprocessing import Preprocessing, sides
from benchmark.workspace.records import Name, Record

MAX_SIDE = 4096  # of an image as the model sees it


class OwnDataset(Record):
    KIND = "dataset"

    format: int = 2
    name: Name
    path: str  # absolute, or relative to the workspace
    channels: Literal[1, 3]
    resize: int | tuple[int, int] | None = None  # the shorter side, or the height and width
    crop: int | tuple[int, int] | None = None  # the centre; 0 keeps all
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"] = (
        "bilinear"
    )
    like: Name | None = None  # a built-in dataset whose models also fit this one
    outputs: int | None = Field(default=None, ge=2)  # how many logits a model has, if known
    classes: dict[str, int]  # class: logit

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, size in (("resize", self.resize), ("crop", self.crop or None)):
            if size is not None and not all(1 <= side <= MAX_SIDE for side in sides(size)):
                raise ValueError(f"{key} must be from 1 to {MAX_SIDE} pixels a side")
        pairs = zip(sides(self.crop or 0), sides(self.resize or MAX_SIDE), strict=True)
        if any(crop > whole for crop, whole in pairs):
            raise ValueError(f"crop {self.crop} is larger than resize {self.resize}")
        if not self.classes or min(self.classes.values()) < 0:
            raise ValueError("classes must map each class to a logit from 0 up")
        return self

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.resize, self.crop, self.interpolation)
