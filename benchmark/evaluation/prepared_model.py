"""A model ready to be measured: the float32 original that judges, and the copies that search."""

import math
import threading

import torch
from torch import Tensor

from benchmark.classifiers.classifier import Classifier, require_finite
from benchmark.classifiers.logits import rescale_logits
from benchmark.hardware.device import Device
from benchmark.messages.errors import BenchError
from benchmark.speed.batches import Batching
from benchmark.speed.searcher import Searcher

PROBE_IMAGES = 32


class PreparedModel:
    def __init__(
        self, model: Classifier, device: Device, pixels: Tensor, labels: Tensor, *, fast: bool
    ) -> None:
        """The sample is the same for every unit, so that every unit is searched in the same way."""
        self.device, self.fast = device, fast
        self.original = model.to(device.torch_device)
        self.batching = Batching(self.original, pixels[:2], device)
        self._one_caller = threading.Lock()  # the user's code may keep state between its lines
        self._values_per_image = pixels[0].numel()
        probe = (pixels[:PROBE_IMAGES], labels[:PROBE_IMAGES])
        self.classes = self.scores(probe[0]).shape[1]
        self.require_classes(labels)
        self.logits = rescale_logits(self.original, probe[0][: self.batching.size])
        self.searcher = Searcher(self.logits, device, self.batching, probe, fast=fast)

    def require_classes(self, labels: Tensor) -> None:
        if self.classes <= max(1, int(labels.max())):
            raise BenchError(
                f"The model gives {self.classes} scores an image, too few for the label "
                f"{max(1, int(labels.max()))}. It needs one score per class."
            )

    def pools_for(self, rows: int, threads: int) -> int:
        """Into how many pools to cut so many rows, so that each fits and every thread has one."""
        most = max(self.batching.size, self.device.pool_values // self._values_per_image)
        return min(rows, threads * math.ceil(rows / most / threads))

    def scores(self, pixels: Tensor) -> Tensor:
        def score(rows: slice) -> Tensor:
            return self.original(self.batching.rounded_up(pixels[rows]))[: rows.stop - rows.start]

        with torch.no_grad(), self._one_caller:
            return require_finite(torch.cat(self.batching.map(len(pixels), score)))

    def correct(self, pixels: Tensor, labels: Tensor) -> Tensor:
        return self.scores(pixels).argmax(1) == labels
