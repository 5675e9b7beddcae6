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
def _ieee(operation: Any) -> Iterator[None]:
    before, operation.fp32_precision = operation.fp32_precision, "ieee"
    try:
        yield
    finally:
        # What was read may be inherited from the backend, and writing it back would pin it.
        operation.fp32_precision = "none"
        if operation.fp32_precision != before:
            operation.fp32_precision = before


@contextmanager
def exact_float32(device: Device) -> Iterator[None]:
    """Real float32 with gradients on, whatever the caller set: no TF32, no autocast."""
    backends: Any = torch.backends
    cuda, cudnn, mkldnn = backends.cuda, backends.cudnn, backends.mkldnn
    with ExitStack() as stack:
        for each in (cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
            stack.enter_context(_ieee(each))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(repeatable_kernels())
        stack.enter_context(torch.autocast(device.torch_device.type, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield
