"""Intervals that cover both training seeds and test images."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import nctdtrinc, stdtrit

from benchmark.leaderboard.bootstrap import Draws, ratio


@dataclass(frozen=True)
class SeedSpread:
    """Variances between seeds, pooled over families, in units of the baseline family's mean."""

    variance: float
    from_images: float  # the part that only reflects which test images were drawn
    degrees_of_freedom: int


@dataclass(frozen=True)
class Estimate:
    value: float
    seeds: float  # the variance that more seeds would shrink
    images: float  # the variance that they would not
    seed_degrees_of_freedom: int

    @property
    def error(self) -> float:
        return math.sqrt(self.seeds + self.images)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's, taking the variance between images as known."""
        return (
            self.seed_degrees_of_freedom * (1 + self.images / self.seeds) ** 2
            if self.seeds
            else math.inf
        )

    def interval(self, risk: float = 0.05) -> tuple[float, float]:
        """Student's t. `risk` is the chance that it misses."""
        reach = float(stdtrit(self.degrees_of_freedom, 1 - risk / 2)) * self.error
        return self.value - reach, self.value + reach

    def smallest_effect(self, risk: float, power: float) -> float:
        """The change in the value that the interval would show with a chance of `power`."""
        threshold = stdtrit(self.degrees_of_freedom, 1 - risk / 2)
        return float(nctdtrinc(self.degrees_of_freedom, 1 - power, threshold)) * self.error


def seed_spread(families: list[tuple[Draws, Draws]]) -> SeedSpread:
    """From (family, baseline family) pairs, each [seed, draw]."""
    squares = from_images = 0.0
    degrees_of_freedom = 0
    for family, baseline in families:
        if (unit := baseline[:, 0].mean()) > 0 and family.shape[1] > 1:
            deviations = (family - family.mean(0)) / unit
            squares += (deviations[:, 0] ** 2).sum()
            from_images += deviations[:, 1:].var(1).sum()
            degrees_of_freedom += len(family) - 1
    return SeedSpread(
        squares / max(1, degrees_of_freedom),
        from_images / max(1, degrees_of_freedom),
        degrees_of_freedom,
    )


def with_seeds(draws: Draws, weight: float, spread: SeedSpread) -> Estimate:
    """For a statistic that holds `weight` times one checkpoint's variance between seeds."""
    if not spread.degrees_of_freedom or np.isnan(draws).any():
        return Estimate(float(draws[0]), math.nan, math.nan, 0)
    # Both variances hold the noise of seeds disagreeing on single images; count it once.
    images = max(0, draws[1:].var() - weight * spread.from_images)
    return Estimate(float(draws[0]), weight * spread.variance, images, spread.degrees_of_freedom)


def family_ratio(family: Draws, baseline: Draws, spread: SeedSpread) -> Estimate:
    """The ratio of the two families' means."""
    draws = ratio(family.mean(0), baseline.mean(0))
    return with_seeds(draws, 1 / len(family) + draws[0] ** 2 / len(baseline), spread)
