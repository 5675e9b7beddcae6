from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchattacks
from small_models import Wrapped, digits, prepare, robust, threat, trained_net
from torch import nn

from benchmark import api
from benchmark.evaluation import pools
from benchmark.evaluation.attacking import Aim, survivors
from benchmark.leaderboard.board import make_boards
from benchmark.messages.errors import BenchError
from benchmark.report.examples import make_gallery
from benchmark.store.outcomes import read_series
from benchmark.store.runs import read_run
from benchmark.threats.targets import targets_for

WEAK = {"method": "pgd", "levels": [0.1, 0.15], "steps": 1, "reach": 0.7}


def test_each_restart_adds_to_the_ones_before_and_attacks_only_survivors(monkeypatch):
    net, (pixels, labels) = trained_net(), digits()
    once, twice, often = (robust(net, pixels, labels, restarts=n, **WEAK) for n in (1, 2, 8))
    assert (twice <= once).all() and (often <= twice).all()
    assert often.sum() < twice.sum() < once.sum()
    attacked, attack_pool = [], pools.attack_pool

    def watched(stage, state, *rest):
        attacked.append(len(state.labels))
        attack_pool(stage, state, *rest)

    monkeypatch.setattr(pools, "attack_pool", watched)
    robust(net, pixels, labels, restarts=2, **WEAK)
    assert attacked[2] == once[:, 0].sum()


def test_restarts_are_in_the_key_and_not_in_the_seed():
    plain, one, three = (threat(**WEAK, **more) for more in ({}, {"restarts": 1}, {"restarts": 3}))
    assert plain.key == one.key == three.seed_key != three.key
    assert "restarts" not in str(plain.plain())


def test_restarts_of_a_worst_case_go_to_its_random_attacks():
    stages = ["fgsm", "pgd", {"method": "apgd", "restarts": 2}]
    worst = threat(worst_of=stages, levels=[0.1], restarts=5)
    assert [stage.restarts for stage in worst.stages] == [None, 5, 2]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "fgsm", "restarts": 2}, "no random start"),
        ({"method": "pgd", "random_start": False, "restarts": 2}, "no random start"),
        ({"method": "torchattacks:DeepFool", "restarts": 2}, "no random start"),
        ({"worst_of": ["fgsm"], "restarts": 2}, "no random start"),
        ({"method": "speckle", "restarts": 2}, "write repeats"),
        ({"method": "pgd", "restarts": 0}, "restarts"),
        ({"method": "pgd", "restart": 2}, "Did you mean 'restarts'"),
        ({"method": "apgd", "target": 1}, "apgd takes no target"),
        ({"method": "speckle", "target": 1}, "takes no target"),
        ({"method": "torchattacks:DeepFool", "target": 1}, "no targeted mode"),
        ({"method": "pgd", "target": 10}, "has 0 to 9"),
        ({"method": "pgd", "target": -1}, "number or name"),
        ({"method": "pgd", "target": "rnd"}, "Unknown digits target"),
        ({"worst_of": [{"method": "pgd", "target": 1}]}, "beside worst_of"),
    ],
)
def test_bad_settings_are_refused_before_any_work(table, message):
    with pytest.raises(BenchError, match=message):
        api.run("digits-resnet18", protocol={"threats": {"t": {"levels": [0.1]} | table}})
    assert not Path("results").exists()


def test_a_random_target_is_any_other_class_and_the_same_in_any_block():
    labels = np.arange(3000) % 3
    targets = targets_for("random", labels, 4, seed=0, first=0)
    counts = np.bincount(4 * labels + targets).reshape(3, 4)
    assert (counts.diagonal() == 0).all() and np.sort(counts.ravel())[3] > 280
    assert (targets[100:] == targets_for("random", labels[100:], 4, seed=0, first=100)).all()
    assert (targets != targets_for("random", labels, 4, seed=1, first=0)).any()


def aimed(net, pixels, labels, targets, **table):
    prepared, attack = prepare(net, pixels, labels), threat(target="random", **table)
    aim = Aim(targets, labels, prepared.correct(pixels, targets), attack)
    clean, sources = prepared.correct(pixels, labels), {"baseline": prepared}
    correct = survivors(prepared, attack, pixels, labels, clean, seed=0, sources=sources, aim=aim)
    return correct[:, 0, 0], aim.hit[:, 0, 0]


@pytest.mark.parametrize(
    ("table", "library"),
    [
        ({"method": "fgsm"}, lambda net: torchattacks.FGSM(net, 0.2)),
        ({"method": "pgd"}, lambda net: torchattacks.PGD(net, 0.2, 0.025, 20, False)),
        ({"method": "transfer"}, lambda net: torchattacks.PGD(net, 0.2, 0.025, 20, False)),
        ({"method": "pgd-l2", "levels": [1]}, lambda net: torchattacks.PGDL2(net, 1, 0.125, 20)),
        (
            {"method": "torchattacks:BIM", "alpha": 0.03},
            lambda net: torchattacks.BIM(net, 0.2, 0.03),
        ),
    ],
)
def test_targeted_attacks_agree_with_the_library_called_plainly(table, library):
    net, (pixels, labels) = trained_net(), digits()
    targets, attack = (labels + 3) % 10, library(net)
    attack.set_mode_targeted_by_label(quiet=True)
    classes = net(attack(pixels, targets)).argmax(1)
    correct, hit = aimed(net, pixels, labels, targets, **{"levels": [0.2]} | table)
    assert 0.1 < (classes == targets).float().mean() < 0.9
    assert (hit != (classes == targets)).float().mean() < 0.04
    assert correct.sum() <= (classes == labels).sum() + 0.02 * len(labels)
    assert not correct[hit == 1].any() and (~correct & (hit == 0)).any()


def test_targeted_square_reaches_a_target_only_if_a_linear_model_allows_it():
    linear = Wrapped(nn.Identity(), after=lambda x: x[:, :, 1, 1].clone())
    pixels = 0.25 + torch.rand(100, 3, 4, 4) / 2
    logits = linear(pixels).detach()
    labels, targets = logits.argmax(1), logits.argmin(1)
    reachable = logits.amax(1) - logits.amin(1) < 2 * 0.1
    _, hit = aimed(linear, pixels, labels, targets, method="square", levels=[0.1], queries=1000)
    assert 20 < reachable.sum() < 80 and torch.equal(hit == 1, reachable)


def test_hits_are_stored_for_every_image_whose_label_is_not_the_target(bench, workspace):
    bench.register()
    threats = {"to-3": {"method": "pgd", "target": 3, "levels": [0.001, 0.45], "repeats": 2}}
    threats |= {"fgsm": {"levels": [0.1]}}
    api.run("mine", protocol={"threats": threats}, save_examples="examples")
    series = read_run(workspace).sections[0].entries[0].outcomes
    found = read_series(workspace, series["to-3"].key, series["to-3"].files, 599)
    classes = trained_net()(digits()[0]).argmax(1).numpy()
    others = found.labels != 3
    assert np.isnan(found.hit[~others]).all() and found.correct.dtype == bool
    assert (found.hit[others, 0, 0] == (classes[others] == 3)).all()
    assert found.hit[others & ~found.clean, 1].mean() > 0.9
    assert (found.correct[~others, 1, 0] == found.clean[~others]).all()
    saved = np.load("examples/digits/mine/to-3/0-599.npz")
    assert (trained_net()(torch.tensor(saved["images"])).argmax(1) == 3).all()
    shown = make_gallery(make_boards(workspace, read_run(workspace))[0], workspace, None)
    assert {example.prediction for example in shown.rows["to-3, 0.45"]} == {"3"}
    for name, layout in (("to-3", 2), ("fgsm", 1)):
        path = Path("results/outcomes", series[name].key, series[name].files[0])
        assert f'"format": {layout}'.encode() in path.read_bytes()
        assert ("hit 0.45 #2" in pd.read_parquet(path)) == (layout == 2)
