"""`pgd-margin` against answers known without it."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torchattacks
from small_models import Counting, digits, prepare, robust, trained_net
from torch import nn

from benchmark import api
from benchmark.classifiers.soft_gradients import SoftGradients
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.schedule import attack_margins
from benchmark.threats.levels import LINF


def linear_model(classes, seed, low=0.0, high=1.0):
    """Classes differ in the size of their weights, so the nearest is often not the easiest."""
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Flatten(), nn.Linear(192, classes)).requires_grad_(False)
    net[1].weight *= 20 * (1 + torch.rand(classes, 1))
    net[1].bias.copy_(-net[1].weight.sum(1) / 2)
    pixels = torch.empty(min(300, 60_000 // classes), 3, 8, 8).uniform_(low, high)
    labels = net(pixels).argmax(1)
    weight, bias = (part.double() for part in net[1].parameters())
    return net, pixels, labels, weight[labels, None] - weight, bias[labels, None] - bias


def leads(margins, labels):
    return (margins.scatter(1, labels[:, None], 1) > 0).all(1)


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (3, 1), (10, 2), (10, 3), (1000, 4)])
def test_a_linear_model_gets_its_closed_form_accuracy(classes, seed):
    net, pixels, labels, weight, bias = linear_model(classes, seed)
    levels = [1 / 255, 2 / 255]
    got = robust(net, pixels, labels, method="pgd-margin", levels=levels)
    for level, eps in enumerate(levels):
        worst = (pixels.flatten(1)[:, None] - eps * weight.sign()).clamp_(0, 1)
        exact = leads(worst.mul_(weight).sum(2) + bias, labels)
        assert 0.1 < exact.float().mean() < 0.95
        assert torch.equal(got[:, level, 0], exact)


@pytest.mark.parametrize("classes", [2, 10])
def test_and_under_l2(classes):
    net, pixels, labels, weight, bias = linear_model(classes, 0, 0.2, 0.8)
    margins = (pixels.flatten(1)[:, None] * weight).sum(2) + bias - 0.08 * weight.norm(dim=2)
    got = robust(net, pixels, labels, method="pgd-margin", norm="L2", levels=[0.08])
    assert 0.1 < got.float().mean() < 0.9
    assert torch.equal(got[:, 0, 0], leads(margins, labels))


def test_a_far_class_that_is_easy_to_reach_is_found():
    net = nn.Sequential(nn.Flatten(), nn.Linear(4, 3)).requires_grad_(False)
    net[1].weight.copy_(torch.tensor([[0.0, 0, 0, 0], [20, 0, 0, 0], [0, 200, 0, 0]]))
    net[1].bias.copy_(torch.tensor([0, -10 - 15, -100 - 40.0]))  # margins of 15 and 40 at grey
    pixels, labels = torch.full((1, 1, 2, 2), 0.5), torch.zeros(1, dtype=torch.long)
    got = robust(net, pixels, labels, method="pgd-margin", levels=[0.19, 0.45])
    assert got.flatten().tolist() == [True, False]


@pytest.mark.parametrize("norm", ["Linf", "L2"])
def test_it_leaves_no_more_than_apgd_and_its_targeted_form(norm):
    net, (pixels, labels) = trained_net(), (part[:200] for part in digits())
    eps, left = {"Linf": 0.1, "L2": 0.5}[norm], net(pixels).argmax(1) == labels
    for attack in (torchattacks.APGD, torchattacks.APGDT):
        left &= net(attack(net, norm, eps, 30)(pixels, labels)).argmax(1) == labels
    got = robust(net, pixels, labels, method="pgd-margin", norm=norm, levels=[eps])
    assert 20 < got.sum() <= left.sum() + 1 < 180  # half a point; rounding differs between CPUs


def test_a_flat_loss_gets_more_steps_than_a_smooth_one_and_is_seen_through():
    """Each pixel is cut off below 0.7, so a grey image has no gradient at all."""
    torch.manual_seed(0)
    pixels, labels = torch.empty(100, 1, 6, 6).uniform_(0.4, 0.5), torch.zeros(100).long()

    def spent(threshold, bias):
        net = nn.Sequential(nn.Flatten(), nn.Linear(36, 36), nn.ReLU(), nn.Linear(36, 2))
        net.requires_grad_(False)
        net[1].weight.copy_(torch.eye(36))
        net[1].bias.fill_(-threshold)
        net[3].weight.copy_(torch.stack([torch.zeros(36), torch.ones(36)]))
        net[3].bias.copy_(torch.tensor([bias, 0]))
        state = AttackState(prepare(net, pixels, labels), pixels, labels, 0.3, LINF)
        gradients = attack_margins(state, 0).gradients.float().mean()
        exact = (pixels + 0.3 - threshold).relu().sum((1, 2, 3)) > bias
        assert 20 < exact.sum() < 80 and (state.fooled != exact).sum() <= 1
        return gradients

    assert spent(0.7, 1.8) > spent(0, 27.0)


@pytest.mark.parametrize(
    "activation", [nn.ReLU(), nn.ReLU(inplace=True), torch.Tensor.relu_, nn.Hardtanh(0, 9)]
)
def test_a_soft_backward_pass_keeps_the_values_and_gives_the_secant(activation):
    x = torch.tensor([[-3.0, -1.0, 1.0, 3.0]], requires_grad=True)  # of mean size 2
    with SoftGradients(1):
        y = activation(x * 1)
    assert y.tolist() == [[0, 0, 1, 3]]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [[0, 0.25, 0.75, 1]]


def test_outcomes_are_the_same_in_one_thread_and_in_two():
    net, (pixels, labels) = trained_net(), digits()
    table = {"method": "pgd-margin", "levels": [0.1]}
    one, two = (robust(net, pixels, labels, device={"attack_threads": n}, **table) for n in (1, 2))
    assert torch.equal(one, two)


def test_a_class_with_a_logit_of_minus_infinity_is_no_rival():
    net, (pixels, labels) = trained_net(), (part[:100] for part in digits())
    padded = nn.Sequential(net, nn.ConstantPad1d((0, 2), -torch.inf))
    table = {"method": "pgd-margin", "levels": [0.1]}
    plain = robust(net, pixels, labels, **table)
    assert (robust(padded, pixels, labels, **table) != plain).sum() <= 1


@pytest.mark.parametrize(
    ("file", "images", "proven", "best_attack"),
    [
        ("cifar_cnn_a_adv4", "cifar-200", 48.5, 49.5),
        ("cifar_cnn_a_mix4", "cifar-200", 56.5, 57.5),
        ("mnist_cnn_a_adv", "mnist-200", 76.0, 76.5),
    ],
)
def test_published_defences_land_between_their_proof_and_the_best_attack(
    cifar, file, images, proven, best_attack
):
    if not (folder := cifar.parent / "defended").exists():
        pytest.skip("needs the published defences beside BENCH_DATA")
    options = {"mean": (0.491373, 0.482353, 0.446667), "std": (0.247059, 0.243529, 0.261569)}
    level = "2/255"
    if "mnist" in file:
        options, level = {"normalize": "none", "arch_args": {"channels": 1, "side": 28}}, "0.3"
    options |= {"arch": f"{folder}/small_cnns.py:four_layer", "dataset": folder / f"{images}.npz"}
    api.register(folder / f"{file}.model", name="m", **options)
    Path("p.toml").write_text(f'[threats.pgd-margin]\nlevels = ["{level}"]')
    (row,) = api.run("m", protocol="p.toml").to_dict("records")
    assert (row["rank"], row["notes"]) == (1, "")
    assert proven <= np.round(100 * row[f"pgd-margin:{level}"], 1) <= best_attack + 0.5


def test_keeping_the_clean_gradients_saves_work_and_changes_no_outcome(monkeypatch):
    def attacked():
        net = Counting(trained_net())
        table = {"method": "pgd-margin", "levels": [0.02, 0.04, 0.06], "fast": False}
        return robust(net, *(part[:100] for part in digits()), **table), net.rows

    got, rows = attacked()
    monkeypatch.setattr("benchmark.evaluation.attacking.CleanGradients", lambda images: None)
    expected, all_rows = attacked()
    assert torch.equal(got, expected) and rows < 0.95 * all_rows
