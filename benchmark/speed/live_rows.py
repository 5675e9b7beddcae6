"""What torchattacks' PGD is handed in place of the model.

PGD sees one large batch. Behind it, only the rows that are still undecided are computed, in full
batches, on the fast copy. A row is decided once it is fooled, or once there is no hope of that.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from benchmark.classifiers.balls import PIXELS, Ball
from benchmark.classifiers.gradients import EVERY_RIVAL
from benchmark.speed.attack_threads import OnStep
from benchmark.speed.patience import Patience
from benchmark.speed.searcher import SearchCopy, Searcher

# Rounding in bfloat16 costs about 0.08 point of accuracy. Most of it comes back if the rows that
# end close to the boundary take their last steps in float32.
PRECISE_STEPS = 3
CLOSE_MARGIN = 0.5
# A row that is clearly on its way down is tried at the point where its steps would end if they kept
# their direction: so many times in an attack, if the forecast is this many times its margin.
LEAPS, LEAP_FACTOR = 8, 1.25


class KnownGradient(torch.autograd.Function):
    """Hands over a gradient that was worked out batch by batch, so that no graph outlives one."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, gradient: Tensor, classes: int) -> Tensor:
        ctx.gradient = gradient
        return pixels.new_zeros(len(pixels), classes)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient, None, None


def step_to(points: Tensor, attack: Any, iterates: Tensor, ball: Ball) -> Tensor:
    """PGD begins at the clean image. Returned by its model, this makes its step end at `points`."""
    change = points - iterates.detach()
    attack.alpha = ball.step_length(change)
    return KnownGradient.apply(iterates, change, 2)


class Judge(Protocol):
    pixels: Tensor
    labels: Tensor
    targets: Tensor | None
    fooled: Tensor
    eps: float
    ball: Ball

    def judge(self, rows: Tensor, candidates: Tensor) -> None: ...


class _Thinned(Exception):
    """So few rows are live that PGD's own arithmetic is better spent on them alone."""


class LiveRows(nn.Module):
    def __init__(
        self,
        searcher: Searcher,
        state: Judge,
        on_step: OnStep,
        patience: Patience | None = None,
        *,
        blind: bool = False,
    ) -> None:
        """If `blind`, every row is attacked to the end with no verdict, as transfer needs."""
        super().__init__()
        self.searcher, self.state, self.on_step = searcher, state, on_step
        self.patience, self.blind = patience, blind
        self.anchor, self.training = searcher.original.anchor, False
        self.rows = torch.arange(len(state.labels), device=state.labels.device)  # that PGD holds
        self.live = self.rows.clone()  # positions among those
        self.gradient = torch.zeros_like(state.pixels)
        self.resume_at: Tensor | None = None

    def run(self, attack: Any) -> None:
        """`attack` has this object as its model. FGSM has no `steps` and no `alpha`."""
        state, self.attack = self.state, attack
        self.steps = self.steps_left = getattr(attack, "steps", 1)
        self.alpha = getattr(attack, "alpha", state.eps)
        while len(self.rows):
            try:
                last = attack(state.pixels[self.rows], torch.zeros_like(self.rows)).detach()
            except _Thinned:
                attack.steps, attack.random_start = self.steps_left + 1, False
            else:
                state.judge(self.rows[self.live], last[self.live])
                return

    def forward(self, pixels: Tensor) -> Tensor:
        self.on_step()
        if self.resume_at is not None:
            points, self.resume_at = self.resume_at, None
            return step_to(points, self.attack, pixels, self.state.ball)
        iterates, self.attack.alpha = pixels.detach(), self.alpha
        if self.steps_left > 2 and 2 * len(self.live) <= len(self.rows):
            self.rows, self.resume_at = self.rows[self.live], iterates[self.live]
            self.live = torch.arange(len(self.rows), device=self.rows.device)
            self.gradient = self.gradient[: len(self.rows)]
            raise _Thinned
        self.steps_left -= 1
        if len(live := self.live):
            margins = self._search(self.searcher.quick, live, iterates)
            if not self.blind and self.steps_left < PRECISE_STEPS and self.searcher.is_coarse:
                self._search(self.searcher.precise, live[margins < CLOSE_MARGIN], iterates)
            between = self.searcher.device.steps_between_verdicts
            if not self.blind and self.steps_left % between == 0:
                self._decide(iterates.index_select(0, live), margins, between)
        return KnownGradient.apply(pixels, self.gradient, 2)

    def _search(self, copy: SearchCopy, live: Tensor, iterates: Tensor) -> Tensor:
        """Fill in the gradient of these rows, and return their margins."""

        def search(part: slice) -> Tensor:
            batch = self.searcher.batching.rounded_up(live[part])
            targets = self.state.targets
            slopes, margins = copy.gradient_and_margins(
                iterates.index_select(0, batch),
                (self.state.labels if targets is None else targets)[self.rows[batch]],
                torch.full_like(batch, EVERY_RIVAL),
            )
            nearest = margins[: part.stop - part.start].amin(1)
            if targets is not None:  # raise the target's lead, until it has one
                slopes, nearest = -slopes, -nearest
            self.gradient.index_copy_(0, batch, slopes.nan_to_num_(0, 1, -1))
            return nearest

        return torch.cat(self.searcher.batching.map(len(live), search) or [iterates.new_empty(0)])

    def _decide(self, points: Tensor, margins: Tensor, steps_since: int) -> None:
        state, rows, suspects = self.state, self.rows[self.live], margins <= 0
        state.judge(rows[suspects], points[suspects])
        gradient, clean = self.gradient.index_select(0, self.live), state.pixels[rows]
        change, travel = points - clean, self.alpha * (self.steps_left + 1)
        steepness = state.ball.steepness(gradient)
        to_the_edge = state.eps * steepness - (gradient * change).sum(PIXELS)
        forecast = to_the_edge.minimum(travel * steepness)

        in_pilot = self.patience and self.patience.factor is None
        taken = self.steps - self.steps_left - 1
        if not in_pilot and taken % math.ceil(self.steps / LEAPS) < steps_since:
            # One that the next two steps will fell gains nothing from a leap.
            far = (margins > 2 * self.alpha * steepness) & (forecast > LEAP_FACTOR * margins)
            leap = change[far] + state.ball.edge(gradient[far], travel)
            state.judge(rows[far], (clean[far] + state.ball.project(leap, state.eps)).clamp_(0, 1))
        decided = state.fooled[rows]
        if self.patience:
            decided |= self.patience.is_hopeless(rows, margins, forecast)
        self.live = self.live[~decided]
