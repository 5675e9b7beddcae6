"""The same answer on every run: seeded generators, repeatable kernels and true float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch

from benchmark.hardware.device import Device


@contextmanager
def seeded(seed: int, device: Device) -> Iterator[None]:
    """Seed the global generators that libraries draw from, and put them back afterwards."""
    with torch.random.fork_rng(device.seeded_gpus):
        for generator in device.generators():
            generator.manual_seed(seed)
        yield


@contextmanager
def _settings(owner: Any, **values: object) -> Iterator[None]:
    with ExitStack() as stack:
        for setting, value in values.items():
            stack.callback(setattr, owner, setting, getattr(owner, setting))
            setattr(owner, setting, value)
        yield


def repeatable_kernels() -> AbstractContextManager[None]:
    return _settings(torch.backends.cudnn, deterministic=True, benchmark=False)


@contextmanager
def exact_float32(device: Device) -> Iterator[None]:
    """Real float32 with gradients on, whatever the caller set: no TF32, no autocast."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul):
            stack.enter_context(_settings(owner, fp32_precision="ieee"))
        stack.enter_context(repeatable_kernels())
        stack.enter_context(torch.autocast(device.torch_device.type, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield
