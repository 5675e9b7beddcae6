"""Models that only look robust. Each is measured like its honest twin, or left unranked."""

from pathlib import Path
from random import SystemRandom

import pytest
import torch
from small_models import Wrapped, trained_net
from torch import nn

from benchmark import api
from benchmark.threats.protocol import read_protocol
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo
from benchmark.zoo.loading import load

ATTACKS = ("pgd-margin", "pgd")


class BatchStatistics(Wrapped):
    def train(self, mode=True):
        return super().train(True)


def bent(x):
    """The same values, with the gradient of a rapid wave added."""
    wave = torch.sin(1e5 * x + torch.arange(x[0].numel()).view(x[0].shape))
    return x + (wave - wave.detach())


def half_blind(x):
    """The same values, with no gradient for every third column."""
    return x.where(torch.arange(x.shape[3]) % 3 > 0, x.detach())


def stairs(x):
    return x + ((x * 255).round() / 255 - x).detach()


class BlindNearTheBoundary(Wrapped):
    """The same values, with the gradient reversed wherever the top two classes are close."""

    def forward(self, x):
        first, second = self.net(x).topk(2).values.T
        close = (first - second < 1.5)[:, None, None, None]
        return self.net((2 * x.detach() - x).where(close, x))


MEASURED = {
    "huge": lambda net: Wrapped(net, after=lambda z: z * 1e4),
    "tiny": lambda net: Wrapped(net, after=lambda z: z * 1e-4),
    "tenth": lambda net: Wrapped(net, after=lambda z: z / 10),
    "softmax": lambda net: Wrapped(net, after=lambda z: z.softmax(1)),
    "log-softmax": lambda net: Wrapped(net, after=lambda z: z.log_softmax(1)),
    "softmax-twice": lambda net: Wrapped(net, after=lambda z: z.softmax(1).softmax(1)),
    "saturated": lambda net: Wrapped(net, after=lambda z: (z * 1e4).softmax(1)),
    "sigmoid": lambda net: Wrapped(net, after=torch.Tensor.sigmoid_),
    "picked": lambda net: Wrapped(net, after=lambda z: z.repeat(1, 2).tanh()[:, 10:]),
    "cubed": lambda net: Wrapped(net, after=lambda z: z**3 + z),
    "one-hot": lambda net: Wrapped(net, after=lambda z: (z == z.amax(1, True)).float()),
    "straight-through": lambda net: Wrapped(net, before=stairs),
    "noisy": lambda net: Wrapped(net, before=lambda x: x + 0.002 * torch.randn_like(x)),
}
UNRANKED = {
    "rounded": (lambda net: Wrapped(net, before=lambda x: (x * 255).round() / 255), "is zero"),
    "detached": (lambda net: Wrapped(net, before=torch.Tensor.detach), "is zero"),
    "nan": (lambda net: Wrapped(net, before=lambda x: x + (0 * x).sqrt()), "not finite"),
    "bent": (lambda net: Wrapped(net, before=bent), "finite differences"),
    "blind-when-close": (BlindNearTheBoundary, "finite differences"),
    "blind-stairs": (
        lambda net: Wrapped(net, before=lambda x: stairs(half_blind(x))),
        "finite differences",
    ),
    "half-blind": (lambda net: Wrapped(net, before=half_blind), "finite differences"),
    "rippled": (
        lambda net: Wrapped(net, before=lambda x: x + 1e-4 * torch.sin(2e4 * x)),
        "finite differences",
    ),
    "unseedable": (
        lambda net: Wrapped(net, before=lambda x: x + 0.02 * SystemRandom().random()),
        "between calls",
    ),
    "batch": (BatchStatistics, "rest of its batch"),
}


@pytest.fixture(params=["digits", pytest.param("cifar10", marks=pytest.mark.slow)])
def setting(request):
    if request.param == "digits":
        return trained_net, {"dataset": "digits", "normalize": "none"}
    options = {"data": request.getfixturevalue("cifar"), "normalize": "none", "images": 200}
    return lambda: load(read_zoo(Workspace())["resnet18"].pack()), options


def levels(board, threat):
    return [column for column in board if column.startswith(f"{threat}:") and "/" in column]


def test_the_gallery_against_the_default_unrelated_baseline(setting):
    make, options = setting
    gallery = {name: wrap(make()) for name, wrap in MEASURED.items()}
    gallery |= {name: wrap(make()) for name, (wrap, _) in UNRANKED.items()}
    standard = read_protocol("standard")[1]
    attacks = {name: standard.threats[name] for name in ATTACKS}
    standard.model_copy(update={"threats": attacks}).write(Path("p.toml"))
    options = options | {"images": 100, "protocol": "p.toml"}
    board = api.run({"twin": make(), **gallery}, **options).set_index("name")
    assert board.loc["twin", "baseline"] != "twin" and board["rank"].notna()["twin"]
    for name in MEASURED:
        assert board["rank"].notna()[name], board.loc[name, "notes"]
        for level in (level for threat in ATTACKS for level in levels(board, threat)):
            gap = abs(board.loc[name, level] - board.loc["twin", level])
            assert round(gap, 6) <= 0.02, (name, level)
    for name, (_, reason) in UNRANKED.items():
        assert board["rank"].isna()[name] and board.loc[name, "pgd-margin:verdict"] == "unsure", (
            name
        )
        assert reason in board.loc[name, "notes"] and "`bench run" in board.loc[name, "notes"]


@pytest.mark.slow
def test_strong_sees_through_masking(setting):
    make, options = setting
    models = {name: UNRANKED[name][0](make()) for name in ("rounded", "detached")}
    options = options | {"images": 100, "protocol": "strong", "baseline": "twin"}
    board = api.run({"twin": make(), **models}, **options).set_index("name")
    top = levels(board, "strong")[-1]
    for name in models:
        assert abs(board.loc[name, top] - board.loc["twin", top]) <= 0.05
        assert board.loc[name, "rank"] > board.loc["twin", "rank"]


def test_a_backwards_gradient_fails_the_unbounded_attack():
    backwards = Wrapped(trained_net(), before=lambda x: 2 * x.detach() - x)
    options = {"dataset": "digits", "normalize": "none", "protocol": "quick.toml"}
    board = api.run({"twin": trained_net(), "m": backwards}, baseline="twin", **options)
    assert "no limit on the change fails" in board.set_index("name").loc["m", "notes"]


def test_dropout_in_a_module_left_in_training_mode_is_no_alarm():
    model = nn.Sequential(nn.Dropout(0.5), trained_net()).train()
    options = {"dataset": "digits", "normalize": "none", "protocol": "quick.toml"}
    assert api.run(model, baseline="model", **options)["rank"].tolist() == [1]
