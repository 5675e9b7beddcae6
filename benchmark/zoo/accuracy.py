"""Clean accuracy, as recorded on a card."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmark.classifiers.classifier import require_finite
from benchmark.datasets.images import Images
from benchmark.hardware.determinism import exact_float32
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model
from benchmark.speed.allocator import keep_freed_memory
from benchmark.speed.batches import Batching


def clean_scores(model: nn.Module, images: Images, count: int, device: Device) -> Tensor:
    def pixels(start: int, stop: int) -> Tensor:
        return torch.from_numpy(images.pixels(start, stop)).to(device.torch_device)

    def scores(rows: slice) -> Tensor:
        return require_finite(model(pixels(rows.start, rows.stop))).cpu()

    keep_freed_memory()
    with exact_float32(device), torch.no_grad(), blaming_the_model():
        batching = Batching(model.to(device.torch_device), pixels(0, 2), device)
        return torch.cat(batching.map(count, scores))


def clean_outcomes(
    model: nn.Module, images: Images, count: int, device: Device
) -> NDArray[np.bool_]:
    return clean_scores(model, images, count, device).argmax(1).numpy() == images.labels[:count]


def clean_accuracy(model: nn.Module, images: Images, count: int, device: Device) -> float:
    return float(clean_outcomes(model, images, count, device).mean())


def is_clearly_better(mine: NDArray[np.bool_], theirs: NDArray[np.bool_], by: float = 0) -> bool:
    """On the same images: by this share of them, and by three standard errors."""
    lead, differing = int(mine.sum()) - int(theirs.sum()), int((mine != theirs).sum())
    return lead > max(by * len(mine), 3 * differing**0.5)
