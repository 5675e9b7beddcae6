"""A user's attack or corruption in a protocol."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchattacks
from small_models import digits, trained_net

from benchmark import api
from benchmark.messages.errors import BenchError

ATTACKS = """
import numpy as np
import torch

def fgsm(model, images, labels, eps, *, reach: float = 1.0, targets=None):
    from helpers.signs import sign
    images.requires_grad_()
    loss = torch.nn.functional.cross_entropy(model(images), labels if targets is None else targets)
    step = sign(torch.autograd.grad(loss if targets is None else -loss, images)[0])
    return (images + reach * eps * step).clamp(0, 1)

def vandal(model, images, labels, eps):
    for weights in model.parameters():
        weights.zero_()
    clean = images.clone()
    images.zero_(), labels.zero_(), torch.set_grad_enabled(False)
    return clean

def broken(model, images, labels, eps):
    return model(images[:, :, :3])

def shift(images, level, table):
    return (images.numpy() + level * np.load(table)).clip(0, 1)

def secretive(images, level, folder):
    return (images + float(open(folder.rstrip("?") + "/amount").read())).clamp(0, 1)

def noise(images, level, sigma):
    return (images + level * sigma * torch.randn_like(images)).clamp(0, 1)
"""
EPS = 0.1


@pytest.fixture(autouse=True)
def files(bench, isolated):
    bench.register()
    Path("lab/helpers").mkdir(parents=True)
    Path("lab/mine.py").write_text(ATTACKS)
    Path("lab/helpers/signs.py").write_text("def sign(x):\n    return x.sign()\n")


def run(models="mine", **table):
    protocol = {"threats": {"t": {"levels": [EPS]} | table}}
    return api.run(models, protocol=protocol, images=100).set_index("name")


def accuracy(images):
    return (trained_net()(images).argmax(1) == digits()[1][:100]).float().mean().item()


def test_an_attack_is_judged_like_the_librarys_and_measured_again_when_its_code_changes(bench):
    Path("lab/p.toml").write_text(f'[threats.t]\nmethod = "mine.py:fgsm"\nlevels = [{EPS}]')
    command = "run --models mine --protocol lab/p.toml --images 100"
    (board,) = bench.json(command)["boards"]
    plain = torchattacks.FGSM(trained_net(), EPS)(*(part[:100] for part in digits()))
    assert board["models"][0]["threats"]["t"]["accuracy"]["0.1"] == pytest.approx(accuracy(plain))
    Path("lab").rename("moved")
    again = "api.run('mine', protocol='moved/p.toml', images=100)"
    code = f"import sys; from benchmark import api; {again}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    Path("moved/helpers/signs.py").write_text("def sign(x):\n    return 0 * x\n")
    result = bench(command.replace("lab", "moved"))
    assert "1 units measured" in result.stderr and "too weak" in result.stdout


def test_an_attack_can_be_targeted_or_part_of_a_worst_case():
    own = {"method": "lab/mine.py:fgsm"}
    for more in ({"target": 3}, {}):
        ours, theirs = run(method="fgsm", **more), run(worst_of=[own, "fgsm"], **more)
        assert ours["t:accuracy"].equals(theirs["t:accuracy"])
    assert run(**own, target=3)["t:accuracy"].equals(run(method="fgsm", target=3)["t:accuracy"])


def test_an_attack_can_spoil_neither_the_model_nor_the_images():
    expected = run(method="fgsm")["t:accuracy"]
    assert run(worst_of=["lab/mine.py:vandal", "fgsm"])["t:accuracy"].equals(expected)


def test_a_file_that_a_setting_names_is_part_of_the_key_and_its_path_is_not():
    table = Path("table.npy").resolve()
    for value in (-4, 4):
        np.save(table, np.full((8, 8), value / 100))
        row = run(method="lab/mine.py:shift", kind="corruption", levels=[10], table=str(table))
        shifted = (digits()[0][:100] + value / 10).clamp(0, 1)
        assert row["t:10"]["mine"] == pytest.approx(accuracy(shifted))
    stored = Path("results/runs/latest.json").read_text()
    (stage,) = json.loads(stored)["sections"][0]["threats"]["t"]["stages"]
    assert (stage["method"], stage["settings"]) == ("mine.py:shift", {"table": "table.npy"})


def test_what_hangs_on_a_closure_or_an_unnamed_file_is_measured_anew():
    secret = {"method": "lab/mine.py:secretive", "folder": f"{Path.cwd()}?"}
    for amount in (0.0, 0.7):
        Path("amount").write_text(str(amount))
        expected = pytest.approx(accuracy((digits()[0][:100] + amount).clamp(0, 1)))
        closure = {"method": lambda x, level, by=amount: (x + by).clamp(0, 1)}
        for table in (secret, closure):
            assert run(kind="corruption", **table)["t:accuracy"]["mine"] == expected


def test_a_function_that_reads_the_environment_is_measured_anew(monkeypatch):
    Path("env.py").write_text("import os\ndef f(x, level): return x * float(os.environ['BY'])")
    for by in (1, 0):
        monkeypatch.setenv("BY", str(by))
        expected = pytest.approx(accuracy(digits()[0][:100] * by))
        assert run(kind="corruption", method="env.py:f")["t:accuracy"]["mine"] == expected


def test_workers_get_the_code_and_every_model_the_same_noise(bench):
    bench.register("twin", "--force", baseline="mine")
    noise = {"method": "lab/mine.py:noise", "kind": "corruption", "sigma": 0.2, "levels": [1, 2]}
    threats = {"noise": noise, "t": {"method": "lab/mine.py:fgsm", "levels": [EPS]}}
    threats["closure"] = {"method": lambda x, level: x / level, "kind": "corruption", "levels": [3]}
    options = {"protocol": {"threats": threats}, "images": 100}
    here = api.run("mine,twin", **options)
    assert here["noise:2"].nunique() == 1 and here["noise:2"][0] < here["noise:1"][0]
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        there = api.run("mine,twin", fresh=True, scheduler=cluster.scheduler_address, **options)
    assert there.equals(here)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "lab/absent.py:f"}, "absent.py does not exist"),
        ({"method": "lab/mine.py:fgms"}, "Did you mean 'fgsm'"),
        ({"method": "lab/mine.py:fgsm", "raech": 1}, "Did you mean 'reach'"),
        ({"method": "lab/mine.py:noise", "sigma": 1}, 'add kind = "corruption"'),
        ({"method": "lab/mine.py:noise", "kind": "corruption"}, "missing a required argument"),
        ({"method": "lab/mine.py:noise", "kind": "noise"}, "attack or corruption"),
        ({"method": "lab/mine.py:vandal", "target": 1}, "targets"),
        ({"method": lambda model, images: images}, "cannot be called as"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_before_any_work(table, message):
    with pytest.raises(BenchError, match=message):
        run(**table)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "lab/mine.py:broken"}, r"mine.py:broken failed at net.py, line \d+"),
        ({"method": "lab/mine.py:fgsm", "reach": "far"}, "failed at mine.py, line 10: TypeError"),
        ({"method": "lab/mine.py:fgsm", "reach": 1.1}, "outside the ball"),
        ({"method": lambda m, x, y, eps: m("x")}, r"failed at test_own_functions.py, line \d+"),
        ({"method": lambda m, x, y, eps: x * torch.nan}, "outside the ball"),
        ({"method": lambda m, x, y, eps: (x, y)}, "returned tuple"),
        ({"method": lambda x, level: x[:, 0], "kind": "corruption"}, r"shaped \(100, 8, 8\)"),
        ({"method": lambda x, level: x * 255, "kind": "corruption"}, "from 0 to 255"),
        ({"method": lambda x, level: x / 0, "kind": "corruption"}, "must be finite"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(table, message):
    with pytest.raises(BenchError, match=message):
        run(**table)
