"""Choosing the device, and what it can do."""

import ctypes
import gc
import math
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.errors import BenchError

# device: (most activation values in a batch, most images). A CPU has two batches in hand at once.
BATCH_BUDGET = {"cpu": (2**26 + 2**25, 512), "cuda": (2**30, 4096)}


def choose_device(name: str | None = None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if name == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise BenchError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.")
    if int(index or 0) >= (found := torch.cuda.device_count()):
        raise BenchError(f"There is no device '{name}': torch sees {found} GPUs. Try --device cpu.")
    return torch.device("cuda", int(index or 0))


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that libraries draw from, and put them back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    # Some attacks reseed every GPU, whichever device they run on.
    in_use = range(torch.cuda.device_count() if gpus or torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(in_use):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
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
def exact_float32() -> Iterator[None]:
    """Real float32 with gradients on, whatever the caller set: no TF32, no autocast."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul):
            stack.enter_context(_settings(owner, fp32_precision="ieee"))
        stack.enter_context(repeatable_kernels())
        for kind in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
            stack.enter_context(torch.autocast(kind, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield


def free_gpu_memory() -> None:
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def batch_rows(model: nn.Module, pixels: Tensor) -> int:
    """Images per call: a power of two that fills the device and keeps the activations in budget."""
    sizes = [pixels[0].numel()]

    def count(module: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.numel() // len(pixels))

    with ExitStack() as hooks, torch.no_grad():
        for part in model.modules():
            if not list(part.children()) and not isinstance(part, torch.jit.ScriptModule):
                hooks.enter_context(part.register_forward_hook(count))
        model(pixels)
    most_values, most_rows = BATCH_BUDGET[pixels.device.type]
    return min(most_rows, 2 ** int(math.log2(max(2, most_values / sum(sizes)))))


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed activation back to the kernel, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # the M_ constants in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(arena_max, 1)  # a thread's own arena would hand it back regardless
