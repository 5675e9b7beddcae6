"""A model ready to be measured: the float32 original that judges, and the copies that search."""

import copy
import math
import threading

import torch
from torch import Tensor, nn

from benchmark.classifiers.averaging import Averaged, draws_needed, varies
from benchmark.classifiers.classifier import Classifier, require_finite
from benchmark.classifiers.logits import RescaledLogits, rescale_logits
from benchmark.evaluation.isolation import Frozen, all_seeded
from benchmark.evaluation.results import FRESH_DRAWS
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
        self.original: nn.Module = model.to(device.torch_device)
        self.batching = Batching(self.original, pixels[:2], device)
        self._one_caller = threading.Lock()  # the user's code may keep state between its lines
        self._values_per_image = pixels[0].numel()
        self._probe = probe = (pixels[:PROBE_IMAGES], labels[:PROBE_IMAGES])
        self.classes = self.scores(probe[0]).shape[1]
        self.require_classes(labels)
        few, their_labels = (part[: self.batching.size] for part in probe)
        frozen = rescale_logits(Frozen(self.original, device), few)
        self.logits = frozen.around(self.original)
        self.searcher = Searcher(self.logits, device, self.batching, probe, fast=fast)
        # Of a randomised model: the draws that a search averages, and how well two averages agree.
        self.draws, self.agreement = 0, 1.0
        if varies(self.logits, few) and not varies(frozen, few):
            self.draws, self.agreement = draws_needed(self.logits, few, their_labels)
            self.searcher = self.averaging_searcher(probabilities=False)

    def averaging_searcher(self, *, probabilities: bool) -> Searcher:
        mean = RescaledLogits(Averaged(self.logits, self.draws, probabilities=probabilities))
        mean.to(self.device.torch_device)
        batching = Batching(mean, self._probe[0][:2], self.device)  # it holds every draw's graph
        return Searcher(mean, self.device, batching, self._probe, fast=False)

    def frozen(self, seed: int = 0) -> PreparedModel:
        """A randomised model as an ordinary one, which makes the same draws at every call."""
        other = copy.copy(self)
        other.original, other.draws = Frozen(self.original, self.device, seed), 0
        other.logits = self.logits.around(other.original)
        other.searcher = Searcher(other.logits, self.device, self.batching, self._probe, fast=False)
        return other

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

    def accuracy(self, pixels: Tensor, labels: Tensor, seed: int) -> Tensor:
        """`correct`; or, of a randomised model, the share of the draws from this seed that are.

        `labels` may be [set of labels, image].
        """
        if not self.draws:
            return self.correct(pixels, labels)
        with all_seeded(seed, self.device):
            draws = [self.correct(pixels, labels) for _ in range(FRESH_DRAWS)]
        return torch.stack(draws).float().mean(0)
