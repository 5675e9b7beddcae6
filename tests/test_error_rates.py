"""On simulated boards whose truth is known: false verdicts, coverage and the stated power."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from made_up_runs import PGD, board, entry

from benchmark.evaluation.results import Outcomes
from benchmark.leaderboard.bootstrap import POWER, RISK
from benchmark.leaderboard.rates import errors_of
from benchmark.leaderboard.seed_variance import SeedEstimate

RECIPE = {"name": "tiny"}


def boards(trials, seeds, *, cuts=None, seed_sd=0.0, own=0.2, images=300, recipe=None):
    """Boards of families against the first. One loses an image that is harder than its cut."""
    rng, names = np.random.default_rng(0), range(len(seeds))
    entries = [
        entry(
            f"f{at}-s{seed}",
            "f0-s0",
            None if recipe else f"f{at}",
            seed=seed,
            recipe=recipe,
            code=str(at),
        )
        for at in names
        for seed in range(seeds[at])
    ]
    family = np.repeat(names, seeds)

    def draw(*shape):
        return rng.standard_normal((trials, *shape), np.float32)

    # An image is hard for all models, for one architecture, or for one checkpoint.
    hardness = (0.9 - own) ** 0.5 * draw(1, images) + own**0.5 * draw(len(seeds), images)[:, family]
    hardness += 0.1**0.5 * draw(len(family), images)
    spreads, cuts = (
        np.broadcast_to(each, len(seeds))[family, None] for each in (seed_sd, cuts or 0)
    )
    kept = hardness > cuts + spreads * draw(len(family), 1)
    clean = np.ones(images, bool)
    outcomes = {
        (trial, model.name): Outcomes(clean, clean, kept[trial, at, :, None, None])
        for trial in range(trials)
        for at, model in enumerate(entries)
    }
    threats = {"pgd": PGD["pgd"].model_copy(update={"levels": ("1/255",)})}
    blank = board([(model, outcomes[0, model.name]) for model in entries], threats)
    errors = errors_of(outcomes)  # at once, since the resamples are the same for all
    for trial in range(trials):
        own_errors = {(model.name, "pgd"): errors[trial, model.name] for model in entries}
        yield replace(blank, errors=own_errors, by_family=max(seeds) > 1)


def rnaes(found):
    """Each rival's estimate, with the board's risk."""
    ((head, group),), contrasts = found.lineup, found.scorer.contrasts
    return [
        (contrasts.estimate("rnae", each, head, ("pgd",)), contrasts.risk) for each in group[1:]
    ]


def any_better(found):
    return any(estimate.interval(risk)[1] < 1 for estimate, risk in rnaes(found))


@pytest.mark.parametrize(
    "setup",
    [
        {"seeds": [1] * 8},
        {"seeds": [3] * 4, "seed_sd": 0.2, "recipe": RECIPE},
        {"seeds": [5, 2, 3, 2], "seed_sd": 0.1},
        {"seeds": [6, 3, 3], "seed_sd": [0.05, 0.2, 0.2]},
    ],
    ids=["models", "one recipe", "unequal seeds", "unequal spreads"],
)
def test_equal_rows_give_a_false_better_on_at_most_one_board_in_twenty(setup):
    rate = np.mean([any_better(found) for found in boards(400, **setup)])
    print(f"false better: {rate:.1%}")
    assert rate <= RISK


def test_without_the_correction_they_give_more():
    plain = (replace(found, corrected=False) for found in boards(200, [1] * 8))
    assert np.mean([any_better(found) for found in plain]) > 1.5 * RISK


@pytest.mark.parametrize(("seed_sd", "own"), [(0.1, 0.2), (0.01, 0.8)], ids=["seeds", "images"])
def test_a_familys_interval_covers_the_true_ratio(seed_sd, own):
    made = boards(400, [3] * 3, cuts=[0, 0.15, -0.1], seed_sd=seed_sd, own=own, recipe=RECIPE)
    truth = 2 * scipy.stats.norm.cdf(0.15 / np.hypot(1, seed_sd))
    bounds = np.array([rnaes(found)[0][0].interval() for found in made])
    assert 0.925 <= np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) <= 0.98


@pytest.mark.parametrize(
    "setup",
    [
        {"seeds": [1] * 3, "images": 1000},
        {"seeds": [4] * 3, "seed_sd": 0.05, "own": 0.02, "recipe": RECIPE},
        {"seeds": [5, 5], "seed_sd": 0.05, "own": 0.02},
    ],
    ids=["models", "one recipe", "registered"],
)
def test_the_detectable_difference_is_detected_four_times_in_five(setup):
    stated = np.mean(
        [e.detectable(risk) for found in boards(60, **setup) for e, risk in rnaes(found)]
    )
    cut = scipy.stats.norm.ppf((1 - stated) / 2) * np.hypot(1, setup.get("seed_sd", 0))
    cuts = [0] + [cut] * (len(setup["seeds"]) - 1)
    seen = [
        e.interval(risk)[1] < 1
        for found in boards(300, cuts=cuts, **setup)
        for e, risk in rnaes(found)
    ]
    print(f"power: {np.mean(seen):.1%}")
    assert np.mean(seen) == pytest.approx(POWER, abs=0.07)


def test_seeds_needed_is_that_of_the_two_sample_t_test():
    """Cohen's table has 17 a side for one standard deviation, and 64 for half of one."""
    estimate = SeedEstimate(1, 2 / 3, 0, 4, at_one_seed=2, families=2)
    assert [estimate.needed(effect, RISK) for effect in (1, 0.5)] == [17, 64]
    assert np.isnan(replace(estimate, images=1).needed(0.5, RISK))


def test_images_needed_make_the_effect_detectable():
    ((few, risk),) = rnaes(next(boards(1, [1, 1], images=1000)))
    ((many, _),) = rnaes(next(boards(1, [1, 1], images=few.needed(0.04, risk))))
    assert many.detectable(risk) == pytest.approx(0.04, rel=0.1)
