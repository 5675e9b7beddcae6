"""A lean `pgd-margin` in which each image has its own level, and drops one whenever it falls.

An image keeps what has been learnt of its rivals as it drops, so each level costs a few steps.
"""

import torch
from torch import Tensor

from benchmark.classifiers.gradients import EVERY_RIVAL
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.restarts import ROUNDING, Restarts
from benchmark.evaluation.margin.schedule import POLISH, PROBE, RIVALS, SCOUT
from benchmark.evaluation.margin.search import Descent, MarginSearch
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.levels import Scale

# As in the schedule, but tighter: here every image is within a level of falling.
REACH = 1.2
FOLLOW_UPS = ((Descent(5), 0.4), (Descent(20, first_step=2), 0.1))
# A level is a cliff if restarts fooled this many there for each that stands, and so many in all.
CLIFF, FEWEST_ON_A_CLIFF = 1, 3
DROP = Descent(4, first_step=1.5)  # long steps, or it stays in the hollow of the level above


class Descending:
    def __init__(
        self,
        prepared: PreparedModel,
        images: tuple[Tensor, Tensor],
        levels: Tensor,
        broken: Tensor,
        scale: Scale,
        seed: int,
    ) -> None:
        """`broken` is the index of the lowest level known to break each image, which is not 0."""
        self.levels, self.broken = levels, broken.clone()
        self.eps = levels[broken - 1]  # the state sees changes to it
        self.state = AttackState(prepared, *images, self.eps, scale)
        self.search = MarginSearch(self.state, seed)

    def run(self, *, on_a_cliff: bool) -> tuple[Tensor, Tensor]:
        """Returns which images fell to restarts, and which stand where restarts fooled many."""
        search, everyone = self.search, self.state.standing()
        self.clean = search.descend(SCOUT, everyone, torch.full_like(everyone, EVERY_RIVAL))
        self._drop()
        nearest = search.lowest.topk(min(RIVALS, self.clean.shape[1]), largest=False).indices
        near = torch.zeros_like(self.clean, dtype=torch.bool).scatter_(1, nearest, True)
        pace = (self._lost().amax(1) / self.eps).quantile(0.99)
        self._descend(near & (self.clean < REACH * pace * self.eps[:, None]), PROBE)
        # For each follow-up and pair: the level at which it was last tried.
        tried = self.broken.new_zeros(len(FOLLOW_UPS), *near.shape)
        while True:
            close = torch.stack([search.lowest < share * self._lost() for _, share in FOLLOW_UPS])
            due = close & near & (tried != self.broken[:, None]) & ~self.state.fooled[:, None]
            if not due.any():
                break
            at = int(due.flatten(1).any(1).nonzero()[0])  # the cheapest first
            tried[at] = self.broken[:, None].where(due[at], tried[at])
            self._descend(due[at], FOLLOW_UPS[at][0])
        before = self.broken.clone()
        Restarts(search, self._drop).while_they_pay(self.clean, every_kind=on_a_cliff)
        self._drop()
        pairs = search.nearest_pairs(1)
        rows, rivals = pairs[search.left(pairs) < ROUNDING].T
        search.descend(POLISH, rows, rivals, search.best[rows])
        self._drop()
        levels = torch.arange(len(self.levels), device=before.device)
        fell = ((self.broken[:, None] <= levels) & (levels < before[:, None])).sum(0)
        stand = (self.broken[:, None] - 1 == levels).sum(0)
        cliff = (fell >= (CLIFF * stand).clamp_min(FEWEST_ON_A_CLIFF))[self.broken - 1]
        return (self.broken < before) & (self.broken > 0), cliff & (self.broken > 0)

    def _lost(self) -> Tensor:
        return (self.clean - self.search.lowest).nan_to_num(0, 0)

    def _descend(self, chosen: Tensor, descent: Descent) -> None:
        self.search.descend(descent, *(chosen & ~self.state.fooled[:, None]).nonzero().T)
        self._drop()

    def _drop(self) -> None:
        """Follow each fallen image down, from its example, until it stands or has no level left."""
        state, search = self.state, self.search
        while len(rows := (state.fooled & (self.broken > 0)).nonzero()[:, 0]):
            self.broken[rows] -= 1
            rows = rows[self.broken[rows] > 0]
            shrink = self.levels[self.broken[rows] - 1] / self.eps[rows]
            self.eps[rows], state.fooled[rows] = self.levels[self.broken[rows] - 1], False
            rivals = search.lowest[rows].argmin(1)
            # What a rival would gain at this level is a guess, and never enough to win.
            guess = self.clean[rows] - shrink[:, None] * self._lost()[rows].minimum(
                self.clean[rows]
            )
            search.lowest[rows] = guess.scatter(1, rivals[:, None], torch.inf)
            search.best[rows] = state.pixels[rows].lerp(
                state.examples[rows], shrink.view(-1, 1, 1, 1)
            )
            search.descend(DROP, rows, rivals, search.best[rows])
