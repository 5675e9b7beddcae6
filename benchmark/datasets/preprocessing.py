"""How a picture is brought to a model's size, as torchvision's Resize and CenterCrop do it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark.messages.errors import BenchError

type Size = int | tuple[int, int]  # one side, or the height and the width
NO_CROP = 0


class Preprocessing(NamedTuple):
    resize: Size | None = None
    crop: Size | None = None  # by default the square of a one-sided `resize`
    interpolation: str = "bilinear"

    @property
    def window(self) -> tuple[int, int] | None:
        """The height and width that are cut from the centre."""
        crop = self.resize if self.crop is None and isinstance(self.resize, int) else self.crop
        return sides(crop) if crop else None

    def apply(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        """`image` is [row, column, channel]. Bytes are resized as a PIL image, as in training."""
        import torch
        from torchvision.transforms import InterpolationMode
        from torchvision.transforms import functional as transforms

        if not self.resize and self.window and (np.array(self.window) > image.shape[:2]).any():
            raise BenchError(f"{name} is smaller than the crop of {self.crop}. Use --resize.")
        is_bytes = image.dtype == np.uint8
        if self.resize and not is_bytes and self.interpolation in ("lanczos", "box", "hamming"):
            raise BenchError(f"{name} holds floats, and {self.interpolation} needs 8-bit pixels.")
        picture = transforms.to_pil_image(image) if is_bytes else torch.tensor(image).movedim(2, 0)
        if self.resize:
            size = [self.resize] if isinstance(self.resize, int) else list(self.resize)
            picture = transforms.resize(picture, size, InterpolationMode(self.interpolation))
        if self.window:
            picture = transforms.center_crop(picture, list(self.window))
        return np.atleast_3d(picture if is_bytes else picture.clamp(0, 1).movedim(0, 2).numpy())


def sides(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def read_size(option: str, typed: int | str | Sequence[int] | None) -> Size | None:
    """224, "32,48", "32x32" or (32, 48). A crop may be "none"."""
    if typed is None:
        return None
    text = str(typed).lower().strip("[]() ")
    if option == "crop" and text in ("none", "no", "false"):
        return NO_CROP
    if not (found := re.fullmatch(r"(\d+)\s*(?:([,x× ])\s*(\d+))?,?", text)):
        raise BenchError(f"--{option} takes one side, or HEIGHT,WIDTH, not '{typed}'.")
    first, mark, second = found.groups()
    if mark in ("x", "×") and first != second:
        raise BenchError(f"--{option} {typed} could be read both ways. Write HEIGHT,WIDTH.")
    return (int(first), int(second)) if second else int(first)
