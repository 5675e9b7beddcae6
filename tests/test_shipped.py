"""The shipped zoo against its stored outcomes."""

import os
from pathlib import Path

import numpy as np
import pyautoattack
import pytest
import torch

from benchmark import api
from benchmark.datasets.catalog import find_dataset
from benchmark.evaluation.block import Block
from benchmark.evaluation.evaluator import Evaluator
from benchmark.hardware.device import choose_device
from benchmark.store.outcomes import read_series
from benchmark.store.runs import read_run
from benchmark.workspace.layers import SHIPPED_ROOT, Workspace
from benchmark.zoo.accuracy import clean_accuracy
from benchmark.zoo.catalog import read_zoo
from benchmark.zoo.loading import load

SHIPPED = {
    name: model for name, model in read_zoo(Workspace(SHIPPED_ROOT)).items() if model.shipped
}
SAMPLE = 40
ALWAYS_REPLAYED = ("resnet18", "adv-resnet18")


def of(dataset):
    return [name for name, model in SHIPPED.items() if model.card.dataset == dataset]


def test_the_zoo_run_holds_every_cifar_model_with_no_alarm(bench):
    (board,) = bench.json("leaderboard")["boards"]
    assert (board["run"], board["images"]) == ("zoo", 10_000)
    assert sorted(model["name"] for model in board["models"]) == sorted(of("cifar10"))
    for model in board["models"]:
        assert model["rank"] and model["checks"]["cross_check"] and not model["checks"]["findings"]
        card = SHIPPED[model["name"]].card
        assert model["clean"] == pytest.approx(card.origin.clean_accuracy, abs=2e-4)


@pytest.mark.parametrize("module", ["", "-se", "-sk", "-eca", "-cbam", "-sge"])
@pytest.mark.parametrize("depth", [18, 34, 50])
def test_each_of_the_studys_models_ships_with_the_one_recipe(depth, module):
    card = SHIPPED[f"resnet{depth}{module}"].card
    assert (card.architecture, card.baseline) == (card.name, f"resnet{depth}")
    assert card.origin.recipe == SHIPPED["resnet18"].card.origin.recipe
    assert card.origin.clean_accuracy >= 0.85


def test_the_seeds_run_opens_without_the_extra_seeds_weights(bench):
    (board,) = bench.json("leaderboard seeds --by family")["boards"]
    assert [family["seeds"] for family in board["families"]] == [3] * 6
    members = {name for family in board["families"] for name in family["members"]}
    assert (board["images"], len(members - set(SHIPPED))) == (10_000, 12)
    assert "agrees for 18 of 18" in bench("leaderboard seeds").stdout
    bench("report seeds --out seeds.html")


@pytest.mark.parametrize("name", of("digits"))
def test_a_digits_model_has_its_recorded_accuracy(workspace, name):
    images, model = find_dataset("digits", workspace).images, SHIPPED[name]
    accuracy = clean_accuracy(load(model.pack()), images, len(images), choose_device())
    assert accuracy == model.card.origin.clean_accuracy


@pytest.mark.parametrize("name", of("cifar10"))
def test_a_sample_measured_again_matches_the_store_image_by_image(cifar, workspace, name):
    images = find_dataset("cifar10", workspace, cifar).images
    block = Block("", 0, images.pixels(0, SAMPLE), images.labels[:SAMPLE])
    (section,) = read_run(workspace, "zoo").sections
    (entry,) = [entry for entry in section.entries if entry.name == name]
    assert entry.identity == SHIPPED[name].identity
    evaluator, model = Evaluator(choose_device()), SHIPPED[name].pack()
    for title, threat in section.threats.items():
        if threat.is_attack and not (name in ALWAYS_REPLAYED or os.environ.get("BENCH_SLOW")):
            continue
        series = entry.outcomes[title]
        stored = read_series(workspace, series.key, series.files[:1], SAMPLE)
        again = evaluator.measure(model, block, block, threat, {}, 0, True, False)
        assert (again.labels == stored.labels).all() and (again.clean == stored.clean).all()
        # Other hardware rounds differently, which can tip an image that an attack barely fools.
        assert np.mean(again.correct != stored.correct) <= (0.02 if threat.is_attack else 0)


@pytest.mark.slow
def test_robustbench_agrees_with_pyautoattack_on_the_defended_model(cifar, workspace):
    board = api.run("adv-resnet18", protocol="robustbench", images=100, data=cifar, device="cpu")
    images = find_dataset("cifar10", workspace, cifar).images
    pixels, labels = torch.tensor(images.pixels(0, 100)), torch.tensor(images.labels[:100])
    model = load(SHIPPED["adv-resnet18"].pack())
    attack = pyautoattack.AutoAttack(model, eps=8 / 255, seed=0)
    direct = int(
        (model(attack.run_standard_evaluation(pixels, labels)[0]).argmax(1) == labels).sum()
    )
    print(f"ours {board['autoattack:8/255'][0]:.0%}, direct {direct}%")
    assert abs(round(100 * board["autoattack:8/255"][0]) - direct) <= 1


def test_the_defended_model_keeps_30_percent_under_pgd(cifar):
    Path("pgd-8.toml").write_text('[threats.pgd]\nlevels = ["8/255"]')
    board = api.run("adv-resnet18", protocol="pgd-8.toml", images=1000, data=cifar)
    assert board["rank"].tolist() == [1] and board["pgd:8/255"][0] >= 0.3
