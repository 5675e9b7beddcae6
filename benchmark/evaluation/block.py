"""Consecutive test images, as they travel to whichever process measures them."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.images import Pixels
from benchmark.hardware.device import Device


@dataclass(frozen=True)
class Block:
    data: str  # the test set's hash
    start: int
    pixels: Pixels = field(repr=False)
    labels: NDArray[np.int64] = field(repr=False)
    # A threat's targets, or its stored images as [level, image, row, column, channel].
    targets: NDArray[np.int64] | None = field(default=None, repr=False)
    corrupted: NDArray[np.uint8] | None = field(default=None, repr=False)

    def on(self, device: Device) -> tuple[Tensor, Tensor]:
        place = device.torch_device
        return torch.tensor(self.pixels, device=place), torch.tensor(self.labels, device=place)
