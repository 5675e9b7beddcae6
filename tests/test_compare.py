from pathlib import Path

import pytest
import scipy.stats
import torch
from small_models import QUICK_PROTOCOL, trained_net

from benchmark import api


def changes(document, name):
    return {row["threat"]: row for row in document["changes"] if row["name"] == name}


def replace_with_a_worse_model(bench):
    bench("unregister mine")
    net = trained_net(1)
    net.head.weight.data += 0.12 * torch.randn_like(net.head.weight)
    torch.save(net.state_dict(), "worse.pt")
    bench(
        "register worse.pt --name mine --arch net.py:Net --dataset digits",
        "--normalize none --baseline base",
    )


@pytest.fixture
def before(bench):
    bench.register("base")
    bench.register("mine", seed=1, baseline="base")
    return bench.quick("mine", "--name before")["by_name"]["mine"]


def test_a_run_does_not_differ_from_itself(bench, before):
    document = bench.json("compare before latest --fail-on-regression")
    assert document["differences"] == [] and document["agreement"][0]["kendall_tau"] == 1
    assert {(r["accuracy_change"], r["accuracy_verdict"]) for r in document["changes"]} == {
        (0, "unsure")
    }


def test_worse_weights_are_a_regression_and_the_reverse_is_not(bench, before):
    replace_with_a_worse_model(bench)
    bench.register("new", seed=2, baseline="base")
    after = bench.quick("mine,new", "--name after")["by_name"]["mine"]
    document = bench.json("compare before after")
    assert document["differences"] == ["digits: other weights: mine."]
    assert (document["added"], document["removed"]) == (["new"], [])
    row = changes(document, "mine")["pgd"]
    expected = after["threats"]["pgd"]["rnae"] - before["threats"]["pgd"]["rnae"]
    assert row["rnae_change"] == pytest.approx(expected)
    assert row["rnae_low"] < expected < row["rnae_high"]
    assert row["accuracy_verdict"] == "worse" and row["accuracy_high"] < 0
    assert "Regression in mine" in bench.error("compare before after --fail-on-regression")
    reverse = bench.json("compare after before --fail-on-regression")
    assert changes(reverse, "mine")["pgd"]["accuracy_verdict"] == "better"
    frame = api.compare("before", "after")
    assert frame.attrs["added"] == ["new"] and frame["regression"].any()
    assert all(len(line) <= 80 for line in bench("compare before after").stdout.splitlines())


def test_other_settings_are_marked_and_shared_images_are_paired(bench, before):
    Path("quick.toml").write_text(QUICK_PROTOCOL.replace("pgd]", "pgd]\nsteps = 2"))
    bench.quick("mine", "--images 300")
    document = bench.json("compare before latest")
    assert "cut to the first 300" in document["differences"][0]
    assert "settings of pgd differ" in document["differences"][1]
    rows = changes(document, "mine")
    assert rows["pgd"]["rnae_verdict"] == "not comparable" and rows["pgd"]["rnae_change"] is None
    assert rows["gaussian"]["accuracy_low"] == rows["gaussian"]["accuracy_high"] == 0


def test_another_baseline_leaves_only_accuracy_comparable(bench, before):
    bench.quick("mine", "--baseline mine")
    row = changes(bench.json("compare before latest"), "mine")["pgd"]
    assert (row["accuracy_verdict"], row["rnae_verdict"]) == ("unsure", "not comparable")


def test_the_gate_does_not_pass_when_nothing_could_be_compared(bench, before):
    assert "cannot be ruled out" in bench.error("compare zoo before --fail-on-regression")


def test_against_published(bench):
    document = bench.json("compare published zoo")
    row = changes(document, "resnet18-se")["pgd-paper"]
    assert row["rnae_a"] == pytest.approx(1.0577, abs=1e-4)
    assert row["rnae_change"] == pytest.approx(row["rnae_b"] - row["rnae_a"])
    assert row["rnae_low"] is None and row["rnae_verdict"] == "unsure"
    ranks = [
        (r["rank_a"], r["rank_b"])
        for r in document["changes"]
        if r["threat"] == "clean" and r["name"].startswith("resnet18")
    ]
    tau = scipy.stats.kendalltau(*zip(*ranks, strict=True)).statistic
    assert document["agreement"][0]["kendall_tau"] == pytest.approx(tau)


def test_the_gate_fails_if_only_the_unchanged_baseline_was_compared(bench, before):
    bench("unregister mine")
    bench.register("renamed", seed=2, baseline="base")
    bench.quick("renamed", "--name after")
    assert "and not mine, renamed" in bench.error("compare before after --fail-on-regression")
