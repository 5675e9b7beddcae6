"""What torchattacks' PGD is handed in place of the model.

PGD sees one large batch. Behind it, only the rows not yet fooled are computed, in full batches, on
the fast copy. A fooled row gets a zero gradient, which leaves it where it is.
"""

from typing import Any

import torch
from torch import Tensor, nn

from benchmark.evaluation.lanes import OnStep
from benchmark.evaluation.subject import Subject
from benchmark.evaluation.verdicts import Verdicts
from benchmark.replay import Work

# Finding the fooled rows makes the host wait for a GPU, so there it is done only now and then.
STEPS_BETWEEN_VERDICTS = {"cpu": 1, "cuda": 5}
# Rounding in bfloat16 costs about 0.08 point of accuracy. Most of it comes back if the rows that
# end close to the boundary take their last steps in float32.
PRECISE_STEPS = 3
CLOSE_MARGIN = 0.5


class _KnownGradient(torch.autograd.Function):
    """Hands over a gradient that was worked out batch by batch, so that no graph outlives one."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, gradient: Tensor, classes: int) -> Tensor:
        ctx.gradient = gradient
        return pixels.new_zeros(len(pixels), classes)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient, None, None


class LiveRows(nn.Module):
    def __init__(
        self,
        subject: Subject,
        labels: Tensor,
        steps: int,
        verdicts: Verdicts | None,
        on_step: OnStep,
    ) -> None:
        """With no `verdicts`, every row is attacked to the end, as transfer needs."""
        super().__init__()
        self.subject, self.labels, self.verdicts = subject, labels, verdicts
        self.anchor = subject.calibrated.anchor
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
            margins = self._search(self.subject.ascent, rows, iterates)
            if self.verdicts and self.steps_left % STEPS_BETWEEN_VERDICTS[pixels.device.type] == 0:
                suspects = rows[margins <= 0]
                self.verdicts.judge(suspects, iterates.index_select(0, suspects))
                self.gradient.index_fill_(0, suspects[self.verdicts.fooled[suspects]], 0)
                self.live = self.verdicts.standing()
            if self.verdicts and self.steps_left < PRECISE_STEPS and self.subject.searches_coarsely:
                close = rows[(margins < CLOSE_MARGIN) & ~self.verdicts.fooled[rows]]
                if len(close):
                    self._search(self.subject.precise_ascent, close, iterates)
        return _KnownGradient.apply(pixels, self.gradient, self.subject.classes)

    def _search(self, ascent: Work, rows: Tensor, iterates: Tensor) -> Tensor:
        """Fill in the gradient of these rows, and return their margins."""

        def search(part: slice) -> Tensor:
            batch = self.subject.rounded_up(rows[part])
            slopes, margins = ascent(iterates.index_select(0, batch), self.labels[batch])
            self.gradient.index_copy_(0, batch, slopes.nan_to_num_(0, 1, -1))
            return margins[: part.stop - part.start]

        return torch.cat(self.subject.in_batches(len(rows), search))
