"""A check depends on the model, its baselines, the data and the protocol, and on nothing else."""

import json
from pathlib import Path

import pytest
import torch
from small_models import MODEL_FILE, Wrapped, digits, prepare, trained_net
from torch import nn

from benchmark import api
from benchmark.evaluation import evaluator
from benchmark.evaluation.evaluator import Evaluator
from benchmark.evaluation.finite_differences import Slopes

VARIANTS = """
class Rounded(Net):
    def forward(self, x):
        return super().forward((x * 255).round() / 255)

class Sigmoid(Net):
    def forward(self, x):
        return super().forward(x).sigmoid()
"""


@pytest.fixture
def register(bench):
    Path("net.py").write_text(MODEL_FILE + VARIANTS)
    bench.register("twin")
    command = "register net.pt --dataset digits --normalize none --baseline twin"
    return lambda kind: bench(command, f"--name {kind.lower()} --arch net.py:{kind}")


def stored_checks():
    return {path: path.read_bytes() for path in Path("results/checks").rglob("*.json")}


def test_a_transfer_shows_a_failed_check_and_leaves_it_standing(bench, register):
    register("Rounded")
    before, stored = bench.quick("rounded", "--images 50")["models"], stored_checks()
    matrix = bench.json("transfer --models rounded,twin --images 50")
    assert list(matrix["failed_checks"]) == ["rounded"]
    assert "rounded failed a check" in bench("transfer --models twin,rounded --images 50").stdout
    assert "is zero" in bench("transfer --models twin,rounded --images 50 --format csv").stdout
    bench("report transfer --out t.html")
    assert "rounded failed a check" in Path("t.html").read_text()
    assert stored_checks() == stored
    assert bench.quick("rounded", "--images 50")["models"] == before


def test_checks_under_another_baseline_do_not_replace_the_cards(bench, register, monkeypatch):
    register("Sigmoid")
    bench.register("other", seed=1)
    transferred_from, run_checks = [], evaluator.run_checks

    def watched(prepared, pixels, labels, baselines):
        transferred_from.append(len(baselines))
        return run_checks(prepared, pixels, labels, baselines)

    monkeypatch.setattr(evaluator, "run_checks", watched)
    for options in ("--baseline other", "", "--baseline other", ""):
        bench.quick("sigmoid", "--images 30", options)
    assert transferred_from == [2, 0, 1, 0]  # each with its baseline, once


def test_finished_checks_survive_a_kill(bench, monkeypatch):
    bench.register()
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "measure", lambda *_, **__: (_ for _ in ()).throw(SystemExit))
        bench.invoke("run --models mine --protocol quick.toml --images 30")
    stored = stored_checks()
    assert len(stored) == 1 and not Path("results/outcomes").exists()
    assert bench.quick("mine", "--images 30")["measured_units"] == 2
    assert stored_checks() == stored


def test_attacks_on_a_squashed_output_are_not_reused_once_its_logits_are_found(
    bench, register, monkeypatch
):
    register("Sigmoid")
    with monkeypatch.context() as patch:
        patch.setattr("benchmark.classifiers.logits.find_tap", lambda *_: None)
        patch.setattr("benchmark.store.checks.CHECKS_VERSION", 1)
        bench.quick("sigmoid")
    board = bench.quick("sigmoid")
    assert board["measured_units"] == 1
    mine, twins = (board["by_name"][n]["threats"]["pgd"]["accuracy"] for n in ("sigmoid", "twin"))
    assert mine == pytest.approx(twins, abs=0.01)


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.members = nn.ModuleList([trained_net(0), trained_net(1)])

    def forward(self, x):
        return sum(member(x) for member in self.members).tanh()


def test_the_tap_passes_over_a_member_that_agrees_on_every_clean_image():
    net, (pixels, labels) = Ensemble().eval(), digits()
    first, second = (member(pixels) for member in net.members)
    agreed = (first.argmax(1) == labels) & (second.argmax(1) == labels)
    logits = prepare(net, pixels[agreed], labels[agreed]).logits
    assert torch.allclose(logits(pixels), logits.scale * (first + second), atol=1e-4)


@pytest.mark.parametrize("after", [lambda z: z, lambda z: z * 3 + 1, lambda z: z.log_softmax(1)])
def test_an_output_that_is_as_good_as_the_logits_gets_no_tap(after):
    assert prepare(Wrapped(trained_net(), after=after), *digits()).logits.tap is None


def test_one_logit_is_read_from_before_its_sigmoid():
    def both_classes(z):
        p = (z[:, :1] - z[:, 1:2]).sigmoid()
        return torch.cat([p, 1 - p], 1)

    net, (pixels, labels) = trained_net(), digits()
    logits = prepare(Wrapped(net, after=both_classes), pixels, labels % 2).logits
    gap, plain = (z[:, 0] - z[:, 1] for z in (logits(pixels), net(pixels)))
    assert torch.allclose(gap, 2 * logits.scale * plain, atol=1e-4)


def test_a_weak_attack_is_shown_beside_what_pgd_margin_leaves(bench):
    bench.register()
    Path("own.toml").write_text(
        '[threats.weak]\nmethod = "pgd"\nsteps = 1\nreach = 0.1\nlevels = ["1/255", "32/255"]\n'
        '[threats.fair]\nmethod = "pgd"\nlevels = ["32/255"]\n'
        '[threats.pgd-margin]\nlevels = ["1/255", "32/255"]'
    )
    (model,) = bench.json("run --models mine --protocol own.toml --images 100")["boards"][0][
        "models"
    ]
    ((name, weak),) = model["weak_attacks"].items()
    assert (name, weak["level"]) == ("weak", "32/255")
    left = {name: threat["accuracy"]["32/255"] for name, threat in model["threats"].items()}
    assert (weak["accuracy"], weak["under_margin"]) == (left["weak"], left["pgd-margin"])
    shown = " ".join(bench("leaderboard").stdout.split())
    assert f"where pgd-margin leaves {left['pgd-margin']:.0%}" in shown and "ART" not in shown
    assert "too weak" in bench.json("compare latest latest")["differences"][0]


def test_our_own_protocols_need_no_yardstick(bench):
    bench.register()
    (board,) = json.loads(bench("run --models mine --images 20 --format json").stdout)["boards"]
    assert board["rank_by"] == "pgd-margin" and not Path("results/yardsticks").exists()
    assert list(board["models"][0]["threats"])[1:] == [
        "pgd",
        "pgd-paper",
        "gaussian",
        "salt-pepper",
    ]


def test_under_strong_a_masking_model_that_is_its_own_baseline_does_not_win():
    rounded = Wrapped(trained_net(), before=lambda x: (x * 255).round() / 255)
    Path("s.toml").write_text(
        '[threats.s]\nworst_of = ["pgd-margin", {method = "square", queries = 20}]\nlevels = [0.2]'
    )
    options = {"dataset": "digits", "normalize": "none", "protocol": "s.toml", "images": 50}
    both = api.run({"rounded": rounded, "twin": trained_net()}, baseline="rounded", **options)
    assert both.set_index("name")["rank"].to_dict() == {"twin": 1, "rounded": 2}
    assert api.run({"rounded": rounded}, baseline="rounded", **options)["rank"].isna().all()


@pytest.mark.parametrize("is_honest", [True, False])
def test_a_model_that_is_rough_from_kinks_is_judged_by_its_gradient(is_honest):
    def bent(x):
        return x.abs() if is_honest else x + (x.abs() - x).detach()

    hidden = Wrapped(
        nn.Sequential(nn.Flatten(), nn.Linear(192, 500, bias=False)), lambda x: x - 0.5, bent
    )
    net, pixels = (
        nn.Sequential(hidden, nn.Linear(500, 10, bias=False)),
        0.5 + 2e-4 * torch.randn(20, 3, 8, 8),
    )
    labels = net(pixels).argmax(1)
    false = Slopes(prepare(net, pixels, labels), pixels, labels).belie_the_gradient()
    assert not false.any() if is_honest else false.sum() > 15
