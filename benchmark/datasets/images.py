"""What every dataset looks like once it is open."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.float32]  # [image, channel, row, column], in [0, 1]


class Images(ABC):
    """Labelled images in a fixed order, read a slice at a time."""

    labels: NDArray[np.int64]
    shape: tuple[int, int, int]  # channels, height, width

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def pixels(self, start: int, stop: int) -> Pixels: ...

    @property
    @abstractmethod
    def sha256(self) -> str:
        """Changes whenever a pixel, a label or the order does."""


class ArrayImages(Images):
    def __init__(self, array: NDArray[np.uint8] | NDArray[np.float32], labels: object) -> None:
        """`array` is [image, row, column, channel]: bytes, or floats in [0, 1]."""
        self.array = array
        self.labels = np.asarray(labels, dtype=np.int64)
        self.shape = (array.shape[3], array.shape[1], array.shape[2])

    def pixels(self, start: int, stop: int) -> Pixels:
        return to_pixels(self.array[start:stop])

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256(repr(self.shape).encode())
        digest.update(np.ascontiguousarray(self.array).data)
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()


def to_pixels(array: NDArray[np.uint8] | NDArray[np.float32]) -> Pixels:
    pixels = np.array(array.transpose(0, 3, 1, 2), dtype=np.float32, order="C")
    return pixels / np.float32(255) if array.dtype == np.uint8 else pixels
