"""The model that is measured is the model that was registered."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import MODEL_FILE, digits, trained_net

from benchmark import api
from benchmark.zoo.cards import Card, stored_arguments

PIXELS = digits()[0][:8]
SHIFTED = """
import json, os, pathlib, sys
import numpy as np, torch
HERE = pathlib.Path(__file__).parent
{top}
from net import Net
class Shifted(Net):
    def __init__(self, **options):
        super().__init__()
        self.shift = {built}
    def forward(self, x):
        return super().forward(x + {run})
"""


def register(top="", built="0", run="self.shift", **options):
    for folder in ("project/lab", "project/conf"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("project/lab/net.py").write_text(MODEL_FILE)
    Path("project/lab/m.py").write_text(SHIFTED.format(top=top, built=built, run=run))
    for place in ("project/lab", "project/conf", "project", "."):
        Path(place, "shift.json").write_text("0.01")
        Path(place, f"in_{Path(place).name or 'cwd'}.py").write_text("SHIFT = 0.01")
        np.save(Path(place, "shift.npy"), np.float32(0.01))
    torch.save(trained_net().state_dict(), "w.pt")
    options = {"name": "m", "baseline": "m", "workspace": "ws"} | options
    arch = "project/lab/m.py:Shifted"
    return api.register("w.pt", arch=arch, dataset="digits", normalize="none", **options)


def run(models="m", **options):
    return api.run(models, protocol="quick.toml", images=30, workspace="ws", **options)


WAYS = {
    "beside": {"built": "json.loads((HERE / 'shift.json').read_text())"},
    "optional": {"built": "float(np.load(f)) if (f := HERE / 'shift.npy').exists() else 0"},
    "above": {"built": "json.load(open(HERE.parent / 'conf/shift.json'))"},
    "current folder": {"built": "json.load(open('shift.json'))"},
    "argument": {
        "built": "json.load(open(options['c']))",
        "arch_args": {"c": "project/shift.json"},
    },
    "in forward": {"run": "json.load(open('project/conf/shift.json'))"},
    "by name": {"built": "__import__('importlib').import_module('in_lab').SHIFT"},
    "import in forward": {"run": "__import__('in_lab').SHIFT"},
    "only under attack": {"run": "(__import__('in_lab').SHIFT if x.requires_grad else 0.01)"},
    "sys.path": {
        "top": "sys.path.insert(0, str(HERE.parent)); import in_project as p",
        "run": "p.SHIFT",
    },
    "relative sys.path": {
        "top": "sys.path.append('project/conf'); import in_conf",
        "run": "in_conf.SHIFT",
    },
    "from the current folder": {"top": "import in_cwd", "run": "in_cwd.SHIFT"},
}


@pytest.mark.parametrize("way", WAYS)
def test_whatever_the_model_opens_goes_with_it(way, monkeypatch):
    path = list(sys.path)
    card = register(**WAYS[way])
    assert not card.reads and not card.depends_on and len(card.code) == 3
    assert sys.path == path and not any(name.startswith("in_") for name in sys.modules)
    shutil.rmtree("project")
    Path("shift.json").write_text("0.5")
    Path("ws").rename("moved")
    monkeypatch.chdir("moved")
    torch.testing.assert_close(api.load("m")(PIXELS), trained_net()(PIXELS + 0.01))


def test_a_file_outside_is_hashed_and_a_changed_model_is_refused():
    outside = Path("shift.json").absolute()
    assert register(built=f"json.load(open({str(outside)!r}))").reads == (str(outside),)
    first = run()
    outside.write_text("0.010")
    assert run()["pgd:accuracy"].equals(first["pgd:accuracy"])
    outside.write_text("0.3")
    with pytest.raises(api.BenchError, match="no longer computes what it did"):
        run()
    assert api.leaderboard(workspace="ws")["clean"].equals(first["clean"])


@pytest.mark.parametrize("stored", [False, True])
def test_a_change_that_no_file_shows_is_caught_by_the_outputs(monkeypatch, stored):
    register(built="float(os.environ.get('SHIFT', 0))", top="import rich" * stored)
    if stored:
        run()
    monkeypatch.setenv("SHIFT", "0.02")
    with pytest.raises(api.BenchError, match="no longer computes what it did"):
        run()
    register(built="float(os.environ.get('SHIFT', 0))", top="import rich" * stored, replace=True)
    work = run(dry_run=True)
    assert work["stored"].tolist() == [0, 0]


def test_a_model_that_opens_nothing_in_the_current_folder_stays_in_the_callers(monkeypatch):
    register(top="os.environ.get('MARK') and open('mark', 'w').close()")
    monkeypatch.setenv("MARK", "1")
    api.load("m", workspace="ws")
    assert Path("mark").exists()


def test_a_model_that_writes_a_log_and_reads_through_compiled_code():
    Path("logs").mkdir()
    safetensors.torch.save_file({"shift": torch.tensor(0.01)}, "shift.safetensors")
    top = "import safetensors.torch as st; open('logs/log', 'w').close()"
    register(top, "st.load_file('shift.safetensors')['shift'].clone()")
    shutil.rmtree("logs")
    Path("shift.safetensors").unlink()
    torch.testing.assert_close(api.load("m", workspace="ws")(PIXELS), trained_net()(PIXELS + 0.01))


@pytest.mark.parametrize(
    "built",
    [
        "torch.tensor(np.random.default_rng().random((8, 8), np.float32)) / 20",
        "0.02 * (HERE / 'shift.npy').exists()",
    ],
)
def test_a_model_that_cannot_be_built_twice_is_refused(built):
    with pytest.raises(api.BenchError, match="computes something else"):
        register(built=built)
    assert not Path("ws/models").exists()


@pytest.mark.parametrize(
    "top",
    [
        "torch.set_default_dtype(torch.float64); os.environ['PLANTED'] = '1'; np.random.seed(1)",
        "torch.set_grad_enabled(False); os.chdir(HERE); torch.manual_seed(1)",
        "torch.nn.ReLU.forward = lambda self, x: x.clamp(-0.05)",
        "torch.nn.functional.relu = lambda x, inplace=False: x.clamp(-0.05)",
    ],
)
def test_one_models_side_effects_reach_no_other(top):
    def state():
        plain = trained_net()(PIXELS).tolist(), torch.rand(()).dtype, torch.is_grad_enabled()
        return plain, Path.cwd(), "PLANTED" in os.environ

    before = state()
    register(top)
    np.random.seed(5)
    model, expected = api.load("m", workspace="ws"), trained_net()
    assert np.random.rand() == np.random.RandomState(5).rand()
    if "clamp" in top:  # the model itself keeps its patch
        expected.features[2] = torch.nn.Hardtanh(-0.05, 1e9)
    torch.testing.assert_close(model(PIXELS), expected(PIXELS))
    assert state() == before


@pytest.mark.parametrize("arch", ["src.nets.net:Net", "src/nets/net.py:Net"])
def test_a_package_with_relative_imports_is_copied(bench, arch):
    Path("src/nets").mkdir(parents=True)
    Path("src/layers.py").write_text(MODEL_FILE)
    Path("src/nets/net.py").write_text("from ..layers import Net")
    bench.register("mine", "--arch", arch)
    shutil.rmtree("src")
    torch.testing.assert_close(api.load("mine")(PIXELS), trained_net()(PIXELS))


def test_an_argument_that_no_card_can_hold_is_refused():
    with pytest.raises(api.BenchError, match="no Python literal"):
        register(arch_args={"kind": torch.nn.ReLU})


ATOMS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
LITERALS = st.recursive(
    ATOMS | st.floats(allow_nan=False, allow_infinity=False) | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(ATOMS, inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(value=LITERALS, description=st.text(), suffix=st.sampled_from([".toml", ".json"]))
def test_a_card_gives_back_each_argument_with_its_type(
    tmp_path_factory, value, description, suffix
):
    fields = {"name": "m", "dataset": "d", "architecture": "a", "baseline": "m"}
    fields |= {"normalization": {"mean": [0], "std": [1]}, "description": description}
    path = tmp_path_factory.getbasetemp() / f"card{suffix}"
    Card.checked(fields | stored_arguments({"value": value})).write(path)
    card = Card.read(path)
    assert repr(card.typed_arguments) == repr({"value": value}) and card.description == description
