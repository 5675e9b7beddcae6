import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from small_models import board_of, first, outcomes

from benchmark.evaluation.results import Checks, Finding, Outcomes
from benchmark.leaderboard.bootstrap import estimate
from benchmark.leaderboard.rates import errors_of

PUBLISHED = pd.read_csv(Path(__file__).parent / "data/published_rnae.csv")


def rows(board):
    return board.rows.set_index("name")


def test_published_recomputes_all_54_cells(bench):
    (board,) = bench.json("leaderboard published")["boards"]
    models = {model["name"]: model for model in board["models"]}
    assert len(PUBLISHED) == 54
    for cell in PUBLISHED.itertuples():
        score = models[cell.model]["threats"][{"pgd": "pgd-paper"}.get(cell.threat, cell.threat)]
        assert models[cell.model]["baseline"] == cell.baseline
        assert score["rnae"] == pytest.approx(cell.rnae_from_accuracies, abs=5.1e-5)
        assert score["nae"] == pytest.approx(cell.nae_from_accuracies, abs=5.1e-5)
        assert score["rnae_low"] is None and score["verdict"] == "unsure"
    winners = [model["name"] for model in board["models"] if model["rank"] == 1]
    assert winners == ["resnet18-sge", "resnet34", "resnet50-sk"]


def test_rank_by_and_baseline_options(bench):
    def order(options):
        return [
            m["name"] for m in bench.json("leaderboard published", options)["boards"][0]["models"]
        ]

    assert order("--rank-by gaussian")[0] == "resnet18-sk"
    assert order("--rank-by pgd-paper:nae")[0] == "resnet18-sk"
    assert order("--rank-by pgd-paper:accuracy --baseline resnet34")[:2] == [
        "resnet50-sk",
        "resnet50",
    ]
    assert "Did you mean 'gaussian'" in bench.error("leaderboard published --rank-by gauss")
    assert "Unknown metric" in bench.error("leaderboard published --rank-by gaussian:x")
    assert "Unknown baseline" in bench.error("leaderboard published --baseline nope")


def simulated(rng, images, shift):
    """Two models that share each image's difficulty, with three levels and two repeats."""
    difficulty = rng.normal(size=images)
    made = []
    for offset in (0, shift):
        strength = 0.8 * difficulty + 0.6 * rng.normal(size=images)
        cuts = np.array([-0.5, 0.0, 0.9])[None, :, None] + offset
        wobble = 0.2 * rng.normal(size=(images, 3, 2))
        made.append(
            Outcomes(np.zeros(images), strength > -1.1, strength[:, None, None] + wobble > cuts)
        )
    return made


def test_the_interval_covers_the_true_rnae_95_percent_of_the_time():
    def loss(offset):
        errors = scipy.stats.norm.cdf((np.array([-0.5, 0, 0.9]) + offset) / math.hypot(1, 0.2))
        return (errors - scipy.stats.norm.cdf(-1.1)).sum()

    truth, trials, rng = loss(0.1) / loss(0), 1500, np.random.default_rng(0)
    pairs = [simulated(rng, 1000, 0.1) for _ in range(trials)]
    errors = errors_of(
        {(t, m): each for t, pair in enumerate(pairs) for m, each in enumerate(pair)}
    )
    bounds = np.array([estimate(errors[t, 1].rnae(errors[t, 0]))[1:] for t in range(trials)])
    assert 0.93 <= np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) <= 0.97


def test_the_interval_matches_scipys_paired_bootstrap():
    base, model = simulated(np.random.default_rng(1), 1500, 0.2)
    errors = errors_of({"base": base, "model": model})
    losses = [each.clean - each.correct.mean((1, 2)) for each in (model, base)]
    oracle = scipy.stats.bootstrap(
        losses,
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=4000,
        random_state=0,
    ).confidence_interval
    value, low, high = estimate(errors["model"].rnae(errors["base"]))
    assert value == pytest.approx(losses[0].sum() / losses[1].sum())
    assert (low, high) == pytest.approx(tuple(oracle), abs=0.05 * (high - low))


BASE = outcomes(first(900), first(500))


def test_verdicts_and_order():
    board = board_of(
        {
            "base": BASE,
            "same": BASE,
            "better": outcomes(first(900), first(600)),
            "worse": outcomes(first(900), first(400)),
            "close": outcomes(first(900), first(501)),
            "little-to-lose": outcomes(first(300), first(290)),
            "much-to-lose": outcomes(first(1000), first(550)),
        }
    )
    assert [tuple(row) for row in board.rows[["name", "rank", "pgd:verdict"]].to_numpy()] == [
        ("better", 1, "better"),
        ("much-to-lose", 2, "mixed"),  # more accurate than the next three, clean and attacked
        ("close", 3, "unsure"),
        ("base", 4, "unsure"),
        ("same", 4, "unsure"),
        ("worse", 6, "worse"),
        ("little-to-lose", 7, "mixed"),
    ]
    assert rows(board).loc["better", ["pgd:rnae", "pgd:nae"]].tolist() == pytest.approx([0.75, 0.8])
    assert "less to lose" in rows(board).loc["little-to-lose", "notes"][0]


@pytest.mark.parametrize("seed", range(20))
def test_a_model_with_clearly_more_errors_never_ranks_above_its_baseline(seed):
    rng = np.random.default_rng(seed)
    sizes = np.sort(rng.integers(1, 1000, (12, 2)))
    models = {f"m{i}": outcomes(first(clean), first(left)) for i, (left, clean) in enumerate(sizes)}
    table = rows(board_of({"base": BASE, **models}))
    assert (table["rank"][table["pgd:nae_low"] > 1] > table.loc["base", "rank"]).all()


def test_rnae_is_null_when_the_baseline_loses_nothing():
    board = board_of({"base": outcomes(first(900), first(900)), "other": BASE})
    assert board.rows["pgd:rnae"].isna().all() and board.rows["rank"].isna().all()
    assert "no accuracy drop" in rows(board).loc["base", "notes"][0]


def test_a_few_images_get_no_verdict():
    board = board_of({"base": outcomes([1, 1], [0, 0]), "other": outcomes([1, 1], [1, 1])})
    assert set(board.rows["pgd:verdict"]) == {"unsure"}


def test_floor_and_ceiling_are_named_with_better_levels():
    levels = ("2/255", "4/255", "8/255")
    floor = board_of({"base": outcomes(first(900), first(300), first(5), first(0))}, levels=levels)
    assert "floor at 4/255, 8/255. Levels 0.5/255, 1/255, 2/255" in floor.notes[0]
    top = board_of({"base": outcomes(first(900), *[first(899)] * 3)}, levels=levels)
    assert "ceiling at 2/255, 4/255, 8/255. Levels 16/255, 32/255, 64/255" in top.notes[0]


def test_nothing_is_ranked_against_a_masked_baseline():
    masked = Checks(images=200, findings=[Finding(check="gradient", reason="its gradient is zero")])
    board = board_of(
        {"base": BASE, "other": outcomes(first(900), first(100))}, base={"checks": masked}
    )
    assert board.rows["rank"].isna().all() and set(board.rows["pgd:verdict"]) == {"unsure"}
    assert "baseline has no rank" in rows(board).loc["other", "notes"][0]


def test_a_model_that_is_clearly_worse_clean_and_attacked_ranks_below_the_better_one():
    models = {
        "base": outcomes(first(900), first(100)),
        "good": outcomes(first(745), first(580)),
        "poor": outcomes(first(575), first(510)),
        "poorer": outcomes(first(574), first(500)),
        "near": outcomes(first(700), first(579)),  # not clearly worse under attack
    }
    board = rows(board_of(models))
    assert board["pgd:rnae"].sort_values().index.tolist()[:3] == ["poor", "poorer", "near"]
    assert board["rank"].to_dict() == {"near": 1, "good": 2, "poor": 3, "poorer": 4, "base": 5}
    assert board.loc["poor", "notes"][0].startswith("Placed below good")
    assert board.loc["near", "notes"] == []


@pytest.mark.parametrize("seed", range(5))
def test_no_model_ever_ranks_above_one_that_is_clearly_better(seed):
    rng = np.random.default_rng(seed)
    counts = {name: sorted(rng.integers(1, 40, 2) * 25)[::-1] for name in ["base", *"abcdefghij"]}
    counts["base"] = [900, 100]
    ranks = rows(board_of({n: outcomes(*map(first, c)) for n, c in counts.items()}))["rank"]
    for better, worse in np.ndindex(len(counts), len(counts)):
        (one, ones), (other, others) = (list(counts.items())[at] for at in (better, worse))
        assert ranks[one] < ranks[other] or not np.greater(ones, others).all()


def test_a_baseline_with_a_baseline_of_its_own_stands_in_both_groups():
    models = {"base": BASE, "middle": outcomes(first(900), first(700)), "last": BASE}
    board = board_of(models, last={"baseline": "middle"})
    assert [tuple(row) for row in board.rows[["baseline", "name", "pgd:rnae"]].to_numpy()] == [
        ("base", "middle", 0.5),
        ("base", "base", 1),
        ("middle", "middle", 1),
        ("middle", "last", 2),
    ]
