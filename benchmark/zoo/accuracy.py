"""Clean accuracy, as recorded on a card."""

import torch
from torch import nn

from benchmark.datasets.images import Images
from benchmark.hardware import batch_rows, exact_float32, keep_freed_memory
from benchmark.nets.classifier import require_finite


def clean_accuracy(model: nn.Module, images: Images, count: int, device: torch.device) -> float:
    keep_freed_memory()
    right = 0
    with exact_float32(), torch.no_grad():
        rows = batch_rows(model.to(device), torch.from_numpy(images.pixels(0, 2)).to(device))
        for start in range(0, count, rows):
            stop = min(count, start + rows)
            scores = require_finite(model(torch.from_numpy(images.pixels(start, stop)).to(device)))
            right += int((scores.argmax(1).cpu().numpy() == images.labels[start:stop]).sum())
    return right / count
