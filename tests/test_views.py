"""What boards say: findings, corrections, means over threats, and the frames for notebooks."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_runs import PGD, board, entry, lab, scoring, store, threat

from benchmark import api
from benchmark.evaluation.results import Checks, Finding
from benchmark.leaderboard.standing import wilson_interval
from benchmark.report.boards import boards_output
from benchmark.report.figures import level_plot
from benchmark.report.next_steps import next_steps

BASE = entry("base", "base"), scoring(0.9, 0.5, 0.3)
TWO = PGD | {"noise": threat(method="gaussian", levels=[5, 15])}


def against_base(*accuracies, **fields):
    return [BASE, (entry("mine", "base", **fields), scoring(*accuracies))]


def document(found):
    return boards_output([found]).document()["boards"][0]


@pytest.mark.parametrize(
    ("accuracies", "said"),
    [
        ((0.9, 0.6, 0.4), "10.0 points more than the baseline base. The difference is real"),
        ((0.9, 0.502, 0.3), "0.1 points more than the baseline base. That could be chance"),
        ((0.9, 0.4, 0.2), "base ranks first: it keeps 40.0% mean accuracy, 10.0 points more"),
        ((0.8, 0.5, 0.3), "That gap could be chance, but for these checkpoints, mine loses less"),
        ((0.95, 0.55, 0.35), "is real for these checkpoints, but the difference in RNAE could be"),
        ((0.6, 0.4, 0.2), "The evidence is mixed"),
    ],
)
def test_every_view_opens_with_the_finding(accuracies, said):
    output = boards_output([board(against_base(*accuracies))])
    (finding,) = output.document()["boards"][0]["findings"]
    assert finding.startswith("Under pgd (L∞, ε = 1/255 and 2/255)") and said in finding
    assert " ".join(output.text().split()).startswith(finding)
    assert output.text("markdown").startswith(finding) and r"\caption{Under" in output.text("latex")


def test_a_masked_models_lead_is_not_called_real():
    masked = Checks(images=200, findings=[Finding(check="gradient", reason="its gradient is zero")])
    store(against_base(0.9, 0.9, 0.9, checks=masked))
    found = api.results.versus("mine", "base").document()
    assert "failed check" in found["finding"] and found["threats"]["pgd"]["verdict"] == "unsure"


def test_intervals_are_corrected_for_what_is_shown(bench):
    store([*against_base(0.9, 0.505, 0.3), (entry("other", "base"), BASE[1])], TWO)

    def mine(**options):
        return api.leaderboard(**options).set_index("name").loc["mine"]

    plain, corrected, one_threat = mine(uncorrected=True), mine(), mine(only="noise")
    assert (plain["pgd:verdict"], corrected["pgd:verdict"]) == ("better", "unsure")
    assert (corrected["comparisons"], one_threat["comparisons"]) == (4, 2)
    reach = [row["pgd:rnae_high"] - row["pgd:rnae"] for row in (corrected, plain)]
    assert reach[0] / reach[1] == pytest.approx(2.4977 / 1.96, rel=1e-4)
    assert corrected["pgd:images_needed"] > 1000 and "pgd:rnae" not in one_threat
    for form in ("table", "markdown", "latex"):
        assert "Bonferroni" in bench("leaderboard --format", form).stdout
    assert "Did you mean 'noise'" in bench.error("leaderboard --only noize")


def test_the_mean_is_of_the_ratios_and_is_paired():
    base = {"pgd": scoring(0.9, 0.1, 0.1), "noise": scoring(0.9, 0.8, 0.8)}
    mine = {"pgd": scoring(0.9, 0.5, 0.5), "noise": base["noise"]}
    models = [(entry("base", "base"), base), (entry("mine", "base"), mine)]
    row = board(models, TWO, rank_by="mean").records[0]
    assert (row["name"], row["mean:verdict"]) == ("mine", "better")
    expected = [0.65, (0.5 / 0.9 + 1) / 2, (0.5 + 1) / 2]
    assert [row[f"mean:{key}"] for key in ("accuracy", "nae", "rnae")] == pytest.approx(expected)
    assert row["mean:rnae_low"] == pytest.approx((row["pgd:rnae_low"] + 1) / 2)


def test_mce_on_robustbenchs_cells(cifar):
    folder = cifar.parent / "robustbench"
    if not folder.exists():
        pytest.skip("needs RobustBench's figures beside BENCH_DATA")
    names = ["Standard", "Calian2021Defending", "Modas2021PRIMEResNet18"]
    cells = pd.read_csv(folder / "cifar10-c-cells.csv", header=[0, 1], index_col=0).loc[names]
    entries = pd.read_csv(folder / "leaderboards.csv").query(
        "dataset == 'cifar10' and threat == 'corruptions'"
    )
    totals = entries.set_index("model").loc[names, ["clean", "best_known"]] / 100
    threats = dict.fromkeys(cells.columns.unique(0), threat(method="fog", levels=[1, 2, 3, 4, 5]))
    models = [
        (
            entry(name, "Standard"),
            {t: scoring(clean, *cells.loc[name, t], images=10_000) for t in threats},
        )
        for name, clean in totals["clean"].items()
    ]
    found = board(models, threats, protocol="corruptions", rank_by="mean", dataset="cifar10")
    errors = (1 - cells).T.groupby(level=0).sum()
    added = errors - 5 * (1 - totals["clean"])
    output = boards_output([found])
    for model in output.document()["boards"][0]["models"]:
        name = model["name"]
        assert model["mce"] == pytest.approx((errors[name] / errors["Standard"]).mean())
        assert model["relative_mce"] == pytest.approx((added[name] / added["Standard"]).mean())
        assert model["mean"]["mean_accuracy"] == pytest.approx(totals["best_known"][name], abs=1e-4)
    assert {"mce", "relative_mce_low", "mean:accuracy"} <= set(output.frame())
    shown = output.text()
    assert max(map(len, shown.splitlines())) <= 80 and "ranked by relative mCE" in " ".join(
        shown.split()
    )
    (standing,) = document(found)["robustbench"]
    places = {each["name"]: each["place"] for each in standing["published"]}
    assert all(abs(each["place"] - places[each["name"]]) <= 1 for each in standing["models"])


def test_a_run_at_robustbenchs_setting_shows_its_place():
    def at(dataset, **table):
        return board(against_base(0.9, 0.8, 0.6), {"t": threat(**table)}, dataset=dataset)

    levels = ["4/255", "8/255"]
    found = at("cifar10", worst_of=["pgd-margin", "square"], levels=levels)
    (standing,) = document(found)["robustbench"]
    mine, published = standing["models"][0], standing["published"]
    assert len(published) == 93 and not any(each["measured_here"] for each in published)
    assert mine["place"] == 1 + sum(each["accuracy"] > 0.6 for each in published)
    shown = " ".join(boards_output([found]).text().split())
    assert f"mine would take place {mine['place']}" in shown and "as of 2025-03-31" in shown
    for elsewhere in (
        at("cifar10", method="pgd", levels=levels),
        at("cifar10", method="pgd-margin", levels=levels, norm="L2"),
        at("cifar10", method="autoattack", levels=["2/255", "4/255"]),
        at("own", method="autoattack", levels=levels),
    ):
        assert document(elsewhere)["robustbench"] == []


def test_the_binomial_interval_is_wilsons():
    from scipy.stats import binomtest

    for right in (0, 37, 100):
        expected = binomtest(right, 100).proportion_ci(method="wilson")
        assert wilson_interval(right / 100, 100) == pytest.approx(tuple(expected))


def test_shares_and_success_rates():
    found = scoring(0.9, 0.5, 0.3)
    hit = np.where(found.labels[:, None, None] == 0, np.nan, ~found.correct).astype(np.float32)
    shares = replace(found, clean=found.clean * 0.5, correct=found.correct * 0.5, hit=hit)
    output = boards_output([board([(BASE[0], shares)])])
    (model,) = output.document()["boards"][0]["models"]
    assert (model["clean"], model["threats"]["pgd"]["mean_accuracy"]) == pytest.approx((0.45, 0.2))
    assert model["threats"]["pgd"]["success"] == pytest.approx({"1/255": 0.5, "2/255": 0.7})
    assert all("Success rate" in output.text(form) for form in ("table", "markdown", "latex"))
    assert output.frame()["pgd:success:2/255"].tolist() == pytest.approx([0.7])


def test_outcomes_by_image_and_by_class(bench):
    store(against_base(0.9, 0.505, 0.3))
    images, classes = api.outcomes(), api.per_class().set_index(["name", "label"])
    assert len(images) == 2000 and images.groupby("name")["pgd:1/255"].sum().tolist() == [500, 505]
    assert classes.loc["mine", "pgd:1/255"].tolist() == [0.51] * 5 + [0.5] * 5
    assert set(classes["images"]) == {100}
    with pytest.raises(api.BenchError, match="only totals"):
        api.outcomes("published")


def test_a_curves_band_is_the_binomial_one():
    (band,) = level_plot(board([BASE]), "pgd").axes[0].collections
    x, y = band.get_paths()[0].vertices.T
    assert sorted(set(y[x == 1 / 255])) == pytest.approx([46.9, 53.1], abs=0.01)


def test_the_suggested_next_steps_run(bench):
    models = lab(plain=[0.5, 0.51], mine=[0.6, 0.61])
    store(models)
    steps = [line for line in next_steps([board(models)]).splitlines() if "  bench" in line]
    assert "  bench versus mine plain --run r" in steps
    for step in steps:
        bench(*([word] for word in shlex.split(step)[1:]))


def test_a_lead_under_a_targeted_attack_is_not_called_robustness():
    aimed = {"aimed": threat(method="pgd", levels=["1/255", "2/255"], target=0)}
    output = boards_output([board(against_base(0.9, 0.6, 0.4), aimed)])
    assert "no measure of robustness" in output.document()["boards"][0]["findings"][0]
    assert "robust" not in " ".join(output.tables()[0].header)


def test_a_withheld_verdict_is_not_shown_as_chance():
    masked = Checks(images=200, findings=[Finding(check="gradient", reason="its gradient is zero")])
    summary, terms = boards_output([board(against_base(0.9, 0.9, 0.8, checks=masked))]).tables()
    assert summary.rows[1][-1] == "unjudged" and "one side failed a check" in " ".join(terms.notes)


def test_a_finding_says_why_it_differs_from_the_verdict():
    slight = [
        (entry(name, "base"), scoring(clean, clean - 0.001, clean - 0.001))
        for name, clean in (("base", 0.8), ("mine", 0.9))
    ]
    found = document(board(slight, rank_by="pgd:accuracy"))
    assert found["findings"][0].endswith("The verdict rests on RNAE, and is unsure.")
    assert any("RNAE has no interval for pgd" in note for note in found["notes"])


def test_only_a_command_that_repeats_the_run_is_shown():
    def command(file, **fields):
        return document(board([(entry("m", "m", file=file), BASE[1])], **fields))["command"]

    assert "--protocol standard --rank-by pgd --only pgd " in command("m.pt", protocol="standard")
    assert command("m.pt", protocol="custom") is None and command(None) is None
