"""`pgd-margin` on a randomised model. Its margins are noisy, so every image gets every step."""

import math

import torch
from torch import Tensor

from benchmark.classifiers.gradients import EVERY_RIVAL
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.search import Descent, MarginSearch

ALL_RIVALS, ONE_RIVAL, RIVALS = Descent(20), Descent(10), 3
FINISH = Descent(20, first_step=0.5)


class _ToTheEnd(MarginSearch):
    """Its best point is where the descent with the lowest margin ended. A lucky draw is no gain."""

    def __init__(self, state: AttackState, seed: int) -> None:
        super().__init__(state, seed)
        self.points, self.margins = self.best.clone(), self.lowest.clone()

    def note(self, rows: Tensor, points: Tensor, margins: Tensor) -> None:
        self.points[rows], self.margins[rows] = points, margins.nan_to_num(math.inf, math.inf)

    def run(self, descent: Descent, rivals: Tensor, starts: Tensor | None = None) -> None:
        rows = self.state.standing()
        self.descend(descent, rows, rivals, starts)
        self.state.judge(rows, self.points.clone())
        better = self.margins.amin(1) < self.lowest.amin(1)
        self.best[better], self.lowest[better] = self.points[better], self.margins[better]


def attack_mean_margins(state: AttackState, seed: int) -> None:
    search, every = _ToTheEnd(state, seed), torch.full_like(state.labels, EVERY_RIVAL)
    search.run(ALL_RIVALS, every)
    count = min(RIVALS, state.prepared.classes - 1)
    for rivals in search.lowest.topk(count, largest=False).indices.T:
        search.run(ONE_RIVAL, rivals, search.redrawn(state.standing(), 1, None))
    # The mean margin can be far below zero while many draws are still right.
    search.searcher = state.prepared.averaging_searcher(probabilities=True)
    search.run(FINISH, every, search.best.clone())
