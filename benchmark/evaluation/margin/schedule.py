"""`pgd-margin`: few steps on every image, and more where the margin left is small."""

import torch
from torch import Tensor

from benchmark.classifiers.gradients import EVERY_RIVAL
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.restarts import ROUNDING, Restarts
from benchmark.evaluation.margin.search import Descent, MarginSearch

SCOUT = Descent(3)
RIVALS = 9
# One step on each rival in reach: a class that is far from a clean image can be the easiest to get
# to. In reach is this many times the margin that the block's hardest-hit images have lost.
PROBE, REACH = Descent(1), 1.5
# Each goes to a rival where the margin left is under this share of the margin already lost.
FOLLOW_UPS = ((Descent(5), 0.5), (Descent(20, first_step=2), 0.15))
POLISH = Descent(12, first_step=0.25, precise=True)


def attack_margins(state: AttackState, seed: int) -> MarginSearch:
    search = MarginSearch(state, seed)
    everyone = state.standing()
    clean = search.descend(SCOUT, everyone, torch.full_like(everyone, EVERY_RIVAL))
    _rival_by_rival(search, clean)
    Restarts(search).while_they_pay(clean)
    pairs = search.nearest_pairs(1)
    rows, rivals = pairs[search.left(pairs) < ROUNDING].T
    search.descend(POLISH, rows, rivals, search.best[rows])
    return search


def _rival_by_rival(search: MarginSearch, clean: Tensor) -> None:
    rivals = search.lowest.topk(min(RIVALS, clean.shape[1]), largest=False).indices
    clean, probed = clean.gather(1, rivals), torch.zeros_like(rivals, dtype=torch.bool)

    def descend_where(chosen: Tensor, descent: Descent) -> bool:
        rows, places = (chosen & ~search.state.fooled[:, None]).nonzero().T
        search.descend(descent, rows, rivals[rows, places])
        return bool(len(rows))

    def lost() -> Tensor:
        return (clean - search.lowest.gather(1, rivals)).nan_to_num(0, 0)

    while descend_where(
        in_reach := (clean < REACH * lost().amax(1).quantile(0.99)) & ~probed, PROBE
    ):
        probed |= in_reach
    for descent, share in FOLLOW_UPS:
        descend_where(clean - lost() < share * lost(), descent)
