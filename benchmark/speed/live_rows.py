"""What torchattacks' PGD is handed in place of the model.

PGD sees one large batch. Behind it, only the rows not yet fooled are computed, in full batches, on
the fast copy. A fooled row gets a zero gradient, which leaves it where it is.
"""

from typing import Any, Protocol

import torch
from torch import Tensor, nn

from benchmark.speed.attack_threads import OnStep
from benchmark.speed.searcher import SearchCopy, Searcher

# Rounding in bfloat16 costs about 0.08 point of accuracy. Most of it comes back if the rows that
# end close to the boundary take their last steps in float32.
PRECISE_STEPS = 3
CLOSE_MARGIN = 0.5


class KnownGradient(torch.autograd.Function):
    """Hands over a gradient that was worked out batch by batch, so that no graph outlives one."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, gradient: Tensor, classes: int) -> Tensor:
        ctx.gradient = gradient
        return pixels.new_zeros(len(pixels), classes)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient, None, None


class Judge(Protocol):
    fooled: Tensor

    def judge(self, rows: Tensor, candidates: Tensor) -> None: ...

    def standing(self) -> Tensor: ...


class LiveRows(nn.Module):
    def __init__(
        self,
        searcher: Searcher,
        classes: int,
        labels: Tensor,
        steps: int,
        state: Judge | None,
        on_step: OnStep,
    ) -> None:
        """With no `state`, every row is attacked to the end, as transfer needs."""
        super().__init__()
        self.searcher, self.classes, self.labels, self.state = searcher, classes, labels, state
        self.anchor = searcher.original.anchor
        self.live = torch.arange(len(labels), device=labels.device)
        self.gradient = torch.empty(0)
        self.steps_left, self.on_step = steps, on_step
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        self.on_step()
        iterates = pixels.detach()
        if not len(self.gradient):
            self.gradient = torch.zeros_like(iterates)
        self.steps_left -= 1
        if len(rows := self.live):
            margins = self._search(self.searcher.quick, rows, iterates)
            if self.state and self.steps_left % self.searcher.device.steps_between_verdicts == 0:
                suspects = rows[margins <= 0]
                self.state.judge(suspects, iterates.index_select(0, suspects))
                self.gradient.index_fill_(0, suspects[self.state.fooled[suspects]], 0)
                self.live = self.state.standing()
            if self.state and self.steps_left < PRECISE_STEPS and self.searcher.is_coarse:
                close = rows[(margins < CLOSE_MARGIN) & ~self.state.fooled[rows]]
                if len(close):
                    self._search(self.searcher.precise, close, iterates)
        return KnownGradient.apply(pixels, self.gradient, self.classes)

    def _search(self, copy: SearchCopy, rows: Tensor, iterates: Tensor) -> Tensor:
        """Fill in the gradient of these rows, and return their margins."""

        def search(part: slice) -> Tensor:
            batch = self.searcher.batching.rounded_up(rows[part])
            slopes, margins = copy.gradient_and_margin(
                iterates.index_select(0, batch), self.labels[batch]
            )
            self.gradient.index_copy_(0, batch, slopes.nan_to_num_(0, 1, -1))
            return margins[: part.stop - part.start]

        return torch.cat(self.searcher.batching.map(len(rows), search))
