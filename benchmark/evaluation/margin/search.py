"""Descents on the margin. torchattacks' PGD takes every step; a stand-in model steers it."""

import math
import weakref
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from benchmark.classifiers.gradients import input_gradient_and_margins, margins_of
from benchmark.classifiers.soft_gradients import SoftGradients
from benchmark.evaluation.attack_state import AttackState
from benchmark.speed.attack_threads import OnStep, in_attack_threads
from benchmark.speed.live_rows import KnownGradient, step_to

MOMENTUM = 0.5
FEWEST_FOR_THREADS = 64  # fewer rows spend their time in Python, where threads take turns


@dataclass(frozen=True)
class Descent:
    steps: int
    first_step: float = 1.0  # in units of eps; steps then shrink along a cosine
    softness: float = 0.0  # of the first step's backward pass; it shrinks with the steps
    precise: bool = False  # in float32


class MarginSearch:
    """What is known of each image: its lowest margin over each class, and its best point."""

    def __init__(self, state: AttackState, seed: int) -> None:
        self.state, self.ball = state, state.ball
        self.searcher = state.prepared.searcher
        self.lowest = state.pixels.new_full((len(state.labels), state.prepared.classes), math.inf)
        self.best = state.pixels.clone()
        self.gradients = torch.zeros_like(state.labels)
        self._generator = torch.Generator(state.pixels.device).manual_seed(seed)

    def nearest_pairs(self, rivals: int) -> Tensor:
        """[pair, image or rival]: standing images with their nearest rivals, nearest pair first."""
        standing = self.state.standing()
        left, classes = self.lowest[standing].topk(min(rivals, self.lowest.shape[1]), largest=False)
        pairs = torch.stack([standing[:, None].expand_as(classes), classes], 2)[left.isfinite()]
        return pairs[self.left(pairs).argsort(stable=True)]

    def left(self, pairs: Tensor) -> Tensor:
        return self.lowest[pairs[:, 0], pairs[:, 1]]

    def redrawn(self, rows: Tensor, share: float, patches: int | None) -> Tensor:
        """The best points, with this share of their square patches drawn anew."""
        clean = self.state.pixels[rows]
        images, channels, *size = clean.shape
        grid = [min(side, patches or side) for side in size]
        draws = clean.new_empty(images, channels + 1, *grid).uniform_(generator=self._generator)
        draws = nn.functional.interpolate(draws, size)
        anew = clean + self.ball.edge(draws[:, 1:] - 0.5, self.state.eps_of(rows))
        return anew.clamp_(0, 1).where(draws[:, :1] < share, self.best[rows])

    def descend(
        self, descent: Descent, rows: Tensor, rivals: Tensor, starts: Tensor | None = None
    ) -> Tensor:
        """Each of `rows` against its rival. Returns the margins at the starts, by default clean."""
        first = self.lowest[rows]
        threads = self.searcher.attack_threads if len(rows) >= FEWEST_FOR_THREADS else 1

        def descend_pool(pool: Tensor, on_step: OnStep) -> None:
            steering = _Steering(self, descent, rows[pool], rivals[pool], on_step)
            first[pool] = steering.run(None if starts is None else starts[pool])

        # All of an image's rows are in one pool, so no two threads write to the same place.
        images, image_of = rows.unique(return_inverse=True)
        count = self.state.prepared.pools_for(len(rows), threads)
        pool_of = image_of * count // max(1, len(images))
        pools = [(pool_of == each).nonzero()[:, 0] for each in pool_of.unique()]
        list(in_attack_threads(descend_pool, pools, threads))
        return first

    def note(self, rows: Tensor, points: Tensor, margins: Tensor) -> None:
        """`rows` may hold an image more than once."""
        margins = margins.nan_to_num(math.inf, math.inf)
        nearest, before = margins.amin(1), self.lowest[rows].amin(1)
        self.lowest.scatter_reduce_(0, rows[:, None].expand_as(margins), margins, "amin")
        better = (nearest < before) & (nearest == self.lowest[rows].amin(1))
        self.best[rows[better]] = points[better]
        suspects = (nearest <= 0) & ~self.state.fooled[rows]
        self.state.judge(rows[suspects], points[suspects])


class _Steering(nn.Module):
    """Hands PGD the direction that the search wants, as the gradient of made-up logits."""

    def __init__(
        self, search: MarginSearch, descent: Descent, rows: Tensor, rivals: Tensor, on_step: OnStep
    ) -> None:
        super().__init__()
        self.search, self.descent, self.rows, self.rivals = search, descent, rows, rivals
        self.anchor, self.training = search.searcher.original.anchor, False
        self.on_step, self.step, self.eps = on_step, 0, search.state.eps_of(rows)

    def run(self, starts: Tensor | None) -> Tensor:
        state, self.starts, self.from_clean = self.search.state, starts, starts is None
        clean, steps = state.pixels[self.rows], self.descent.steps + (starts is not None)
        self.direction, self.first = torch.zeros_like(clean), self.search.lowest[self.rows]
        # torchattacks puts its model in a reference cycle, which would keep the whole pool alive.
        self.attack = self.search.ball.attack(cast(nn.Module, weakref.proxy(self)), self.eps, steps)
        self.look(self.attack(clean, torch.zeros_like(self.rows)), gradient=False)
        return self.first

    def forward(self, iterates: Tensor) -> Tensor:
        self.on_step()
        if self.starts is not None:
            starts, self.starts = self.starts, None
            return step_to(starts, self.attack, iterates, self.search.ball)
        self.look(iterates.detach(), gradient=True)
        self.attack.alpha = self.size * self.descent.first_step * self.eps
        self.step += 1
        return KnownGradient.apply(iterates, self.direction, 2)

    @property
    def size(self) -> float:
        return (1 + math.cos(math.pi * self.step / self.descent.steps)) / 2

    def look(self, iterates: Tensor, *, gradient: bool) -> None:
        """Note the margins of the rows that still stand, and turn their directions."""
        search, searcher = self.search, self.search.searcher
        copy = searcher.precise if self.descent.precise else searcher.quick
        live = (~search.state.fooled[self.rows]).nonzero()[:, 0]
        softness = self.descent.softness * self.size

        def soft_gradient(*batch: Tensor) -> tuple[Tensor, Tensor]:
            with SoftGradients(softness):
                return input_gradient_and_margins(copy.model, *batch)

        kept = search.state.clean_gradients
        if self.step or not self.from_clean or softness or self.descent.precise:
            kept = None

        def look_at(part: slice) -> None:
            pairs, batch = live[part], searcher.batching.rounded_up(live[part])
            points, labels = iterates.index_select(0, batch), search.state.labels[self.rows[batch]]
            if not gradient:
                with torch.no_grad():
                    margins = margins_of(copy.model(points), labels)
                search.note(self.rows[pairs], points[: len(pairs)], margins[: len(pairs)])
                return
            work = soft_gradient if softness else copy.gradient_and_margins
            slopes, margins = (
                each[: len(pairs)] for each in work(points, labels, self.rivals[batch])
            )
            search.gradients.index_add_(0, self.rows[pairs], torch.ones_like(pairs))
            if kept:
                kept.keep(self.rows[pairs], self.rivals[pairs], slopes, margins)
            self._turn(pairs, points[: len(pairs)], slopes, margins)

        if kept and (known := kept.has(self.rows[live], self.rivals[live])).any():
            pairs, live = live[known], live[~known]
            self._turn(pairs, iterates[pairs], *kept.get(self.rows[pairs], self.rivals[pairs]))
        searcher.batching.map(len(live), look_at)

    def _turn(self, pairs: Tensor, points: Tensor, slopes: Tensor, margins: Tensor) -> None:
        turn = self.search.ball.direction(slopes.nan_to_num_(0, 1, -1), points)
        turn.add_(self.direction.index_select(0, pairs), alpha=MOMENTUM)
        self.direction.index_copy_(0, pairs, turn)
        if not self.step:
            self.first[pairs] = margins
        self.search.note(self.rows[pairs], points, margins)
