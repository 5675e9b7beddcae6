"""Which models form a family, and what is said of families."""

import numpy as np
import pytest
import scipy.stats
from made_up_runs import board, entry, lab, scoring, store

from benchmark import api
from benchmark.evaluation.results import Checks, Finding

PLAIN, BETTER = [0.50, 0.51, 0.49, 0.505, 0.495], [0.60, 0.61, 0.59]


def families(models):
    return board(models).family_board.rows.set_index("name")


def test_cards_that_differ_only_by_seed_are_ranked_together(bench):
    train = "train --dataset digits --epochs 1 --arch"
    bench(train, "resnet18 --seeds 0,1")
    bench(train, "resnet18-se --seeds 0")
    bench(train, "resnet18 --name twin-of-seed-0-with-a-long-name")
    bench.register()
    models = bench.quick("*-tiny-*,twin*,mine", "--images 100")["by_name"]
    (found,) = bench.json("leaderboard --by family")["boards"]
    by_name = {family["name"]: family for family in found["families"]}
    seeds = {name: family["seeds"] for name, family in by_name.items()}
    assert seeds == {"digits-resnet18-tiny-s*": 2, "digits-resnet18-se-tiny-s0": 1, "mine": 1}
    own = {name: model["threats"]["pgd"]["rnae"] for name, model in models.items()}
    plain = np.mean([own[f"digits-resnet18-tiny-s{seed}"] for seed in (0, 1)])
    score = by_name["digits-resnet18-se-tiny-s0"]["threats"]["pgd"]
    assert score["rnae"] == pytest.approx(own["digits-resnet18-se-tiny-s0"] / plain)
    assert (score["verdict"], score["rnae_low"]) == ("unknown", None)
    assert "no families" in bench.error("leaderboard published --by family")


def test_people_see_families_first_and_programs_keep_their_models(bench):
    store(lab(plain=PLAIN, mine=BETTER, lucky=[0.8]))
    shown = bench("leaderboard").stdout
    assert "family" in shown and "mine-s1" not in shown
    assert "mine-s1" in bench("leaderboard --by model").stdout
    assert len(bench.json("leaderboard")["boards"][0]["models"]) == len(api.leaderboard()) == 9
    frame = api.leaderboard(by="family").set_index("name")
    assert frame["seeds"].to_dict() == {"lucky": 1, "mine": 3, "plain": 5}
    assert frame["pgd:verdict"][["lucky", "mine"]].tolist() == ["unknown", "better"]
    assert frame.loc["mine", "pgd:accuracy_sd"] == pytest.approx(0.01)
    against_mine = api.leaderboard(by="family", baseline="mine").set_index("name")
    assert against_mine.loc["plain", "pgd:rnae"] == pytest.approx(0.5 / 0.4)
    assert set(api.leaderboard(baseline="mine")["baseline"]) == {"mine-s0"}


def test_a_baseline_with_one_seed_makes_every_verdict_unknown():
    row = families(lab(plain=[0.5], mine=[0.8, 0.81, 0.8])).loc["mine"]
    assert row["pgd:verdict"] == "unknown" and np.isnan(row["pgd:rnae_low"])


@pytest.mark.parametrize("origin", [{"family": "gate"}, {"recipe": {"name": "tiny"}}])
def test_other_code_makes_another_family_under_another_name(origin):
    models = [
        (entry(f"gate-s{seed}", "gate-s0", code=code, seed=seed, **origin), scoring(0.9, 0.5, 0.3))
        for seed, code in enumerate("aabb")
    ]
    found = board(models).family_board
    assert found.rows["seeds"].tolist() == [2, 2] and found.rows["name"].is_unique
    assert "is apart from" in found.notes[-1]


def test_each_seed_counts_at_its_last_epoch_and_training_is_plotted():
    store(
        [
            (
                entry(f"{name}-{seed}-{epoch}", "a-0-2", name, seed=seed, epoch=epoch),
                scoring(0.9, epoch / 20 + seed / 100, 0),
            )
            for name in "ab"
            for seed in (0, 1)
            for epoch in (10, 2)
        ]
    )
    frame = api.leaderboard(by="family")
    assert frame["seeds"].tolist() == [2, 2] and set(frame["baseline"]) == {"a"}
    assert frame["pgd:1/255"].tolist() == pytest.approx([0.505] * 2)
    clean, robust = api.figures()["d-training"].axes[0].lines[:2]
    assert list(robust.get_xdata()) == [2, 10] and list(clean.get_ydata()) == pytest.approx(
        [90] * 2
    )
    assert list(robust.get_ydata()) == pytest.approx([5.25, 25.25])


def test_a_seed_that_fails_a_check_stands_apart_and_unranked():
    masked = Checks(images=200, findings=[Finding(check="gradient", reason="its gradient is zero")])
    cheat = entry("mine-s9", "plain-s0", "mine", seed=9, checks=masked), scoring(0.9, 0.9, 0.9)
    found = families([*lab(plain=PLAIN, mine=PLAIN), cheat])
    assert found.loc["mine", ["seeds", "pgd:rnae"]].tolist() == [5, 1]
    assert (
        found["rank"].isna()["mine-s9"] and "gradient is zero" in found.loc["mine-s9", "notes"][0]
    )


@pytest.mark.parametrize("mine", [[0.4, 0.7, 0.55], [0.6, 0.601, 0.599]], ids=["Welch", "pooled"])
def test_registered_families_get_the_wider_of_scipys_two_intervals(mine):
    plain = [0.5, 0.53, 0.47, 0.51, 0.49, 0.5]
    found = board(lab(plain=plain, mine=mine)).family_board
    sides = (found.competitors[name] for name in ("mine", "plain"))
    estimate = found.scorer.contrasts.estimate("gap", *sides, ("pgd",))
    tests = [scipy.stats.ttest_ind(mine, plain, equal_var=same) for same in (True, False)]
    wider = max(tests, key=lambda test: test.confidence_interval().high)
    assert estimate.value / estimate.seeds**0.5 == pytest.approx(wider.statistic)
    assert estimate.seed_degrees_of_freedom == pytest.approx(wider.df)


def test_versus(bench):
    store(lab(plain=PLAIN, mine=BETTER, near=[0.51, 0.52, 0.505]))
    found = bench.json("versus mine plain")
    score = found["threats"]["pgd"]
    assert (found["by"], found["seeds_a"], found["seeds_b"]) == ("family", 3, 5)
    assert (score["gap"], score["rnae"]) == pytest.approx((0.1, 0.8))
    assert score["gap_low"] < 0.1 < score["gap_high"] and score["verdict"] == "better"
    assert "10.0 points more than plain. The difference is real" in found["finding"]
    assert api.versus("plain", "mine")["verdict"].tolist() == ["worse"]
    near = api.versus("near", "plain").iloc[0]
    assert near["verdict"] == "unsure" and near["seeds_needed"] > 3
    assert api.versus("mine-s0", "plain-s1")[["by", "verdict"]].iloc[0].tolist() == [
        "model",
        "better",
    ]
    assert api.versus("mine-s0", "plain")["verdict"].tolist() == ["unknown"]
    assert "share a model" in bench.error("versus mine mine-s1")
    assert "Did you mean 'plain'" in bench.error("versus mine plan")
    assert "is a family" in bench.error("versus mine plain --by model")
    assert "bench versus mine plain" in bench.error("compare mine plain")
