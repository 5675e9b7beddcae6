"""Randomised models: measured as a mean over fresh draws, or left unranked."""

import json
import random
from pathlib import Path

import numpy as np
import pyautoattack
import pytest
import torch
from small_models import MODEL_FILE, Wrapped, digits, prepare, threat, trained_net
from torch import nn

from benchmark import api
from benchmark.evaluation.checks import run_checks
from benchmark.evaluation.randomised import shares_under_attack
from benchmark.evaluation.results import Checks, Finding
from benchmark.store.checks import write_check

SIGMA, EPS = 0.1, 0.015
NOISY = """
import torch
class Noisy(Net):
    def forward(self, x):
        return super().forward(x + 0.1 * torch.randn_like(x))
"""


def noisy(net, sigma=SIGMA):
    return Wrapped(net, before=lambda x: x + sigma * torch.randn_like(x))


def shares(net, pixels, labels, targets=None, **table):
    prepared, attack = prepare(net, pixels, labels), threat(**table)
    sources = {"baseline": prepared}
    return shares_under_attack(
        prepared, attack, pixels, labels, seed=0, fresh_seed=1, sources=sources, targets=targets
    )


@pytest.mark.parametrize(
    "table",
    [
        {"method": "pgd-margin"},
        {"method": "curve"},
        {"method": "pgd", "restarts": 3},
        {"method": "pgd", "target": "random"},
        {"method": "apgd", "steps": 10},
        {"method": "transfer"},
    ],
)
def test_a_noisy_linear_model_has_its_known_accuracy(table):
    linear, pixels = nn.Sequential(nn.Flatten(), nn.Linear(64, 2)), torch.rand(1000, 1, 8, 8)
    pixels = 0.2 + 0.6 * pixels
    linear[1].bias.data -= linear(pixels).detach().mean(0)
    logits, slope = linear(pixels).detach(), linear[1].weight.detach().diff(dim=0)
    labels, margins = logits.argmax(1), logits.diff().abs()[:, 0]
    expected = torch.special.ndtr((margins - EPS * slope.abs().sum()) / (SIGMA * slope.norm()))
    targets = 1 - labels if "target" in table else None
    right, hit = shares(noisy(linear), pixels, labels, targets, levels=[EPS], **table)
    assert 0.3 < expected.mean() < 0.7
    assert abs(right.mean() - expected.mean()) < 0.01
    assert (right.flatten() - expected).abs().max() < 0.35
    assert hit is None or torch.allclose(hit, 1 - right)


def test_pgd_margin_is_as_strong_as_autoattack_for_randomised_models():
    net, (pixels, labels) = noisy(trained_net(), 0.15).eval(), (part[:60] for part in digits())
    library = pyautoattack.AutoAttack(net, eps=0.1, seed=0, version="rand")
    library.apgd.n_iter = 20
    examples = library.run_standard_evaluation(pixels, labels)[0]
    theirs = np.mean([(net(examples).argmax(1) == labels).numpy() for _ in range(64)])
    ours = shares(net, pixels, labels, method="pgd-margin", levels=[0.1])[0].mean()
    assert 0.1 < ours <= theirs


def half_blind(x):
    return x.where(torch.arange(x.shape[3]) % 3 > 0, x.detach())


def with_noise(x):
    return x + 0.05 * torch.randn_like(x)


OWN_GENERATOR = np.random.default_rng(0)
FINDINGS = {
    "torch": (with_noise, None),
    "numpy": (lambda x: x + torch.tensor(np.random.normal(0, 0.05, x.shape)).float(), None),
    "once-a-call": (lambda x: x * random.uniform(0.8, 1), None),
    "own-generator": (lambda x: x + OWN_GENERATOR.normal(0, 0.05), "random"),
    "batch": (lambda x: with_noise(x) - x.mean(0) / 3, "batch"),
    "rounded": (lambda x: (with_noise(x) * 255).round() / 255, "gradient"),
    "half-blind": (lambda x: with_noise(half_blind(x)), "slopes"),
    "backwards": (lambda x: with_noise(2 * x.detach() - x), "unbounded"),
    "noisy-gradient": (
        lambda x: with_noise(x) + (x - x.detach()) * 30 * torch.randn_like(x),
        "gradient",
    ),
}


@pytest.mark.parametrize("name", FINDINGS)
def test_randomness_hides_no_other_fault(name):
    (before, expected), (pixels, labels) = FINDINGS[name], (part[:100] for part in digits())
    prepared = prepare(Wrapped(trained_net(), before=before), pixels, labels)
    checks = run_checks(prepared, pixels, labels, [prepare(trained_net(), pixels, labels)])
    assert next((finding.check for finding in checks.findings), None) == expected
    assert bool(prepared.draws) == (expected != "random")


def test_what_an_earlier_release_stored_of_a_randomised_model_is_not_reused(
    bench, workspace, monkeypatch
):
    bench.register()
    Path("noisy.py").write_text(MODEL_FILE + NOISY)
    bench("register net.pt --arch noisy.py:Noisy --dataset digits --normalize none",
          "--name noisy --baseline noisy")  # fmt: skip
    with monkeypatch.context() as patch:
        patch.setattr("benchmark.evaluation.prepared_model.varies", lambda *_: False)
        bench.quick("noisy", "--images 40")
    (stored,) = Path("results/checks").rglob("*.json")
    reason = "the model's outputs change between calls on the same images"
    old = Checks(images=200, findings=(Finding(check="random", reason=reason),))
    write_check(workspace, str(stored.parent), old)

    board = bench.quick("noisy", "--images 40")
    assert board["measured_units"] == 2 and board["models"][0]["rank"] == 1
    entry = json.loads(Path("results/runs/latest.json").read_text())["sections"][0]["entries"][0]
    assert entry["checks"]["draws"] >= 4
    assert bench.quick("noisy", "--images 40")["reused_units"] == 2
    stored, fresh = (
        api.run("noisy", protocol="quick.toml", images=40, fresh=fresh) for fresh in (False, True)
    )
    assert stored.equals(fresh) and (40 * stored["clean"][0]) % 1


@pytest.mark.parametrize(("share", "factor"), [(0.5, -1), (0.1, -100), (0.0, -1)])
def test_a_gradient_that_is_false_on_only_some_draws_is_caught(share, factor):
    def bent(x):
        x = x + 0.05 * torch.randn_like(x)
        return x.detach() + (x - x.detach()) * (factor if torch.rand(()) > 1 - share else 1)

    pixels, labels = (part[:60] for part in digits())
    prepared = prepare(Wrapped(trained_net(), before=bent), pixels, labels)
    prepared.agreement = 1  # as when two averages agree by chance
    found = [finding.check for finding in run_checks(prepared, pixels, labels, []).findings]
    assert "slopes" in found if share else not found
