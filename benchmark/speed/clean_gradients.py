"""Most descents begin at the clean image, whose gradient is the same at every level."""

from typing import Self

import torch
from torch import Tensor


class CleanGradients:
    """Kept for one unit of work, by image and rival."""

    def __init__(self, images: Tensor) -> None:
        self._images = images
        self._kept: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def for_rows(self, rows: Tensor) -> Self:
        """The same store, for a pool that holds these of the images."""
        pool = type(self)(self._images[rows])
        pool._kept = self._kept
        return pool

    def has(self, rows: Tensor, rivals: Tensor) -> Tensor:
        found = [key in self._kept for key in self._keys(rows, rivals)]
        return torch.tensor(found, dtype=torch.bool, device=rows.device)

    def get(self, rows: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
        slopes, margins = zip(*map(self._kept.__getitem__, self._keys(rows, rivals)), strict=True)
        return torch.stack(slopes), torch.stack(margins)

    def keep(self, rows: Tensor, rivals: Tensor, slopes: Tensor, margins: Tensor) -> None:
        found = zip(slopes.clone(), margins, strict=True)
        self._kept.update(zip(self._keys(rows, rivals), found, strict=True))

    def _keys(self, rows: Tensor, rivals: Tensor) -> list[tuple[int, int]]:
        return list(zip(self._images[rows].tolist(), rivals.tolist(), strict=True))
