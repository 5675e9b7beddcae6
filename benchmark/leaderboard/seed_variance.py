"""Intervals that cover both training seeds and test images."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmark.leaderboard.bootstrap import POWER, RISK, Draws, z_score

MOST_SEEDS = 1000
_AS_GOOD_AS_NORMAL = 1e6  # degrees of freedom


@dataclass(frozen=True)
class SeedSpread:
    """The variance between seeds, of one family or pooled over several."""

    variance: float
    from_images: float  # the part that only reflects which test images were drawn
    degrees_of_freedom: int
    families: int


@dataclass(frozen=True)
class Side:
    """One of two compared families."""

    seeds: int
    spread: SeedSpread
    weight: float = 1  # of the variance of its mean, in the statistic's


@dataclass(frozen=True)
class SeedEstimate:
    value: float
    seeds: float = math.nan  # the variance that more seeds would shrink
    images: float = math.nan  # the variance that they would not
    seed_degrees_of_freedom: float = math.nan
    at_one_seed: float = math.nan  # what `seeds` would be with one seed a side
    families: float = math.nan  # the degrees of freedom that one more seed in each would add

    @property
    def error(self) -> float:
        return math.sqrt(self.seeds + self.images)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's, taking the variance between images as known."""
        if not self.seeds:
            return _AS_GOOD_AS_NORMAL
        both = self.seed_degrees_of_freedom * (1 + self.images / self.seeds) ** 2
        return min(both, _AS_GOOD_AS_NORMAL)

    def _threshold(self, risk: float) -> float:
        """Student's t for the seeds' share of the variance, and the normal for the images'.

        One t at `degrees_of_freedom` is too hopeful when a few seeds agree by chance.
        """
        from scipy.special import stdtrit  # slow to import, and single models do without it

        share = self.seeds / self.error**2 if self.seeds else 0
        t = stdtrit(self.seed_degrees_of_freedom, 1 - risk / 2)
        return math.sqrt(share * t**2 + (1 - share) * z_score(risk) ** 2)

    def interval(self, risk: float = RISK) -> tuple[float, float]:
        """`risk` is the chance that it misses."""
        reach = self._threshold(risk) * self.error
        return self.value - reach, self.value + reach

    def detectable(self, risk: float) -> float:
        """The smallest effect that the interval shows with a chance of `POWER`."""
        from scipy.special import nctdtrinc

        shift = nctdtrinc(self.degrees_of_freedom, 1 - POWER, self._threshold(risk))
        return float(shift) * self.error

    def needed(self, effect: float, risk: float) -> float:
        """The seeds a side that would make this effect detectable. NaN if `MOST_SEEDS` do not."""

        def enough(seeds: int) -> bool:
            degrees = self.families * (seeds - 1)
            then = replace(self, seeds=self.at_one_seed / seeds, seed_degrees_of_freedom=degrees)
            return then.detectable(risk) <= effect

        if not (effect > 0 and enough(MOST_SEEDS)):
            return math.nan
        return bisect_left(range(MOST_SEEDS), True, lo=2, key=enough)


def seed_spread(families: Sequence[Draws]) -> SeedSpread:
    """Each family is [seed, draw], with two seeds or more."""
    deviations = np.concatenate([family - family.mean(0) for family in families])
    degrees_of_freedom = len(deviations) - len(families)
    return SeedSpread(
        float((deviations[:, 0] ** 2).sum()) / degrees_of_freedom,
        float(deviations[:, 1:].var(1).sum()) / degrees_of_freedom,
        degrees_of_freedom,
        len(families),
    )


def with_seeds(draws: Draws, sides: Sequence[Side]) -> SeedEstimate:
    """The pooled interval if the sides share one spread, and otherwise Welch's."""
    whole = np.array([side.weight * side.spread.variance for side in sides])
    counts = np.array([side.seeds for side in sides])
    parts, first = whole / counts, sides[0].spread
    degrees, families = float(first.degrees_of_freedom), float(first.families)
    if any(side.spread is not first for side in sides) and whole.any():
        degrees = parts.sum() ** 2 / (parts**2 / (counts - 1)).sum()
        families = whole.sum() ** 2 / (whole**2).sum()
    # Both variances hold the noise of seeds disagreeing on single images; count it once.
    twice = sum(side.weight * side.spread.from_images / side.seeds for side in sides)
    images = max(0, float(draws[1:].var()) - twice)
    seeds, at_one_seed = float(parts.sum()), float(whole.sum())
    return SeedEstimate(float(draws[0]), seeds, images, degrees, at_one_seed, families)
