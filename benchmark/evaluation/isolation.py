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

from benchmark.hardware.determinism import exact_float32, seeded
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model

RECORDED_VERSIONS = (
    "rnae-bench",
    "torch",
    "torchattacks",
    "adversarial-robustness-toolbox",
    "scikit-image",
)


@contextmanager
def isolated(seed: int, device: Device) -> Iterator[dict[str, Any]]:
    """Seeded, in true float32, with prints kept off standard output. Yields provenance."""
    provenance: dict[str, Any] = {"device": device.description, "versions": _versions()}
    started, states = time.perf_counter(), (random.getstate(), np.random.get_state())
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        with (
            seeded(seed, device),
            exact_float32(device),
            redirect_stdout(sys.stderr),
            blaming_the_model(),
        ):
            yield provenance
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    provenance |= {"time": now, "seconds": round(time.perf_counter() - started, 3)}


@functools.cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in RECORDED_VERSIONS}
