import argparse
import collections
import contextlib
import io
import os
import pickle
import shutil
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from small_models import MODEL_FILE, Net, digits, trained_net

from benchmark.messages.errors import BenchError
from benchmark.workspace.layers import Workspace
from benchmark.zoo import checkpoint_files
from benchmark.zoo.catalog import read_zoo

REGISTER = "register w.pt --name mine --arch net.py:Net --dataset digits --normalize none"


@pytest.fixture(autouse=True)
def model_file():
    Path("net.py").write_text(MODEL_FILE)


@pytest.fixture
def state():
    return dict(trained_net().state_dict())


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def stored_weights():
    return safetensors.torch.load_file(read_zoo(Workspace())["mine"].weights_file)


class Config:
    def __init__(self):
        self.rate = 0.1


class AttributeDict(dict):
    pass


def training_checkpoint(state):
    net = trained_net()
    optimizer = torch.optim.Adam(net.parameters())
    net(digits()[0]).sum().backward()
    optimizer.step()
    return {
        "epoch": np.int64(3),
        "state_dict": state,
        "optimizer": optimizer.state_dict(),
        "args": argparse.Namespace(lr=0.1, out=Path("/somewhere"), device=torch.device("cpu")),
        "best": np.float64(0.9),
        "history": np.arange(5.0),
        "numpy_rng": np.random.get_state(),
        "torch_rng": torch.get_rng_state(),
        "config": Config(),
        "criterion": torch.nn.CrossEntropyLoss(),
        "recent": collections.deque([1.0, 2.0]),
        "more": types.SimpleNamespace(a=1),
        "hyper_parameters": AttributeDict(width=16, depth=2),
        "losses": collections.defaultdict(list, train=[1.0]),
    }


def rewritten(old, new, compression=zipfile.ZIP_STORED):
    """Change bytes in the pickle of w.pt, to give a file as another machine would have saved it."""
    with zipfile.ZipFile("w.pt") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["w/data.pkl"]
    members["w/data.pkl"] = members["w/data.pkl"].replace(old, new)
    with zipfile.ZipFile("w.pt", "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def save(content, **options):
    torch.save(content, "w.pt", **options)


FORMS = {
    "bare": save,
    "safetensors": lambda s: safetensors.torch.save_file(s, "w.pt"),
    "beside everything": lambda s: save(training_checkpoint(s)),
    "legacy": lambda s: save(training_checkpoint(s), _use_new_zipfile_serialization=False),
    "zipped again": lambda s: (save(s), rewritten(b"cpu", b"cpu", zipfile.ZIP_DEFLATED)),
    "numpy 1": lambda s: (save(training_checkpoint(s)), rewritten(b"numpy._core", b"numpy.core")),
    "gpu": lambda s: (save(s), rewritten(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0")),
    "deep": lambda s: save({"run": [{"net": s}]}),
    "DataParallel": lambda s: save({"net": prefixed("module.", s)}),
    "compiled": lambda s: save(prefixed("_orig_mod.module.", s)),
    "inner DataParallel": lambda s: save(
        {k.replace("res.", "res.module."): v for k, v in s.items()}
    ),
    "Lightning": lambda s: save(
        {"state_dict": prefixed("model.", s) | {"loss.weight": torch.ones(10)}}
    ),
    "averaged": lambda s: save(prefixed("module.", s) | {"n_averaged": torch.tensor(3)}),
    "no batch counts": lambda s: save({k: v for k, v in s.items() if "tracked" not in k}),
    "the same twice": lambda s: save({"last": s, "best": s}),
    "half": lambda s: save(trained_net().half().state_dict()),
    "bfloat16": lambda s: save(trained_net().bfloat16().state_dict()),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(bench, state, form):
    FORMS[form](state)
    bench(REGISTER)
    got = stored_weights()
    assert got.keys() == state.keys()
    for key in (key for key in state if "tracked" not in key):
        assert torch.equal(got[key], state[key].to(got[key].dtype))
    card = read_zoo(Workspace())["mine"].card
    plain = float((trained_net()(digits()[0]).argmax(1) == digits()[1]).float().mean())
    assert card.origin.clean_accuracy == pytest.approx(plain, abs=0.004)
    assert card.baseline == "digits-resnet18"


@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        (lambda a, b: {"model": a, "ema": b}, ("model", "ema")),
        (lambda a, b: {"sd": prefixed("model.", a) | prefixed("ema.", b)}, ("sd.model", "sd.ema")),
        (lambda a, b: a | prefixed("ema.", b), (".", "ema")),
    ],
)
def test_two_sets_of_weights_need_a_key(bench, state, layout, keys):
    ema = dict(trained_net(1).state_dict())
    save(layout(state, ema))
    assert f"'{keys[0]}' and '{keys[1]}'. Choose one with --key" in bench.error(REGISTER)
    assert "Unknown --key" in bench.error(REGISTER, "--key nope")
    bench(REGISTER, "--key", keys[1])
    assert torch.equal(stored_weights()["head.weight"], ema["head.weight"])


EVERY_FORMAT = pytest.mark.parametrize(
    "options",
    [
        {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
        for protocol in range(1, pickle.HIGHEST_PROTOCOL + 1)
        for zipped in (True, False)
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@EVERY_FORMAT
def test_every_format_and_protocol_opens_and_no_planted_call_runs(state, options):
    nested = io.BytesIO()
    torch.save(Call(os.mkdir, ("ran",)), nested, _use_new_zipfile_serialization=False)
    planted = [
        Call(os.mkdir, ("ran",)),
        Call(exec, ("open('ran', 'w')",)),
        Call(torch.storage._load_from_bytes, (nested.getvalue(),)),
        Call(torch._tensor._rebuild_from_type_v2, (os.mkdir, torch.Tensor, ("ran",), {})),
    ]
    state["head.bias"] = torch.nn.Parameter(state["head.bias"])
    state["head.weight"].note = "a tensor with an attribute"
    save(training_checkpoint(state) | {"planted": planted, "set": {1, 2}}, **options)
    got = checkpoint_files.read_checkpoint(Path("w.pt"))["state_dict"]
    torch.testing.assert_close(got, state, rtol=0, atol=0)
    assert not Path("ran").exists()


@pytest.mark.parametrize("position", range(5))
def test_a_call_planted_in_any_pickle_of_the_old_format_never_runs(position):
    parts = [torch.serialization.MAGIC_NUMBER, torch.serialization.PROTOCOL_VERSION, {}, {}, []]
    parts[position] = (parts[position], Call(os.mkdir, ("ran",)))
    Path("w.pt").write_bytes(b"".join(pickle.dumps(part, 2) for part in parts))
    with contextlib.suppress(BenchError):
        checkpoint_files.read_checkpoint(Path("w.pt"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.uint16, torch.bool, torch.float64])
def test_tensors_of_any_type_open_whatever_the_files_suffix(dtype):
    torch.save({"w": torch.arange(4).to(dtype)}, "w.pt")
    got = checkpoint_files.read_checkpoint(Path("w.pt").rename("w.safetensors"))["w"]
    assert got.dtype == dtype and got.tolist() == torch.arange(4).to(dtype).tolist()


def test_a_published_checkpoint_in_the_old_format_has_its_published_accuracy(bench, cifar):
    if not (folder := cifar.parent / "checkpoints").is_dir():
        pytest.skip("needs Idelbayev's ResNet-20 in checkpoints/, beside BENCH_DATA")
    options = "--name r20 --arch-arg depth=20 --normalize imagenet --arch"
    file, arch = folder / "resnet20-12fca82f.th", [f"{folder}/he_resnet.py:HeResNet"]
    assert "91.73%" in bench("register", file, options, arch, "--data", cifar).stderr


def cut(save_it, size):
    return lambda s: (save_it(s), Path("w.pt").write_bytes(Path("w.pt").read_bytes()[:size]))


def whole_module(nested=False, **options):
    module = torch.nn.Sequential(torch.nn.Linear(2, 2))
    return lambda s: save({"model": module} if nested else module, **options)


REFUSALS = {
    "web page": (lambda s: Path("w.pt").write_text("\n<!DOCTYPE html><html>"), "a web page"),
    "LFS": (lambda s: Path("w.pt").write_text("version https://git-lfs.github.com/spec/v1"), "LFS"),
    "empty": (lambda s: Path("w.pt").touch(), "empty"),
    "missing": (lambda s: None, "No such file"),
    "cut zip": (cut(save, 9000), "truncated"),
    "cut legacy": (cut(FORMS["legacy"], 9000), "truncated"),
    "cut safetensors": (cut(FORMS["safetensors"], 9000), "truncated"),
    "protocol 0": (lambda s: save(s, pickle_protocol=0), "pickle protocol 0"),
    "plain pickle": (lambda s: Path("w.pt").write_bytes(pickle.dumps(s)), "nor one from torch"),
    "module": (whole_module(), "model.state_dict()"),
    "nested module": (whole_module(nested=True), "whole pickled module"),
    "legacy module": (whole_module(_use_new_zipfile_serialization=False), "model.state_dict()"),
    "shapes": (
        lambda s: save(Net(8).state_dict()),
        "features.0.weight is [8, 1, 3, 3] in the file",
    ),
    "missing key": (
        lambda s: save({k: s[k] for k in s if k != "head.bias"}),
        "head.bias is not in the file",
    ),
    "extra key": (
        lambda s: save(s | {"gate.weight": torch.ones(1)}),
        "gate.weight is not in the model",
    ),
    "other model": (lambda s: save({"a.b": torch.ones(1)}), "do not fit"),
    "no tensors": (lambda s: save([1, 2]), "no named tensors"),
    "NaN": (lambda s: save(s | {"head.bias": s["head.bias"] / 0}), "not finite"),
    "untrained": (
        lambda s: save(Net().state_dict() | {"head.bias": 99 * torch.eye(10)[0]}),
        "near chance",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_file_is_refused_and_nothing_changes(bench, snapshot, state, case):
    make, message = REFUSALS[case]
    make(state)
    before = snapshot()
    assert message in bench.error(REGISTER)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--name resnet18", "is taken"),
        ("--name ResNet18", "is taken"),
        ("--name ../escape", "not a plain name"),
        ("--name a,b", "not a plain name"),
        ("--name all", "not a plain name"),
        ("--arch nope.py:Net", "does not exist"),
        ("--arch net.py", "net.py:MyNet"),
        ("--arch net.py:Nett", "Did you mean 'Net'"),
        ("--arch no_such.module:Net", "Cannot import"),
        ("--arch torchvision:resnet81", "Did you mean 'resnet18'"),
        ("--arch-arg width=3", "unexpected keyword argument 'width'"),
        ("--arch-arg 16", "KEY=VALUE"),
        ("--baseline resnet18", "is for cifar10"),
        ("--dataset digit", "Did you mean 'digits'"),
        ("--normalize imagenet", "is grey"),
        ("--mean 0.5", "either --normalize"),
    ],
)
def test_bad_options_are_refused_and_nothing_changes(bench, snapshot, state, arguments, message):
    save(state)
    before = snapshot()
    assert message in bench.error(REGISTER, arguments)
    assert snapshot() == before


def test_an_oversized_checkpoint_is_refused_unread(bench):
    with Path("w.pt").open("wb") as file:
        file.truncate(checkpoint_files.MAX_BYTES + 1)
    assert "limit of 16 GiB" in bench.error(REGISTER)
    Path("w.pt").unlink()


def test_normalisation_is_asked_for_with_the_evidence(bench, state):
    save(state)
    command = REGISTER.removesuffix("--normalize none")
    asked = bench.error(command)
    shown = {line.split()[0]: float(line.split()[1][:-1]) for line in asked.splitlines()[1:4]}
    assert "--normalize" in asked and max(shown, key=shown.get) == "none"
    assert "divide them by 255" in bench.error(command, "--mean 125 --std 63")
    bench(command, "--mean 0 --std 1")


def test_force_accepts_a_model_near_chance(bench, state):
    REFUSALS["untrained"][0](state)
    assert "Registered" in bench(REGISTER, "--force").stderr


@pytest.mark.parametrize(
    "returned",
    ["z, f", "f, z", "{'features': f, 'logits': z}", "{'p': z.softmax(1), 'z': z}", "z.softmax(1)"],
)
@pytest.mark.slow
def test_models_as_people_write_them_give_the_plain_models_result(bench, returned):
    body = f"f = self.features(x); z = self.head(f); return {returned}"
    Path("odd.py").write_text(MODEL_FILE.replace("return self.head(self.features(x))", body))
    bench.register("plain")
    bench.register("odd", "--arch odd.py:Net", baseline="plain")
    models = bench.quick("odd")["by_name"]
    assert models["odd"]["clean"] == models["plain"]["clean"]
    for threat, scores in models["plain"]["threats"].items():
        assert models["odd"]["threats"][threat]["accuracy"] == pytest.approx(
            scores["accuracy"], abs=0.004
        )


def test_two_heads_that_disagree_need_output(bench, state):
    body = "z = self.head(self.features(x)); return -z, z"
    Path("net.py").write_text(MODEL_FILE.replace("return self.head(self.features(x))", body))
    save(state)
    assert "--output" in bench.error(REGISTER)
    bench(REGISTER, "--output 1")


@pytest.mark.parametrize("arch", ["lab/net.py:build", "lab.nets:build"])
def test_the_workspace_can_be_moved_away_from_the_users_code(bench, state, monkeypatch, arch):
    Path("lab").mkdir()
    Path("lab/layers.py").write_text(MODEL_FILE)
    Path("lab/net.py").write_text("print('hello')\nfrom layers import Net as build")
    Path("lab/nets.py").write_text("from .layers import Net as build")
    Path("lab/secrets.py").write_text("")
    save(state)
    assert bench(REGISTER, "--workspace ws --baseline mine --arch", arch).stdout == ""
    assert not list(Path("ws").rglob("secrets.py")) and "layers" not in sys.modules
    shutil.rmtree("lab")
    Path("ws").rename("moved")
    assert bench.quick("mine", "--images 50 --workspace moved")["models"][0]["clean"] > 0.9


@pytest.mark.parametrize(
    ("arch", "build"),
    [
        ("torchvision:squeezenet1_1", lambda: torchvision.models.squeezenet1_1(num_classes=3)),
        ("timm:test_resnet", lambda: timm.create_model("test_resnet", num_classes=3)),
    ],
)
def test_library_architectures_get_the_datasets_classes(bench, arch, build):
    net, pixels = build().eval(), torch.rand(12, 3, 32, 32)
    labels = torch.arange(12) % 3
    np.savez("set.npz", images=pixels.numpy(), labels=labels.numpy())
    save(net.state_dict())
    bench("register w.pt --name mine --dataset set.npz --normalize none --force --arch", arch)
    card = read_zoo(Workspace())["mine"].card
    assert (card.depends_on, card.baseline) == ((arch.split(":")[0],), "mine")
    assert card.origin.clean_accuracy == pytest.approx(
        float((net(pixels).argmax(1) == labels).float().mean())
    )


@pytest.mark.slow
def test_our_architecture_is_a_reference_not_a_match(bench, workspace):
    shutil.copy(read_zoo(workspace)["digits-resnet18-se"].weights_file, "w.pt")
    command = "register w.pt --name mine --arch resnet18-se --dataset digits"
    assert "stem=cifar" in bench.error(command)
    bench(command, "--arch-arg stem=cifar")
    assert bench.quick("mine", "--images 40")["by_name"]["mine"]["baseline_kind"] == "reference"


def test_unregister_removes_only_what_register_wrote(bench, snapshot, state):
    Path("checkpoints").mkdir()
    safetensors.torch.save_file(state, "checkpoints/mine.safetensors")
    before = snapshot()
    bench(REGISTER.replace("w.pt", "checkpoints/mine.safetensors"))
    bench("unregister mine")
    assert {p: c for p, c in snapshot().items() if p.suffix != ".lock"} == before
    assert not list(Path("models").iterdir())


def test_unregister_refuses_shipped_models_and_baselines(bench):
    bench.register("base")
    bench.register("mine", baseline="base")
    assert "ships with bench" in bench.error("unregister resnet18")
    assert "baseline of mine" in bench.error("unregister base")
    assert "Did you mean 'mine'" in bench.error("unregister mien")
