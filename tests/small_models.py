"""Models, data and boards that are small enough to make in every test."""

import copy
import functools
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from benchmark.classifiers.classifier import Classifier
from benchmark.datasets.digits import open_digits
from benchmark.evaluation.attacking import survivors
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.evaluation.results import Outcomes
from benchmark.hardware.device import choose_device
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.rates import errors_of
from benchmark.store.runs import Entry, Run, Section
from benchmark.threats.protocol import Protocol

# Its attack is the standard one for digits, which needs no yardstick.
QUICK_PROTOCOL = """
[threats.pgd]
levels = ["16/255", "24/255", "32/255"]

[threats.gaussian]
levels = [40, 80]
"""

MODEL_FILE = """
from torch import nn

class Net(nn.Module):
    def __init__(self, hidden=16, classes=10):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, hidden, 3, 2, 1), nn.BatchNorm2d(hidden), nn.ReLU(), nn.Flatten()
        )
        self.head = nn.Linear(16 * hidden, classes)

    def forward(self, x):
        return self.head(self.features(x))
"""
_defined = {}
exec(MODEL_FILE, _defined)
Net = _defined["Net"]


@functools.cache
def digits(train=False):
    images = open_digits(None, train)
    return torch.from_numpy(images.pixels(0, len(images))), torch.from_numpy(images.labels)


@functools.cache
def _trained(seed):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        net, (pixels, labels) = Net(), digits(train=True)
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(50):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(pixels), labels).backward()
        optimizer.step()
    return net.eval()


def trained_net(seed=0):
    return copy.deepcopy(_trained(seed))


class Wrapped(nn.Module):
    """A network with a function before it, or after it."""

    def __init__(self, net, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.net, self.before, self.after = net, before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


class Counting(Wrapped):
    rows = 0

    def forward(self, x):
        self.rows += len(x) * x.requires_grad
        return super().forward(x)


def prepare(net, pixels, labels, fast=True, **device):
    model = Classifier(net, [0.0], [1.0]).eval().requires_grad_(False)
    return PreparedModel(
        model, replace(choose_device(pixels.device.type), **device), pixels, labels, fast=fast
    )


def threat(**table):
    return Protocol.checked({"threats": {"t": table}}).for_dataset("")["t"]


def robust(net, pixels, labels, fast=True, device=(), **table):
    """[image, level, repeat]"""
    prepared = prepare(net, pixels, labels, fast, **dict(device))
    clean, sources = prepared.correct(pixels, labels), {"baseline": prepared}
    return survivors(prepared, threat(**table), pixels, labels, clean, seed=0, sources=sources)


def outcomes(clean, *levels):
    clean = np.asarray(clean, bool)
    return Outcomes(np.zeros(len(clean), int), clean, np.stack(levels, 1).astype(bool)[:, :, None])


def first(count, of=1000):
    return np.arange(of) < count


def board_of(models, rank_by="pgd", levels=("1/255",), **fields):
    """A board from outcomes by name, against `base`. `fields` gives more of a model's entry."""
    entries = [
        Entry.model_construct(**{"name": name, "baseline": "base"} | fields.get(name, {}))
        for name in models
    ]
    images = len(models["base"].clean)
    threats = {"pgd": threat(method="pgd", levels=list(levels))}
    section = Section.model_construct(
        dataset="d", data="", images=images, classes=10, threats=threats, entries=entries
    )
    run = Run.model_construct(name="r", created="2020", protocol="p", rank_by=rank_by, seed=0)
    errors = errors_of({(name, "pgd"): each for name, each in models.items()})
    return Board(run, section, images, rank_by, errors)
