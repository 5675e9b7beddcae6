"""What a search runs in place of the original model: its fast copies, and their gradients."""

from collections.abc import Collection
from functools import cached_property, partial

from torch import Tensor

from benchmark.classifiers.gradients import input_gradient_and_margins
from benchmark.classifiers.logits import RescaledLogits
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import Device
from benchmark.speed.batches import Batching
from benchmark.speed.cuda_graphs import Replayed, Work, waits_for_gpu
from benchmark.speed.fast_copy import fast_copy
from benchmark.speed.passes import BFLOAT16, needs_tracing


class SearchCopy:
    def __init__(
        self,
        model: RescaledLogits,
        passes: Collection[str],
        device: Device,
        probe: tuple[Tensor, Tensor],
    ) -> None:
        self.model, self.passes = model, passes
        self.gradient_and_margins: Work = partial(input_gradient_and_margins, model)
        replayable = device.records_graphs and self.is_traced
        if replayable and not waits_for_gpu(self.gradient_and_margins, *probe, probe[1]):
            self.gradient_and_margins = Replayed(self.gradient_and_margins, device.torch_device)

    @property
    def is_traced(self) -> bool:
        """Then none of the user's Python is left, for a replay to skip or for threads to upset."""
        return needs_tracing(self.passes)


class Searcher:
    def __init__(
        self,
        original: RescaledLogits,
        device: Device,
        batching: Batching,
        probe: tuple[Tensor, Tensor],
        *,
        fast: bool,
    ) -> None:
        """A copy must agree with the original on `probe`. Without `fast`, none is made."""
        self.original, self.device, self.batching = original, device, batching
        self._probe, self._fast = probe, fast

    @cached_property
    def quick(self) -> SearchCopy:
        """The quickest model with the original's gradients."""
        return self._copy(())

    @cached_property
    def precise(self) -> SearchCopy:
        """In float32, for last steps and for attacks that decide when an image is fooled."""
        return self._copy([BFLOAT16])

    @property
    def is_coarse(self) -> bool:
        return BFLOAT16 in self.quick.passes

    @property
    def attack_threads(self) -> int:
        """How many pools to attack at once. Asking makes the copies, which threads must not do."""
        threads = self.device.attack_threads
        return threads if threads > 1 and self.quick.is_traced and self.precise.is_traced else 1

    def _copy(self, refused: Collection[str]) -> SearchCopy:
        pixels, labels = (part[: self.batching.size] for part in self._probe)
        model, passes = self.original, tuple[str, ...]()
        with seeded(0, self.device):  # made on first use, so it must not move the attack's draws
            if self._fast:
                model, passes = fast_copy(self.original, self.device, pixels, labels, refused)
            return SearchCopy(model, passes, self.device, (pixels, labels))
