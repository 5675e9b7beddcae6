"""The study's comparisons, estimated from the shipped runs."""

from functools import cached_property
from itertools import combinations

import numpy as np
import scipy.stats
from scipy.special import nctdtrinc, stdtrit

from benchmark.leaderboard.bootstrap import estimate, ratio
from benchmark.leaderboard.rates import section_errors
from benchmark.leaderboard.seed_variance import (
    Estimate,
    family_ratio,
    seed_spread,
    with_seeds,
)
from benchmark.store.runs import read_run

DEPTHS = (18, 34, 50)
MODULES = ("se", "sk", "eca", "cbam", "sge")
MODELS = [(depth, module) for depth in DEPTHS for module in (None, *MODULES)]
PGDS, NOISES = ("pgd-paper", "pgd"), ("gaussian", "salt-pepper")
THREATS = (*PGDS, *NOISES)
SEEDED_DEPTH = 18

# Each module, depth and threat against plain; and SK against each other module, under either PGD.
COMPARISONS = len(MODULES) * len(DEPTHS) * len(THREATS) + (len(MODULES) - 1) * len(PGDS)
RISK = 0.05 / COMPARISONS  # Bonferroni
POWER = 0.8
MOST_SEEDS = 1000


def architecture(depth, module=None):
    return f"resnet{depth}-{module}" if module else f"resnet{depth}"


def read_errors(workspace, runs, recipe=None):
    """{(architecture, threat): each seed's Errors}. With no recipe, the printed table's rows."""
    found = {}
    for run in runs:
        (section,) = read_run(workspace, run).sections
        errors = section_errors(workspace, section, section.images)
        for entry in section.entries:
            if recipe and entry.card.origin.recipe["name"] != recipe:
                continue
            name, seed = (
                (entry.card.architecture, entry.card.origin.seed) if recipe else (entry.name, 0)
            )
            for threat in section.threats:
                found.setdefault((name, threat), {})[seed] = errors[entry.name, threat]
    return {key: [seeds[seed] for seed in sorted(seeds)] for key, seeds in found.items()}


class Evidence:
    def __init__(self, errors):
        self.errors = errors

    def losses(self, depth, module, threat):
        """[seed, draw]"""
        return np.array([each.added for each in self.errors[architecture(depth, module), threat]])

    def by_seed(self, depth, module, *threats):
        """[seed, draw]: RNAE against the plain family's mean, averaged over the threats."""
        each = [
            self.losses(depth, module, t) / self.losses(depth, None, t).mean(0) for t in threats
        ]
        return np.mean(each, 0)

    @cached_property
    def spreads(self):
        def pairs(threat):
            plain = self.losses(SEEDED_DEPTH, None, threat)
            return [(self.losses(SEEDED_DEPTH, m, threat), plain) for m in (None, *MODULES)]

        return {threat: seed_spread(pairs(threat)) for threat in THREATS}

    @cached_property
    def image_variances(self):
        return {
            threat: np.mean([self.rnae(SEEDED_DEPTH, module, threat).images for module in MODULES])
            for threat in THREATS
        }

    def rnae(self, depth, module, threat):
        mine, plain = (self.losses(depth, of, threat) for of in (module, None))
        return family_ratio(mine, plain, self.spreads[threat])

    def lead(self, module, rival, threats):
        """`module`'s RNAE minus `rival`'s, averaged over the depths and the threats."""
        scores = {m: self.by_seed(SEEDED_DEPTH, m, *threats) for m in (None, *MODULES)}
        spread = seed_spread([(family, scores[None]) for family in scores.values()])
        pairs = [[self.by_seed(d, m, *threats) for m in (module, rival)] for d in DEPTHS]
        draws = np.mean([mine.mean(0) - theirs.mean(0) for mine, theirs in pairs], 0)
        weight = sum(1 / len(family) for pair in pairs for family in pair) / len(pairs) ** 2
        return with_seeds(draws, weight, spread)

    def null(self, threat, seeds, measured_spread=True):
        """The estimate for a module with no effect, if each side had this many seeds.

        The seed variance is as well known as it is here, or else as those seeds would make it.
        """
        spread = self.spreads[threat]
        freedom = spread.freedom if measured_spread else (len(MODULES) + 1) * (seeds - 1)
        return Estimate(1, 2 * spread.variance / seeds, self.image_variances[threat], freedom)

    def seeds_needed(self, threat, effect):
        """None if more seeds would not do: the test set is too small."""
        enough = (
            seeds
            for seeds in range(2, MOST_SEEDS + 1)
            if smallest_effect(self.null(threat, seeds, measured_spread=False)) <= effect
        )
        return next(enough, None)

    def variance_parts(self, threat):
        """Standard deviations of RNAE between seeds and between modules, and the F test's p."""
        families = [self.by_seed(SEEDED_DEPTH, m, threat)[:, 0] for m in (None, *MODULES)]
        within = self.spreads[threat].variance
        between = np.var(np.mean(families, 1), ddof=1) - within / len(families[0])
        return within**0.5, max(0, between) ** 0.5, scipy.stats.f_oneway(*families).pvalue

    def twins_told_apart(self, threat):
        """For each two seeds of one architecture: does an interval over images exclude 1?"""
        families = (self.losses(SEEDED_DEPTH, module, threat) for module in (None, *MODULES))
        bounds = (estimate(ratio(*two)) for seeds in families for two in combinations(seeds, 2))
        return [not low <= 1 <= high for _, low, high in bounds]


def smallest_effect(null):
    """The change in RNAE that the corrected interval would show with a chance of POWER."""
    threshold = stdtrit(null.freedom, 1 - RISK / 2)
    return float(nctdtrinc(null.freedom, 1 - POWER, threshold)) * null.error  # noncentral t
