"""Inference about families of models from their training seeds: effects, leads and power."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy.stats

from benchmark.leaderboard.bootstrap import Draws, estimate, ratio
from benchmark.leaderboard.rates import Errors
from benchmark.leaderboard.seed_variance import (
    Estimate,
    SeedSpread,
    family_ratio,
    seed_spread,
    with_seeds,
)

POWER = 0.8
MOST_SEEDS = 1000


class SeedStudy:
    """Families that share a recipe, so that one variance between seeds serves them all."""

    def __init__(
        self,
        errors: Mapping[tuple[str, str], Sequence[Errors]],
        baselines: Mapping[str, str],
        comparisons: int,
    ) -> None:
        """`errors` holds each seed's, by family and threat. `baselines` names each family's own."""
        self.errors, self.baselines = errors, baselines
        self.risk = 0.05 / comparisons  # Bonferroni
        self._spreads: dict[tuple[str, ...], SeedSpread] = {}

    def losses(self, family: str, threat: str) -> Draws:
        """[seed, draw]"""
        return np.array([each.added for each in self.errors[family, threat]])

    def by_seed(self, family: str, *threats: str) -> Draws:
        """[seed, draw]: RNAE against the baseline family's mean, averaged over the threats."""
        baseline = self.baselines[family]
        return np.mean(
            [self.losses(family, t) / self.losses(baseline, t).mean(0) for t in threats], 0
        )

    @cached_property
    def seeded_families(self) -> list[str]:
        return list(dict.fromkeys(name for (name, _), seeds in self.errors.items() if seeds[1:]))

    def spread(self, *threats: str) -> SeedSpread:
        """Between seeds, of the loss averaged over these threats, each in its baseline's units."""

        def scaled(family: str) -> Draws:
            units = [self.losses(self.baselines[family], t)[:, 0].mean() for t in threats]
            return np.mean(
                [self.losses(family, t) / u for t, u in zip(threats, units, strict=True)], 0
            )

        if threats not in self._spreads:
            pairs = [(scaled(name), scaled(self.baselines[name])) for name in self.seeded_families]
            self._spreads[threats] = seed_spread(pairs)
        return self._spreads[threats]

    def rnae(self, family: str, threat: str) -> Estimate:
        mine, theirs = (self.losses(of, threat) for of in (family, self.baselines[family]))
        return family_ratio(mine, theirs, self.spread(threat))

    def lead(self, pairs: Sequence[tuple[str, str]], threats: Sequence[str]) -> Estimate:
        """The first family's RNAE minus the second's, averaged over the pairs and the threats."""
        scores = [[self.by_seed(family, *threats) for family in pair] for pair in pairs]
        draws = np.mean([mine.mean(0) - theirs.mean(0) for mine, theirs in scores], 0)
        weight = sum(1 / len(family) for pair in scores for family in pair) / len(pairs) ** 2
        return with_seeds(draws, weight, self.spread(*threats))

    def smallest_effect(self, threat: str, seeds: int) -> float:
        """The change in RNAE that this many seeds a side would show, at these variances."""
        null = self._null(threat, seeds, self.spread(threat).degrees_of_freedom)
        return null.smallest_effect(self.risk, POWER)

    def seeds_needed(self, threat: str, effect: float) -> int | None:
        """For each family. None if more seeds would not do: the test set is too small."""
        for seeds in range(2, MOST_SEEDS + 1):
            null = self._null(threat, seeds, len(self.seeded_families) * (seeds - 1))
            if null.smallest_effect(self.risk, POWER) <= effect:
                return seeds
        return None

    def _null(self, threat: str, seeds: int, degrees_of_freedom: int) -> Estimate:
        """The estimate for a family that is no different from its baseline."""
        between_seeds = 2 * self.spread(threat).variance / seeds
        return Estimate(1, between_seeds, self._image_variances[threat], degrees_of_freedom)

    @cached_property
    def _image_variances(self) -> dict[str, float]:
        rivals = [name for name in self.seeded_families if self.baselines[name] != name]
        return {
            threat: float(np.mean([self.rnae(name, threat).images for name in rivals]))
            for threat in {threat for _, threat in self.errors}
        }

    def variance_parts(self, threat: str) -> tuple[float, float, float]:
        """Standard deviations of RNAE between seeds and between families, and the F test's p."""
        families = [self.by_seed(name, threat)[:, 0] for name in self.seeded_families]
        within = self.spread(threat).variance
        of_a_mean = within * np.mean([1 / len(family) for family in families])
        between = float(np.var([family.mean() for family in families], ddof=1) - of_a_mean)
        return within**0.5, max(0, between) ** 0.5, scipy.stats.f_oneway(*families).pvalue

    def seeds_told_apart(self, threat: str) -> list[bool]:
        """For each two seeds of one family: does an interval over images alone exclude 1?"""
        families = (self.losses(name, threat) for name in self.seeded_families)
        bounds = (estimate(ratio(*two)) for seeds in families for two in combinations(seeds, 2))
        return [not low <= 1 <= high for _, low, high in bounds]
