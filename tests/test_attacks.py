import gc
import weakref
from pathlib import Path

import numpy as np
import pyautoattack
import pytest
import torch
import torchattacks
from small_models import Counting, Wrapped, digits, prepare, robust, threat, trained_net
from torch import nn

from benchmark import api
from benchmark.classifiers.gradients import input_gradient_and_margin
from benchmark.evaluation import checks, pools
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.attacking import survivors
from benchmark.messages.errors import BenchError
from benchmark.speed.searcher import SearchCopy
from benchmark.threats.levels import LINF
from benchmark.threats.methods import METHODS


def linear_problem(seed, low=0.0, high=1.0):
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Flatten(), nn.Linear(192, 2)).requires_grad_(False)
    pixels = torch.empty(1500, 3, 8, 8).uniform_(low, high)
    net[1].weight *= 20
    net[1].bias.copy_(-net[1].weight.sum(1) / 2)
    labels = net(pixels).argmax(1) ^ (torch.rand(1500) < 0.1)
    weight, bias = (part.double() for part in net[1].parameters())
    sign = (2 * labels - 1)[:, None]
    return net, pixels, labels, sign * (weight[1] - weight[0]), sign[:, 0] * (bias[1] - bias[0])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["pgd", "fgsm"])
def test_a_linear_model_gets_its_closed_form_accuracy(seed, method):
    net, pixels, labels, weight, bias = linear_problem(seed)
    levels = ["0.5/255", "1/255", "2/255", "8/255"]
    got = robust(net, pixels, labels, method=method, levels=levels)
    for level, eps in enumerate([0.5 / 255, 1 / 255, 2 / 255, 8 / 255]):
        worst = (pixels.flatten(1).double() - eps * weight.sign()).clamp(0, 1)
        exact = (worst * weight).sum(1) + bias > 0
        assert 0.05 < exact.float().mean() < 0.9
        assert torch.equal(got[:, level, 0], exact)


def test_l2_pgd_gets_the_closed_form_accuracy():
    net, pixels, labels, weight, bias = linear_problem(0, 0.2, 0.8)
    distance = ((pixels.flatten(1) * weight).sum(1) + bias) / weight.norm(dim=1)
    got = robust(net, pixels, labels, method="pgd-l2", levels=[0.1], random_start=False)
    assert torch.equal(got[:, 0, 0], distance > 0.1)


@pytest.mark.parametrize("steps_between_verdicts", [1, 5])
def test_pgd_is_as_strong_as_torchattacks_called_plainly(steps_between_verdicts):
    device = {"steps_between_verdicts": steps_between_verdicts}
    net, (pixels, labels), eps = trained_net(), digits(), 24 / 255
    examples = torchattacks.PGD(net, eps, 2.5 * eps / 20, 20, False)(pixels, labels)
    plain = net(examples).argmax(1) == labels
    ours = robust(
        net, pixels, labels, device=device, method="pgd", levels=[eps], random_start=False
    )[:, 0, 0]
    assert 0.1 < plain.float().mean() < 0.9
    assert ours.float().mean() <= plain.float().mean() + 0.003
    assert (ours != plain).float().mean() < 0.01


def test_our_gradient_points_where_cross_entropys_does():
    net, (pixels, labels) = trained_net().double(), digits()
    pixels = pixels[:50].double().requires_grad_()
    (plain,) = torch.autograd.grad(nn.functional.cross_entropy(net(pixels), labels[:50]), pixels)
    ours, _ = input_gradient_and_margin(net, pixels, labels[:50])
    assert nn.functional.cosine_similarity(ours.flatten(1), 1e9 * plain.flatten(1)).min() > 0.99999


@pytest.mark.parametrize("method", [name for name, m in METHODS.items() if m.is_attack])
def test_every_attack_fools_some_images_and_never_revives_one(method):
    net, (pixels, labels) = trained_net(), (part[:12] for part in digits())
    cheap = {"square": {"queries": 100}, "apgd": {"steps": 10}}.get(method, {})
    levels = {"pgd-l2": [0.5, 3], "autoattack": [0.4]}.get(method, [0.08, 0.4])
    got = robust(net, pixels, labels, method=method, levels=levels, repeats=2, **cheap)
    clean = net(pixels).argmax(1) == labels
    assert (got[:, 0] <= clean[:, None]).all() and (got[:, -1] <= got[:, 0]).all()
    assert got[:, -1].float().mean() < 0.3


@pytest.mark.slow
def test_autoattack_agrees_with_the_library_called_directly():
    net, (pixels, labels) = trained_net(), (part[:20] for part in digits())
    direct = pyautoattack.AutoAttack(net, eps=0.1, seed=0).run_standard_evaluation(pixels, labels)
    expected = int((net(direct[0]).argmax(1) == labels).sum())
    assert 0 < expected < 20
    assert abs(robust(net, pixels, labels, method="autoattack", levels=[0.1]).sum() - expected) <= 1


def test_an_unbounded_attack_counts_only_within_the_level():
    net, (pixels, labels) = trained_net(), (part[:30] for part in digits())
    stalled = torchattacks.DeepFool(net, steps=10)(pixels, labels)
    assert (net(stalled).argmax(1) == labels).sum() > 10  # just short of the boundary
    examples = (pixels + 1.02 * (stalled - pixels)).clamp(0, 1)
    fooled, distance = net(examples).argmax(1) != labels, (examples - pixels).abs().amax((1, 2, 3))
    table = {"method": "torchattacks:DeepFool", "levels": [0.001, 0.25], "steps": 10}
    got = robust(net, pixels, labels, **table)
    for level, eps in enumerate(table["levels"]):
        clear = (distance <= eps) | (distance > 1.02 * eps)  # else rounding at the boundary decides
        assert torch.equal(got[clear, level, 0], ~(fooled & (distance <= eps))[clear])
    assert 0 < got[:, 1].sum() < got[:, 0].sum()


def test_each_stage_of_a_worst_case_gets_only_the_survivors(monkeypatch):
    net, (pixels, labels) = trained_net(), digits()
    alone = robust(net, pixels, labels, method="fgsm", levels=[0.1])
    attacked, attack_pool = [], pools.attack_pool

    def watched(stage, state, *rest):
        attacked.extend([stage.method] * len(state.labels))
        attack_pool(stage, state, *rest)

    monkeypatch.setattr(pools, "attack_pool", watched)
    both = robust(net, pixels, labels, worst_of=["fgsm", "pgd"], levels=[0.1])
    assert attacked.count("pgd") == alone.sum()
    assert (both <= alone).all() and both.sum() < alone.sum()


def test_a_later_attack_goes_down_the_levels_and_loses_nothing(monkeypatch):
    net, (pixels, labels), levels = trained_net(), digits(), [0.02, 0.05, 0.1]
    feeble = {"method": "pgd", "steps": 1, "reach": 0.01, "random_start": False}
    attacked, attack_pool = [], pools.attack_pool

    def watched(stage, state, *rest):
        attacked.extend([stage.method] * len(state.labels))
        attack_pool(stage, state, *rest)

    monkeypatch.setattr(pools, "attack_pool", watched)
    upwards = robust(net, pixels, labels, method="fgsm", levels=levels)
    cost, attacked[:] = len(attacked), []
    assert torch.equal(
        robust(net, pixels, labels, worst_of=[feeble, "fgsm"], levels=levels), upwards
    )
    assert attacked.count("fgsm") < 0.7 * cost


@pytest.mark.parametrize("bad", [0.5 + 0.11, 1.01, -0.01, float("nan")])
def test_an_invalid_example_does_not_count(bad):
    always_wrong = Wrapped(nn.Flatten(), after=lambda x: x[:, :2] * 0 + torch.tensor([0.0, 9.0]))
    start = {1.01: 1.0, -0.01: 0.0}.get(bad, 0.5)
    pixels, labels = torch.full((2, 1, 2, 2), start), torch.zeros(2, dtype=torch.long)
    state = AttackState(prepare(always_wrong, pixels, labels), pixels, labels, 0.1, LINF)
    candidates = pixels.clone()
    candidates[0, 0, 1, 1] = bad
    state.judge(torch.arange(2), candidates)
    assert state.fooled.tolist() == [False, True]


@pytest.mark.parametrize("method", ["pgd", "pgd-l2", "pgd-margin", "fgsm", "transfer", "apgd"])
def test_a_finished_pool_is_freed_without_the_garbage_collector(method, monkeypatch):
    pools = []

    def watched(*arguments):
        state = AttackState(*arguments)
        pools.append(weakref.ref(state.pixels))
        return state

    net, (pixels, labels) = trained_net(), digits()
    monkeypatch.setattr("benchmark.evaluation.pools.AttackState", watched)
    gc.disable()
    try:
        robust(net, pixels[:20], labels[:20], method=method, levels=[0.01, 0.02])
        assert pools and all(pool() is None for pool in pools)
    finally:
        gc.enable()


def test_a_fast_copy_that_lies_cannot_fool_an_image():
    net, (pixels, labels) = trained_net(), digits()
    prepared = prepare(net, pixels, labels)
    lying = prepared.logits.around(Wrapped(net, after=lambda logits: -logits))
    prepared.searcher.quick = SearchCopy(lying, (), prepared.device, (pixels, labels))
    clean = prepared.correct(pixels, labels)
    got = survivors(prepared, threat(method="pgd", levels=[1e-5]), pixels, labels, clean, seed=0)
    assert torch.equal(got[:, 0, 0], clean)


def branching(x):
    return x if x.sum() >= 0 else -x


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: Wrapped(net, before=branching),
        lambda net: Wrapped(net, before=lambda x: x.float()),
        lambda net: Wrapped(
            net,
            before=lambda x: (x.expand(-1, 2, 8, 8) * 1).view(-1, 128)[:, :64].view(-1, 1, 8, 8),
        ),
        lambda net: Wrapped(net, before=lambda x: (x + 1000) - 1000),
    ],
    ids=["untraceable", "float32 only", "no channels-last", "ruined by bfloat16"],
)
def test_a_model_takes_the_speed_steps_that_it_can(wrap):
    pixels, labels = digits()
    table = {"method": "pgd", "levels": [0.1], "random_start": False}
    plain = robust(trained_net(), pixels, labels, fast=False, **table)
    assert (robust(wrap(trained_net()), pixels, labels, **table) != plain).float().mean() < 0.01


def test_running_out_of_memory_halves_the_batch_and_goes_on():
    def small_memory(x):
        if len(x) > 40:
            raise torch.OutOfMemoryError
        return x

    pixels, labels = digits()
    table = {"method": "pgd", "levels": [0.1], "fast": False}
    got = robust(Wrapped(trained_net(), before=small_memory), pixels, labels, **table)
    assert torch.equal(got, robust(trained_net(), pixels, labels, **table))


def test_when_art_beats_the_fast_copy_the_model_is_redone_without_it(bench, monkeypatch):
    bench.register()
    honest = bench.quick("mine")["models"][0]["threats"]["pgd"]["accuracy"]

    def misleading(original, *_):
        return original.around(Wrapped(original.model, before=lambda x: 2 * x.detach() - x)), ()

    monkeypatch.setattr("benchmark.speed.searcher.fast_copy", misleading)
    model = bench.quick("mine", "--fresh")["models"][0]
    assert model["rank"] == 1 and not model["checks"]["fast_copy"]
    assert model["threats"]["pgd"]["accuracy"] == pytest.approx(honest, abs=0.01)


def test_when_art_still_disagrees_the_model_is_unranked_and_the_run_fails(bench, monkeypatch):
    bench.register()
    monkeypatch.setattr(checks, "fooled_by_art", lambda *_: 4)
    assert "cross-check failed" in bench.error("run --models mine --protocol quick.toml")
    assert bench.json("leaderboard")["boards"][0]["models"][0]["rank"] is None


def test_saved_examples_are_lossless_valid_and_account_for_every_loss(bench):
    bench.register()
    bench.quick("mine")
    model = bench.quick("mine", "--save-examples out")["models"][0]
    saved, (pixels, labels) = np.load("out/digits/mine/pgd/0-599.npz"), digits()
    examples, index = torch.from_numpy(saved["images"]), saved["index"]
    assert examples.dtype == torch.float32 and (saved["labels"] == labels[index].numpy()).all()
    assert ((examples - pixels[index]).abs().amax((1, 2, 3)).numpy() <= saved["eps"] + 1e-6).all()
    assert (trained_net()(examples).argmax(1) != labels[index]).all()
    assert len(index) == round(
        599 * (model["clean"] - model["threats"]["pgd"]["accuracy"]["32/255"])
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('method = "torchattacks:Deepfool"', "Did you mean 'DeepFool'"),
        ('method = "torchattacks:DeepFool"\nstep = 3', "Did you mean 'steps'"),
        ('method = "torchattacks:AutoAttack"', 'Write method = "autoattack"'),
    ],
)
def test_a_library_attack_is_checked_before_any_work(table, message):
    Path("bad.toml").write_text(f"[threats.x]\nlevels = [0.1]\n{table}")
    with pytest.raises(BenchError, match=message):
        api.run("digits-resnet18", protocol="bad.toml")
    assert not Path("results").exists()


def test_a_library_attack_gets_the_level_under_its_own_name():
    net, (pixels, labels) = nn.Sequential(nn.Conv2d(3, 1, 1), trained_net()), digits()
    net[0].weight.data.fill_(1 / 3), net[0].bias.data.zero_()
    pixels, labels = pixels[:100].repeat(1, 3, 1, 1), labels[:100]
    plain = net(torchattacks.PIFGSM(net, 0.12)(pixels, labels)).argmax(1) == labels
    got = robust(net, pixels, labels, method="torchattacks:PIFGSM", levels=[0.12])
    assert plain.sum() < 70 and abs(got.sum() - plain.sum()) <= 2


def test_cw_is_as_strong_on_negative_logits():
    pixels, labels = (part[:40] for part in digits())
    table = {"method": "torchattacks:CW", "norm": "L2", "levels": [1], "steps": 60, "lr": 0.1}
    low, high = (
        robust(Wrapped(trained_net(), after=lambda z, by=by: z + by), pixels, labels, **table)
        for by in (-50, 50)
    )
    assert high.sum() < 25 and (low != high).sum() <= 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "torchattacks:OnePixel"}, "examples of torchattacks:OnePixel lie outside"),
        ({"method": "torchattacks:BIM", "alpha": "fast"}, "torchattacks:BIM failed: TypeError"),
    ],
)
def test_a_misapplied_library_attack_is_refused(table, message):
    with pytest.raises(BenchError, match=message):
        robust(trained_net(), *(part[:12] for part in digits()), levels=[0.001], **table)


def test_transfer_sends_the_best_example_of_a_source_that_apgd_cannot_fool():
    net, (pixels, labels) = trained_net(), (part[:100] for part in digits())
    pixels, labels = pixels[labels == 1], labels[labels == 1]
    lead = 15 * nn.functional.one_hot(torch.tensor(1), 10)
    target = prepare(net, pixels, labels)
    sources = {"baseline": prepare(Wrapped(net, after=lambda z: z + lead), pixels, labels)}
    attack = threat(method="transfer-apgd", steps=10, levels=[0.12])
    clean = target.correct(pixels, labels)
    assert (
        survivors(sources["baseline"], attack, pixels, labels, clean, seed=0).sum() == clean.sum()
    )
    left = survivors(target, attack, pixels, labels, clean, seed=0, sources=sources)
    assert left.sum() < clean.sum() / 2


def test_the_transfer_matrix_matches_torchattacks_called_plainly(bench):
    bench.register("a")
    bench.register("b", seed=1)
    matrix = bench.json("transfer --models a,b --eps 24/255")["accuracy"]
    nets, (pixels, labels), eps = {"a": trained_net(0), "b": trained_net(1)}, digits(), 24 / 255
    for source, net in nets.items():
        examples = torchattacks.PGD(net, eps, 2.5 * eps / 20, 20)(pixels, labels)
        for target, judge in nets.items():
            plain = float((judge(examples).argmax(1) == labels).float().mean())
            assert matrix[source][target] == pytest.approx(plain, abs=0.015)
    assert matrix["a"]["b"] > matrix["b"]["b"] + 0.05
    assert bench.json("leaderboard")["boards"][0]["run"] == "zoo"


@pytest.mark.parametrize("settings", [{}, {"steps": 40, "reach": 1}, {"method": "pgd-l2"}])
def test_giving_up_and_leaping_save_gradients_and_change_no_outcome(settings, monkeypatch):
    net, pixels, labels, *_ = linear_problem(0, 0.2, 0.8)
    table = {"method": "pgd", "levels": [0.1 if "method" in settings else 0.01]} | settings
    quick, patient = Counting(net), Counting(net)
    got = robust(quick, pixels, labels, fast=False, **table)
    monkeypatch.setattr(pools, "FEWEST_STEPS", 1000)
    monkeypatch.setattr("benchmark.speed.live_rows.LEAP_FACTOR", torch.inf)
    expected = robust(patient, pixels, labels, fast=False, **table)
    assert 0.1 < got.float().mean() < 0.8 and (got != expected).sum() <= 2
    assert quick.rows < 0.6 * patient.rows


def test_pgd_does_not_give_up_where_the_loss_starts_flat():
    class FlatThenSteep(nn.Module):
        def forward(self, x):
            rise = x.mean((1, 2, 3)) - 0.5
            return torch.stack([0 * rise, -10 + rise + 400 * (rise - 0.06).relu()], 1)

    pixels, labels = torch.full((200, 1, 8, 8), 0.5), torch.zeros(200, dtype=torch.long)
    assert not robust(FlatThenSteep(), pixels, labels, method="pgd", levels=[0.1]).any()
