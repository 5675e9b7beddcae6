"""Each image's smallest breaking level, for far less than `pgd-margin` at every level.

Falling is cheap and standing is dear. So short scouts find a level that breaks an image, and a
stronger attack then works downwards from there, until it meets the one level at which it stands.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmark.classifiers.gradients import EVERY_RIVAL
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.descending import Descending
from benchmark.evaluation.margin.schedule import SCOUT
from benchmark.evaluation.margin.search import MarginSearch
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.levels import Scale
from benchmark.workspace.hashing import seed_from

SCOUT_ROUNDS = 4
CURVATURE = 1.2  # a straight line puts the boundary too near, by about this factor


class CurveSearch:
    def __init__(
        self,
        prepared: PreparedModel,
        pixels: Tensor,
        labels: Tensor,
        levels: Sequence[float],
        scale: Scale,
    ) -> None:
        """The model must be right on all these images."""
        self.prepared, self.pixels, self.labels, self.scale = prepared, pixels, labels, scale
        self.levels = pixels.new_tensor(levels)
        # The lowest level known to break each image, or one past the last, and its example.
        self.broken = torch.full_like(labels, len(levels))
        self.examples = pixels.clone()

    def run(self, seed: int) -> None:
        self._scout()
        rounds = [(self.broken.nonzero()[:, 0], False)]
        for at, (rows, on_a_cliff) in enumerate(rounds):  # which grows
            if not len(rows):
                continue
            images, broken = (self.pixels[rows], self.labels[rows]), self.broken[rows]
            attack = Descending(
                self.prepared, images, self.levels, broken, self.scale, seed_from(seed, at)
            )
            late, cliff = attack.run(on_a_cliff=on_a_cliff)
            lower = attack.broken < broken
            self.examples[rows[lower]] = attack.state.examples[lower]
            self.broken[rows] = attack.broken
            rounds += [(rows[late & ~cliff], False), (rows[cliff], True)]

    def _scout(self) -> None:
        rows, top = torch.arange(len(self.labels), device=self.labels.device), len(self.levels) - 1
        distance, stood = self._linear_distance(), torch.full_like(rows, -1)
        for _ in range(SCOUT_ROUNDS):
            guess = torch.searchsorted(self.levels, CURVATURE * distance.nan_to_num(torch.inf))
            guess = guess.clamp_max(top).maximum(stood[rows] + 1)
            # The level just below the breaking one is left to the stronger attack.
            worthwhile = guess < self.broken[rows] - 1
            rows, guess = rows[worthwhile], guess[worthwhile]
            if not len(rows):
                return
            search = MarginSearch(state := self._state(rows, guess), 0)
            clean = search.descend(SCOUT, state.standing(), torch.full_like(rows, EVERY_RIVAL))
            self._record(rows, guess, state)
            stood[rows] = stood[rows].where(state.fooled, guess)
            # Where the secant through each rival's margins meets zero.
            shares = (clean / (clean - search.lowest).clamp_min(0)).nan_to_num(torch.inf)
            distance = self.levels[guess] * shares.amin(1)

    def _linear_distance(self) -> Tensor:
        searcher, everyone = self.prepared.searcher, self.broken.nonzero()[:, 0]
        ball = self._state(everyone, self.broken - 1).ball

        def distance(part: slice) -> Tensor:
            batch = searcher.batching.rounded_up(everyone[part])
            slopes, margins = searcher.quick.gradient_and_margins(
                self.pixels[batch], self.labels[batch], torch.full_like(batch, EVERY_RIVAL)
            )
            return (margins.amin(1) / ball.steepness(slopes))[: part.stop - part.start]

        return torch.cat(searcher.batching.map(len(everyone), distance))

    def _state(self, rows: Tensor, levels: Tensor) -> AttackState:
        images = self.pixels[rows], self.labels[rows]
        return AttackState(self.prepared, *images, self.levels[levels], self.scale)

    def _record(self, rows: Tensor, levels: Tensor, state: AttackState) -> None:
        fallen = rows[state.fooled]
        self.broken[fallen] = levels[state.fooled]
        self.examples[fallen] = state.examples[state.fooled]
