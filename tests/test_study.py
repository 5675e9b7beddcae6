"""The statistics behind docs/study.md, on simulated zoos whose truth is known."""

import numpy as np
import pytest
import scipy.stats

from benchmark.leaderboard.bootstrap import resampled_sums
from benchmark.leaderboard.rates import Errors
from benchmark.leaderboard.seed_study import POWER
from benchmark.leaderboard.seed_variance import Estimate
from study.claims import below, claims, every, some, verdict
from study.evidence import (
    MODELS,
    NOISES,
    RISK,
    THREATS,
    architecture,
    evidence_from,
    lead,
    read_errors,
)

IMAGES = 1 + 0.05 * resampled_sums(np.random.default_rng(0).normal(size=(1, 100)))[0, :50] / 100


def simulated(rng, truth=lambda depth, module, threat: 1, seed_sd=0.02):
    """Each loss is its true RNAE plus the seed's effect, half of which all threats share."""
    errors = {}
    for depth, module in MODELS:
        shared = rng.normal(size=3 if depth == 18 else 1)
        for threat in THREATS:
            effects = seed_sd * (shared + rng.normal(size=len(shared))) / 2**0.5
            losses = (truth(depth, module, threat) + effects)[:, None] * IMAGES
            errors[architecture(depth, module), threat] = [
                Errors(1, [], 0 * loss, loss, loss) for loss in losses
            ]
    return evidence_from(errors)


def verdicts(evidence):
    return [verdict(parts) for parts in claims(evidence, "pgd-paper").values()]


def test_a_zoo_that_is_as_the_study_printed_supports_all_five_claims(workspace):
    printed = evidence_from(read_errors(workspace, ["published"]))

    def as_printed(depth, module, threat):
        return printed.by_seed(
            architecture(depth, module), "pgd-paper" if threat == "pgd" else threat
        )[0, 0]

    def mirrored(*cell):
        return 2 - as_printed(*cell)

    rng = np.random.default_rng(0)
    assert verdicts(simulated(rng, as_printed, 1e-5)) == ["supported"] * 5
    assert verdicts(simulated(rng, mirrored, 1e-5)) == ["contradicted"] * 5


def test_with_no_effect_at_most_one_zoo_in_twenty_settles_anything():
    rng = np.random.default_rng(0)

    def settles(zoo):
        cells = [
            below(zoo.rnae(architecture(*model), t))
            for model in MODELS
            if model[1]
            for t in THREATS
        ]
        return any(cell is not None for cell in cells) or set(verdicts(zoo)) != {"undecided"}

    assert np.mean([settles(simulated(rng)) for _ in range(200)]) <= 0.07


def test_the_interval_of_an_overall_lead_covers_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(3000):
        zoo = simulated(rng, lambda depth, module, threat: 0.95 if module == "sk" else 1)
        low, high = lead(zoo, "sk", "se", ("pgd", *NOISES)).interval()
        covered.append(low <= -0.05 <= high)
    assert 0.93 <= np.mean(covered) <= 0.975


def test_the_smallest_visible_effect_is_seen_four_times_in_five():
    rng, null = np.random.default_rng(0), Estimate(1, 2 * 0.02**2 / 3, 0, 12)
    effect = null.smallest_effect(RISK, POWER)
    values = rng.normal(1 - effect, null.error, 4000)
    variances = null.seeds * rng.chisquare(12, 4000) / 12
    seen = [below(Estimate(*pair, 0, 12)) is True for pair in zip(values, variances, strict=True)]
    assert np.mean(seen) == pytest.approx(POWER, abs=0.03)


def test_seeds_needed_agrees_with_the_textbook_formula():
    zoo = simulated(np.random.default_rng(0))
    z = scipy.stats.norm.ppf([1 - 0.025 / 68, 0.8]).sum()
    expected = 2 * zoo.spread("pgd").variance * (z / 0.01) ** 2
    assert zoo.seeds_needed("pgd", 0.01) == pytest.approx(expected, abs=2)


def test_one_contradicted_part_settles_a_claim_and_one_open_part_keeps_it_open():
    cases = ([True, True], [True, None], [None, False], [False, False])
    assert [every(parts) for parts in cases] == [True, None, False, False]
    assert [some(parts) for parts in cases] == [True, True, None, False]
