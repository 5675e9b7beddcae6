import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from small_models import MODEL_FILE, digits, robust, trained_net
from torch import nn

from benchmark import api
from benchmark.evaluation.evaluator import Evaluator
from benchmark.store.runs import read_run
from benchmark.threats.levels import L2, LINF, SIGMA, level_value
from benchmark.threats.round_levels import Decline, coarse_grid, even_grid

# It magnifies any change to the digits' 17 grey levels, and so falls far below the usual levels.
BRITTLE = """
class Brittle(Net):
    def forward(self, x):
        return super().forward(x + 100 * (x - (x * 16).round().detach() / 16))
"""


@pytest.mark.parametrize(("norm", "dual", "step"), [("Linf", 1, 0.004), ("L2", 2, 0.03)])
def test_the_curve_finds_each_images_distance_to_a_linear_boundary(norm, dual, step):
    linear, pixels = nn.Sequential(nn.Flatten(), nn.Linear(64, 5)), torch.rand(300, 1, 8, 8)
    pixels = 0.3 + 0.4 * pixels
    logits, weights = linear(pixels).detach(), linear[1].weight.detach()
    labels = logits.argmax(1)
    gaps = logits.amax(1, True) - logits
    distance = (gaps / (weights[labels, None] - weights).norm(dual, 2)).nan_to_num(9).amin(1)
    levels = step * torch.arange(1, 11)
    got = robust(linear, pixels, labels, method="curve", norm=norm, levels=levels.tolist())
    expected = distance[:, None] > levels
    assert len(expected.sum(0).unique()) > 6
    assert (got[:, :, 0] != expected).sum() <= 2 and (got[:, :, 0] >= expected).all()


def test_the_curve_is_within_a_point_of_pgd_margin_at_each_level():
    net, (pixels, labels), levels = trained_net(), digits(), [at / 60 for at in range(1, 11)]
    curve = robust(net, pixels, labels, method="curve", levels=levels).float().mean((0, 2))
    for level, accuracy in zip(levels, curve, strict=True):
        alone = robust(net, pixels, labels, method="pgd-margin", levels=[level]).float().mean()
        assert abs(accuracy - alone) <= 0.01


def test_a_curve_has_round_points_wilson_bands_and_each_images_level(bench):
    bench.register()
    bench.register("other", seed=1, baseline="mine")
    points = api.curve("other", images=100, points=5)
    assert points["model"].unique().tolist() == ["other"] and len(points) == 6
    assert np.allclose(np.diff(points["eps"]), points["eps"][1])
    assert points["accuracy"].is_monotonic_decreasing and points["accuracy"].iloc[-1] < 0.1
    each = api.curve("other", images=100, points=5, per_image=True)
    for point in points.itertuples():
        assert (each["eps"] > point.eps).mean() == pytest.approx(point.accuracy)
        band = binomtest(round(100 * point.accuracy), 100).proportion_ci(method="wilson")
        assert (point.low, point.high) == pytest.approx(tuple(band), abs=1e-9)
    shown = bench("curve --models other --images 100 --points 5 --out curve.png")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    assert "0 units measured" in shown.stderr and points["level"][5] in shown.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("curve --points 3 --levels 0.1", "not both"),
        ("curve --points 0", "from 1 to 32"),
        ("curve --out curve.txt", "must end in .png"),
        ("curve --norm L1", "Unknown norm"),
        ("curve --levels 8", 'Did you mean "8/255"'),
        ("run --levels 4,8", 'Did you mean "4/255"'),
        ("run --levels ,", "--levels is empty"),
        ("run --levels atuo", "Bad --levels"),
        ("run --only gausian", "Did you mean 'gaussian'"),
        ("run --only gaussian --rank-by pgd", "no threat 'pgd' to rank by"),
    ],
)
def test_bad_options_are_refused_before_any_work(bench, command, message):
    assert message in bench.error(command, "--models digits-resnet18")
    assert not Path("results").exists()


def test_levels_go_to_the_threats_that_share_them_and_are_recorded(bench, workspace):
    bench.register()
    only = "pgd,pgd-margin,gaussian"
    bench(f"run --models mine --images 30 --levels 2/255,1/255 --only {only} --baseline mine")
    run = read_run(workspace)
    assert {name: each.levels for name, each in run.sections[0].threats.items()} == {
        "pgd-margin": ("1/255", "2/255"),
        "pgd": ("1/255", "2/255"),
        "gaussian": ("40", "60", "80"),
    }
    assert run.options == {"--levels": "2/255,1/255", "--only": only, "--baseline": "mine"}
    assert not Path("results/yardsticks").exists()


@pytest.mark.parametrize("threat", ["pgd-margin", "gaussian"])
def test_found_levels_keep_three_quarters_a_half_and_a_quarter(bench, workspace, threat):
    bench.register()
    (row,) = api.run("mine", levels="auto", only=threat).to_dict("records")
    levels = read_run(workspace).options["--levels"].split(",")
    kept = [row[f"{threat}:{level}"] / row["clean"] for level in levels]
    assert kept == pytest.approx([0.75, 0.5, 0.25], abs=0.11)


def test_levels_are_found_on_a_cliff_with_few_digits():
    def decline(grid):
        levels = [level_value(level) for level in grid]
        return Decline(LINF, levels, np.interp(levels, [0.3, 0.34], [0.97, 0]).tolist())

    coarse = decline(coarse_grid(LINF))
    levels = decline(coarse.fine_grid(coarse.shares())).round_levels(coarse.shares())
    assert levels == ["79/255", "81/255", "84/255"]


def test_grids_stay_on_their_scale():
    assert even_grid(0.49, 10, LINF)[-1] == "120/255" and even_grid(0.9, 4, L2)[0] == "0.25"
    assert level_value(coarse_grid(SIGMA)[0]) >= 1


def test_useless_levels_are_replaced_whatever_ran_before(bench, workspace):
    bench.register()
    Path("brittle.py").write_text(MODEL_FILE + BRITTLE)
    bench("register net.pt --arch brittle.py:Brittle --dataset digits --normalize none",
          "--name brittle --baseline brittle")  # fmt: skip
    command = "run --models brittle --images 60 --only pgd-margin"
    assert "Switching" not in bench("run --models mine --images 60 --only pgd-margin").stderr
    assert "Switching" not in bench(command, "--levels 16/255").stderr
    assert "Switching to --levels auto" in bench(command, "--name kept").stderr
    first = read_run(workspace)
    assert first.sections[0].threats["pgd-margin"].values[-1] < 4 / 255
    again = "api.run('brittle', images=60, only='pgd-margin', name='kept')"
    code = f"import sys; from benchmark import api; {again}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert read_run(workspace).outcomes_and_ranking() == first.outcomes_and_ranking()


def test_a_model_whose_weights_vanish_during_the_run_fails_alone(bench, monkeypatch):
    for seed, name in enumerate("abcde"):
        bench.register(name, seed=seed % 2, baseline="a")
    check = Evaluator.check

    def meddling(*arguments, **named):
        Path("checkpoints/e.safetensors").unlink(missing_ok=True)
        return check(*arguments, **named)

    monkeypatch.setattr(Evaluator, "check", meddling)
    board = api.run("a,b,e", protocol="quick.toml", images=30).set_index("name")
    assert "Cannot read" in board.loc["e", "notes"] and board["rank"].notna()[["a", "b"]].all()
