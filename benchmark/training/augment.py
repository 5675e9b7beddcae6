"""Shuffled, cropped and flipped batches, made on the device that trains."""

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.datasets.images import ArrayImages
from benchmark.hardware.device import Device
from benchmark.training.recipe import Recipe


class Batches:
    def __init__(self, images: ArrayImages, recipe: Recipe, device: Device) -> None:
        self.recipe, self.device = recipe, device
        self.array = torch.from_numpy(images.array).to(device.torch_device).contiguous()
        self.labels = torch.from_numpy(images.labels).to(device.torch_device)
        self.size = min(recipe.batch, len(images))
        # The last, partial batch is dropped: SK and CBAM cannot train on a batch of one.
        self.per_epoch = len(images) // self.size

    def example(self) -> Tensor:
        """Two blank images, for finding shapes."""
        return torch.zeros_like(self.array[:2], dtype=torch.float32).permute(0, 3, 1, 2)

    def draw_epoch(self, seed: list[int]) -> Tensor:
        """[batch, (image, top, left, flipped), row]"""
        rng, draws = np.random.default_rng(seed), []
        order = rng.permutation(len(self.labels))
        for rows in order[: self.per_epoch * self.size].reshape(-1, self.size):
            top, left = rng.integers(2 * self.recipe.crop_padding + 1, size=(2, self.size))
            flipped = rng.random(self.size) < 0.5 if self.recipe.flip else np.zeros_like(rows)
            draws.append([rows, top, left, flipped])
        return torch.from_numpy(np.array(draws, dtype=np.int64)).to(self.labels.device)

    def make(self, draws: Tensor) -> tuple[Tensor, Tensor]:
        """One batch's pixels, channels-last, and its labels."""
        rows, top, left, flipped = draws
        pad, (_, height, width, _) = self.recipe.crop_padding, self.array.shape
        padded = nn.functional.pad(self.array.index_select(0, rows), (0, 0, pad, pad, pad, pad))
        image, down, across = (
            torch.arange(count, device=rows.device) for count in (self.size, height, width)
        )
        lines = padded.flatten(0, 1).index_select(
            0, ((image * (height + 2 * pad) + top)[:, None] + down).flatten()
        )
        columns = left[:, None] + torch.where(flipped[:, None] > 0, across.flip(0), across)
        cropped = lines.unflatten(0, (self.size, height)).gather(
            2, columns[:, None, :, None].expand(-1, height, -1, padded.shape[3])
        )
        pixels = cropped.permute(0, 3, 1, 2)
        return (pixels / 255 if pixels.dtype == torch.uint8 else pixels), self.labels[rows]
