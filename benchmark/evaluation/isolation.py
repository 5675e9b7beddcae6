"""Running a model so that it neither feels nor leaves the state of the process around it."""

import datetime
import functools
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.hardware.determinism import exact_float32, seeded
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model

GAP = 4.0
RECORDED_VERSIONS = (
    "rnae-bench",
    "torch",
    "torchattacks",
    "adversarial-robustness-toolbox",
    "scikit-image",
)


@contextmanager
def all_seeded(seed: int, device: Device) -> Iterator[None]:
    """Seed torch, NumPy and `random`, any of which a user's code may draw from."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        with seeded(seed, device):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class Frozen(nn.Module):
    """A randomised model that makes the same draws at every call."""

    def __init__(self, model: nn.Module, device: Device, seed: int = 0) -> None:
        super().__init__()
        self.model, self.device, self.seed, self.training = model, device, seed, False

    def forward(self, pixels: Tensor) -> Tensor:
        with all_seeded(self.seed, self.device):
            return self.model(pixels)


class Steadied(Frozen):
    """Values from frozen draws and gradients from new ones, so that no point looks best by luck."""

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.no_grad():
            values = super().forward(pixels)
        # Wide gaps are narrowed, in order, or cross-entropy would round to zero at every point.
        values = GAP * torch.asinh((values - values.amax(1, keepdim=True)) / GAP)
        if not (pixels.requires_grad and torch.is_grad_enabled()):
            return values
        return values + ((fresh := self.model(pixels)) - fresh.detach())


@contextmanager
def isolated(seed: int, device: Device) -> Iterator[dict[str, Any]]:
    """Seeded, in true float32, with prints kept off standard output. Yields provenance."""
    provenance: dict[str, Any] = {"device": device.description, "versions": _versions()}
    started = time.perf_counter()
    with (
        all_seeded(seed, device),
        exact_float32(device),
        redirect_stdout(sys.stderr),
        blaming_the_model(),
    ):
        yield provenance
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    provenance |= {"time": now, "seconds": round(time.perf_counter() - started, 3)}


@functools.cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in RECORDED_VERSIONS}
