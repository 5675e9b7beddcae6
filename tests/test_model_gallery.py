"""Ordinary ways to write and save a classifier. Each must compute what plain torch does."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from small_models import digits

from benchmark import api

HEAD = """
import collections, dataclasses, torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
def cnn(*more): return nn.Sequential(nn.Conv2d(1, 4, 3), *more, nn.Flatten(), nn.Linear(144, 10))
"""


def module(init="", forward="return self.net(x)", more=""):
    return f"""
class Net(nn.Module):
    def __init__(self):
        super().__init__(); self.net = cnn(nn.ReLU()); {init}
    def forward(self, x):
        {forward}
    {more}
"""


def function(body):
    return f"def Net():\n    {body}"


WRITTEN = {
    "view": module(forward="x = self.net[0](x); return self.net[3](x.view(x.size(0), -1))"),
    "squeeze": module("self.pool = nn.Conv2d(1, 10, 8)", "return self.pool(x).squeeze() * 1"),
    "1x1 maps": function("return nn.Conv2d(1, 10, 8)"),
    "lazy": function("return nn.Sequential(nn.LazyConv2d(4, 3), nn.Flatten(), nn.LazyLinear(10))"),
    "tied": function(
        "t = nn.Linear(64, 64); return nn.Sequential(nn.Flatten(), t, t, nn.Linear(64, 10))"
    ),
    "weight norm": function("n = cnn(); parametrizations.weight_norm(n[0]); return n"),
    "old spectral norm": function("n = cnn(); nn.utils.spectral_norm(n[0]); return n"),
    "pruned": function("n = cnn(); prune.l1_unstructured(n[0], 'weight', 0.3); return n"),
    "DataParallel": function("return nn.DataParallel(cnn())"),
    "traced": function("return torch.fx.symbolic_trace(cnn(nn.ReLU()))"),
    "an instance": "Net = cnn()",
    "group norm": function("return cnn(nn.GroupNorm(2, 4), nn.PReLU(), nn.Dropout())"),
    "instance norm": function("return cnn(nn.InstanceNorm2d(4, track_running_stats=True))"),
    "log-softmax": module(forward="return F.log_softmax(self.net(x), dim=1)"),
    "in place": module(forward="x -= 0.5; return self.net(x)"),
    "branching": module(forward="return self.net(x if x.sum() > -1e9 else -x)"),
    "prints": module(forward="print(x.shape); return self.net(x)"),
    "plain tensor": module("self.shift = torch.full((8,), 0.3)", "return self.net(x - self.shift)"),
    "unsaved buffer": module(
        "self.register_buffer('k', torch.tensor(2.0), persistent=False)",
        "return self.net(x * self.k)",
    ),
    "masked class": module(
        "self.register_buffer('mask', torch.tensor([0.0] * 9 + [-torch.inf]))",
        "return self.net(x) + self.mask",
    ),
    "LSTM": module(
        "self.rnn = nn.LSTM(8, 10, batch_first=True)", "return self.rnn(x[:, 0])[0][:, -1]"
    ),
    "transformer": module(
        "self.t = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)",
        "return self.net(self.t(x[:, 0])[:, None])",
    ),
    "Fourier": module(forward="return self.net(torch.fft.fft2(x).real)"),
    "checkpointed": "from torch.utils.checkpoint import checkpoint\n"
    + module(forward="return checkpoint(self.net, x, use_reentrant=False)"),
    "train() returns nothing": module(more="def train(self, mode=True): super().train(mode)"),
    "keeps activations": module(forward="self.last = self.net(x); return self.last"),
    "hook": module("self.net.register_forward_hook(lambda m, i, o: o * 3)"),
    "named tuple": "Out = collections.namedtuple('Out', 'logits features')\n"
    + module(forward="return Out(self.net(x), x.flatten(1))"),
    "dataclass": "@dataclasses.dataclass\nclass Out:\n    logits: torch.Tensor\n"
    + module(forward="return Out(self.net(x))"),
    "extra state": module(
        "self.heat = 1.0",
        "return self.net(x) / self.heat",
        "def get_extra_state(self): return {'heat': 2.5}\n"
        "    def set_extra_state(self, state): self.heat = state['heat']",
    ),
    "renaming hook": module(
        "self.register_load_state_dict_pre_hook(lambda m, s, *_: "
        "[s.update({'net' + k[3:]: s.pop(k)}) for k in list(s) if k.startswith('old')])",
        more="def saved(self): return {'old' + k[3:]: v for k, v in self.state_dict().items()}",
    ),
    "older version": module(
        "self.sign = 1",
        "return self.sign * self.net(x)",
        "_version = 2\n"
        "    def _load_from_state_dict(self, state, prefix, about, *rest):\n"
        "        self.sign = 1 if about['version'] == 2 else -1\n"
        "    def saved(self): s = self.state_dict(); s._metadata['']['version'] = 1; return s",
    ),
    "argparse": "import argparse\nargparse.ArgumentParser().parse_args()\n" + module(),
}


def logits(returned):
    return getattr(returned, "logits", returned).flatten(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WRITTEN)
def test_a_model_as_people_write_it(bench, monkeypatch, way):
    Path("net.py").write_text(HEAD + WRITTEN[way])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", [""])
        make = runpy.run_path("net.py")["Net"]
    net, pixels = make if isinstance(make, torch.nn.Module) else make(), digits()[0][:20]
    net(pixels.clone())
    if way == "tied":
        safetensors.torch.save_model(net, "w.pt")
    else:
        torch.save(getattr(net, "saved", net.state_dict)(), "w.pt")
        net.load_state_dict(torch.load("w.pt"))
    net.eval()
    expected = logits(net(pixels.clone())).detach()
    np.savez("set.npz", images=pixels.numpy(), labels=expected.argmax(1).numpy())
    bench("register w.pt --name m --arch net.py:Net --dataset set.npz --normalize none --force")
    torch.testing.assert_close(api.load("m")(pixels), expected)
    torch.testing.assert_close(api.load("m")(pixels[:1]), expected[:1])

    Path("p.toml").write_text('[threats.pgd]\nlevels = ["0.5/255", "1/255", "2/255"]')
    result = bench("run --models m --protocol p.toml --format csv")
    assert "Traceback" not in result.stderr and result.stdout.startswith("dataset,")
    assert api.leaderboard()["clean"].tolist() == [1] and "Unranked" not in result.stdout


@pytest.mark.parametrize("squash", ["z", "z.squeeze(1)", "z.sigmoid()"])
def test_a_two_class_model_with_one_score_gets_its_closed_form_accuracy(bench, squash):
    Path("net.py").write_text(
        HEAD + module("self.net = nn.Linear(64, 1)", f"z = self.net(x.flatten(1)); return {squash}")
    )
    net, pixels = runpy.run_path("net.py")["Net"]().requires_grad_(False), 0.2 + digits()[0] / 2
    net.net.bias -= net.net(pixels.flatten(1)).mean()
    scores = net.net(pixels.flatten(1))[:, 0]
    torch.save(net.state_dict(), "w.pt")
    np.savez("set.npz", images=pixels.numpy(), labels=(scores > 0).long().numpy())
    bench("register w.pt --name m --arch net.py:Net --dataset set.npz --normalize none")
    Path("p.toml").write_text("[threats.pgd-margin]\nlevels = [0.01]")
    (row,) = api.run("m", protocol="p.toml").to_dict("records")
    exact = float((scores.abs() > 0.01 * net.net.weight.abs().sum()).float().mean())
    assert (row["rank"], row["clean"]) == (1, 1) and 0.2 < exact < 0.9
    assert row["pgd-margin:0.01"] == pytest.approx(exact, abs=0.002)


# The smallest of each of torchvision's families: its side, and arguments that shrink it.
FAMILIES = {
    **dict.fromkeys(
        ("densenet121", "efficientnet_b0", "efficientnet_v2_s", "mnasnet0_5"), (32, {})
    ),
    **dict.fromkeys(("mobilenet_v2", "mobilenet_v3_small", "regnet_x_400mf", "resnet18"), (32, {})),
    **dict.fromkeys(("regnet_y_400mf", "shufflenet_v2_x0_5", "squeezenet1_1"), (32, {})),
    **dict.fromkeys(("convnext_tiny", "googlenet", "resnext50_32x4d", "swin_t"), (32, {})),
    **dict.fromkeys(("swin_v2_t", "vgg11_bn", "wide_resnet50_2"), (32, {})),
    "alexnet": (64, {}),
    "inception_v3": (80, {}),
    "maxvit_t": (224, {}),
    "vit_b_32": (32, {"image_size": 32}),
}
QUICK_FAMILIES = ("mnasnet0_5", "googlenet", "mobilenet_v3_small", "shufflenet_v2_x0_5")


def test_the_list_has_every_torchvision_family():
    def homes(names):
        return {torchvision.models.get_model_builder(name).__module__ for name in names}

    assert homes(FAMILIES) == homes(torchvision.models.list_models(torchvision.models))


def register_torchvision(net, name, pixels, labels, **options):
    torch.save(net.state_dict(), "w.pt")
    np.savez("set.npz", images=pixels.numpy(), labels=labels.numpy())
    options |= {"arch": f"torchvision:{name}", "dataset": "set.npz", "normalize": "none"}
    api.register("w.pt", name="m", **options)
    torch.testing.assert_close(api.load("m")(pixels[:2]), net(pixels[:2]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [n if n in QUICK_FAMILIES else pytest.param(n, marks=pytest.mark.slow) for n in FAMILIES],
)
def test_each_torchvision_family(name):
    side, arguments = FAMILIES[name]
    quick = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    net = torchvision.models.get_model(name, num_classes=3, **arguments, **quick).eval()
    images = torch.rand(3, 3, side, side), torch.arange(3)
    register_torchvision(net, name, *images, arch_args=arguments, force=True)


@pytest.mark.parametrize("transform_input", [False, True])
def test_googlenet_is_built_as_it_was_trained(transform_input):
    options = {"transform_input": transform_input, "aux_logits": False, "init_weights": False}
    net = torchvision.models.googlenet(num_classes=4, **options).requires_grad_(False)
    pixels = torch.rand(60, 3, 32, 32)
    for layer in net.modules():
        layer.momentum = 1
    net(pixels)
    register_torchvision(net.eval(), "googlenet", pixels, net(pixels).argmax(1))
