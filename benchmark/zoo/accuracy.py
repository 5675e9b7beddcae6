"""Clean accuracy, as recorded on a card."""

import torch
from torch import nn

from benchmark.classifiers.classifier import require_finite
from benchmark.datasets.images import Images
from benchmark.hardware.determinism import exact_float32
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model
from benchmark.speed.allocator import keep_freed_memory
from benchmark.speed.batches import Batching


def clean_accuracy(model: nn.Module, images: Images, count: int, device: Device) -> float:
    def pixels(start: int, stop: int) -> torch.Tensor:
        return torch.from_numpy(images.pixels(start, stop)).to(device.torch_device)

    def correct(rows: slice) -> int:
        scores = require_finite(model(pixels(rows.start, rows.stop)))
        return int((scores.argmax(1).cpu().numpy() == images.labels[rows]).sum())

    keep_freed_memory()
    with exact_float32(device), torch.no_grad(), blaming_the_model():
        batching = Batching(model.to(device.torch_device), pixels(0, 2), device)
        return sum(batching.map(count, correct)) / count
