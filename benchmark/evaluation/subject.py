"""A model ready to be measured: the float32 original that judges, and the copies that search."""

import threading
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.fx import GraphModule

from benchmark.errors import BenchError
from benchmark.evaluation.calibration import Calibrated, calibrate
from benchmark.evaluation.fast_copy import FastCopy, fast_copy
from benchmark.evaluation.gradients import ascent
from benchmark.evaluation.lanes import lane_count
from benchmark.hardware import batch_rows, has_bfloat16, seeded
from benchmark.nets.classifier import Classifier, require_finite
from benchmark.replay import Replayed, Work, waits_for_gpu

PROBE_IMAGES = 32
# How many batch sizes are used. Each has its kernels chosen anew, and on a GPU its graph recorded.
BATCH_SIZES = {"cpu": 32, "cuda": 8}


class Subject:
    def __init__(self, model: Classifier, pixels: Tensor, labels: Tensor, *, fast: bool) -> None:
        """The sample is the same for every unit, so that every unit is searched in the same way."""
        self.device = pixels.device
        self.original = model.to(self.device)
        self.batch = batch_rows(self.original, pixels[:2])
        self.fast = fast
        self._one_caller = threading.Lock()  # the user's code may keep state between its lines
        self._probe = (pixels[:PROBE_IMAGES], labels[:PROBE_IMAGES])
        scores = self.scores(self._probe[0])
        self.classes = scores.shape[1]
        self.require_classes(labels)
        self.calibrated = calibrate(self.original, scores)

    @cached_property
    def searcher(self) -> Calibrated:
        """The quickest model with the original's gradients."""
        return self._copy([torch.bfloat16] * has_bfloat16(self.device) + [torch.float32])

    @cached_property
    def ascent(self) -> Work:
        return self._ascent_on(self.searcher)

    @cached_property
    def precise_ascent(self) -> Work:
        return self._ascent_on(self.precise_searcher)

    def _ascent_on(self, model: Calibrated) -> Work:
        work = partial(ascent, model)
        replayable = self.device.type == "cuda" and self._is_traced(model)
        if replayable and not waits_for_gpu(work, *(part[: self.batch] for part in self._probe)):
            return Replayed(work, self.device)
        return work

    def _is_traced(self, model: Calibrated) -> bool:
        """Then none of the user's Python is left, for a replay to skip or for threads to upset."""
        return isinstance(model.model, FastCopy) and isinstance(model.model.network, GraphModule)

    @property
    def lanes(self) -> int:
        """How many pools to attack at once. Asking makes the copies, which lanes must not do."""
        lanes = lane_count(self.device)
        copies = (self.searcher, self.precise_searcher) if lanes > 1 else ()
        return lanes if all(map(self._is_traced, copies)) else 1

    @cached_property
    def precise_searcher(self) -> Calibrated:
        """For attacks that decide for themselves when an image is fooled."""
        return self._copy([torch.float32])

    @property
    def searches_coarsely(self) -> bool:
        return getattr(self.searcher.model, "dtype", None) == torch.bfloat16

    def _copy(self, dtypes: list[torch.dtype]) -> Calibrated:
        if not self.fast:
            return self.calibrated
        pixels, labels = (part[: self.batch] for part in self._probe)
        with seeded(0, self.device):  # made on first use, so it must not move the attack's draws
            return fast_copy(self.calibrated, dtypes, pixels, labels)

    def require_classes(self, labels: Tensor) -> None:
        if self.classes <= max(1, int(labels.max())):
            raise BenchError(
                f"The model gives {self.classes} scores an image, too few for the label "
                f"{max(1, int(labels.max()))}. It needs one score per class."
            )

    def scores(self, pixels: Tensor) -> Tensor:
        def score(rows: slice) -> Tensor:
            return self.original(self.rounded_up(pixels[rows]))[: rows.stop - rows.start]

        with torch.no_grad(), self._one_caller:
            return require_finite(torch.cat(self.in_batches(len(pixels), score)))

    def correct(self, pixels: Tensor, labels: Tensor) -> Tensor:
        return self.scores(pixels).argmax(1) == labels

    def rounded_up(self, rows: Tensor) -> Tensor:
        """Repeat the last row up to one of a few sizes: kernels are compiled anew for each size."""
        missing = -len(rows) % max(1, self.batch // BATCH_SIZES[self.device.type])
        return torch.cat([rows, rows[-1:].expand(missing, *rows.shape[1:])]) if missing else rows

    def in_batches[T](self, count: int, work: Callable[[slice], T]) -> list[T]:
        """Do `work` on batches of even size. Running out of memory halves the batch for good."""
        results, start = [], 0
        while start < count:
            batches_left = -(-(count - start) // self.batch)
            size = -(-(count - start) // batches_left)
            try:
                results.append(work(slice(start, start + size)))
                start += size
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
                if size == 1:
                    raise BenchError("Out of memory on a single image. Free some memory.") from None
                self.batch = size // 2
        return results


def _is_out_of_memory(error: Exception) -> bool:
    on_cpu = "can't allocate memory" in str(error) or "not enough memory" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)
