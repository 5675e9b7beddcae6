"""Restarts, which find out what ground the attack is on.

Each kind goes to the rivals whose margin left is within what that kind has just been seen to gain.
On a smooth loss that is next to none. On a rough or flat one it is most, and for many rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmark.evaluation.margin.search import Descent, MarginSearch


@dataclass(frozen=True)
class Restart:
    descent: Descent
    rivals: int  # how many of an image's nearest it may go to
    patches: int | None = None  # along each side of the start; by default each pixel is one
    redrawn: float = 1  # the share of the patches that are not the best point's


PLAIN = Restart(Descent(12, first_step=2), rivals=4)
KINDS = (
    Restart(Descent(20), rivals=1, patches=8, redrawn=0.15),
    Restart(Descent(20, softness=1), rivals=2),
    Restart(Descent(20, softness=3), rivals=2, patches=8),
    Restart(Descent(20, first_step=2, softness=1), rivals=1, patches=8, redrawn=0.3),
    PLAIN,
)
# The first round goes to the nearest pairs: as many as have under this share left of the margin
# that they have lost, and at least so many.
FIRST_SHARE, FEWEST_FIRST = 0.25, 32
# If that first round adds this share to the margin lost, every kind is tried as widely. It adds
# about 0.02 on CIFAR-10, and 0.1 to 0.9 on MNIST defences.
ROUGH = 0.06
CYCLES = 6
MOST_STEPS = 200  # for each image that stood before the restarts
FEWEST_ROWS = 16  # fewer take no less time, so a pair then gets several restarts at once

# A pair's chance is the share of the last gains that, widened, would have taken all its margin.
WIDENING, LEAST_CHANCE = 1.75, 0.05
LEAST_EXPECTED = 0.5  # pairs fooled, for a round to be run
# Rare, large gains escape a sample. So each pair within this many times the widest margin that a
# restart has overcome gets its one plain restart, whatever its chance.
SWEEP = 3
ROUNDING = 0.15  # smaller margins cannot be told apart in bfloat16


class Restarts:
    def __init__(self, search: MarginSearch, revive: Callable[[], None] | None = None) -> None:
        """A curve's `revive` puts fooled images back in play after each round, a level lower.

        All its images are near, so its first round is only a sample, and it has no sweep.
        """
        self.search, self.revive, self.fooled = search, revive, 0
        self.steps_left = MOST_STEPS * len(search.state.standing())
        self.gains: dict[Restart, Tensor] = {}  # of each kind's last round, the latest last
        self.overcome = 0.0
        self.swept = torch.zeros_like(search.lowest, dtype=torch.bool)

    def while_they_pay(self, clean: Tensor, *, every_kind: bool = False) -> None:
        """`clean` are the margins of the clean images. With `every_kind`, all get each once."""
        if not len(self.search.state.standing()):
            return
        pairs = self.search.nearest_pairs(PLAIN.rivals)
        left = self.search.left(pairs)
        near = int((left < FIRST_SHARE * (clean[*pairs.T] - left)).sum())
        pairs = pairs[: max(FEWEST_FIRST, near)]
        if self.revive:
            pairs = pairs[:: max(1, len(pairs) // FEWEST_FIRST)]
        rows = pairs[:, 0].unique()
        before = self.search.lowest[rows].amin(1)
        self._run(PLAIN, pairs)
        gained, lost = before - self.search.lowest[rows].amin(1), clean[rows].amin(1) - before
        if len(pairs) and gained.mean() > ROUGH * lost.mean():
            self.gains = dict.fromkeys(KINDS, self.gains[PLAIN])
        if every_kind:
            self.gains = dict.fromkeys(KINDS, clean.new_full((1,), torch.inf))
        fooled = 0
        for _ in range(CYCLES):
            for kind in KINDS:
                if self.revive:
                    self.revive()
                self._run(kind, self._worthwhile(kind))
            if fooled == (fooled := self.fooled):
                return

    def _worthwhile(self, kind: Restart) -> Tensor:
        pairs = self.search.nearest_pairs(kind.rivals)[: self.steps_left // kind.descent.steps]
        if not self.gains:
            return pairs[:0]
        left = self.search.left(pairs).clamp_min(ROUNDING)
        # A kind that has not run yet goes by the latest round of any kind.
        gains = self.gains.get(kind, next(reversed(self.gains.values()))).sort().values
        chance = 1 - torch.searchsorted(WIDENING * gains, left, right=True) / len(gains)
        chosen = (chance >= LEAST_CHANCE) & (chance.sum() >= LEAST_EXPECTED)
        if kind is PLAIN:
            reach = 0 if self.revive else SWEEP * self.overcome
            chosen = (chosen | (left < reach)) & ~self.swept[*pairs.T]
        return pairs[chosen]

    def _run(self, kind: Restart, pairs: Tensor) -> None:
        if not len(pairs):
            return
        search, before = self.search, self.search.left(pairs)
        rows, rivals = pairs.repeat(max(1, FEWEST_ROWS // len(pairs)), 1).T
        standing = len(search.state.standing())
        search.descend(kind.descent, rows, rivals, search.redrawn(rows, kind.redrawn, kind.patches))
        after = search.left(pairs)
        self.fooled += standing - len(search.state.standing())
        self.gains.pop(kind, None)
        self.gains[kind] = before - after
        self.overcome = max(self.overcome, float(before.where(after <= 0, 0).max()))
        self.swept[*pairs.T] |= kind is PLAIN
        self.steps_left -= len(pairs) * kind.descent.steps
