"""What a device can do. Every choice that depends on the kind of device is made here."""

import gc
import platform
from dataclasses import dataclass

import torch

from benchmark.messages.errors import BenchError


@dataclass(frozen=True, kw_only=True)
class Device:
    torch_device: torch.device
    description: str
    kind: str  # "cpu" or "gpu", as ART says it
    gpu: int  # its index; -1 for a CPU, which torch.cuda.device takes as "leave it"

    precision: torch.dtype  # of searching and training; judging is always float32
    layout: torch.memory_format = torch.channels_last
    cpu_kernels: bool  # whether the passes that work around slow CPU kernels pay
    records_graphs: bool  # whether work can be replayed as a CUDA graph

    batch_values: int  # the most activations in a batch
    batch_images: int
    batch_sizes: int  # how many are used: each has its kernels chosen, or its graph recorded, anew
    pool_values: int  # the pixel values that one call of an attack holds
    attack_threads: int  # pools attacked at once
    steps_between_verdicts: int
    seconds_between_saves: float  # of a training's state, at the end of an epoch

    without: frozenset[str] = frozenset()  # passes to leave out, for an ablation

    @property
    def seeded_gpus(self) -> range:
        """Whose generators work here may move. Some attacks reseed every GPU, wherever they run."""
        in_use = self.gpu >= 0 or torch.cuda.is_initialized()
        return range(torch.cuda.device_count() if in_use else 0)

    def generators(self) -> list[torch.Generator]:
        """Those that draws on this device and on the host come from."""
        own = [torch.cuda.default_generators[self.gpu]] if self.gpu >= 0 else []
        return [torch.default_generator, *own]

    def free_memory(self) -> None:
        if self.gpu >= 0:
            gc.collect()
            torch.cuda.empty_cache()


def choose_device(name: str | None = None) -> Device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if name == "cpu":
        return _cpu()
    if kind != "cuda" or not (index or "0").isdecimal():
        raise BenchError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.")
    if int(index or 0) >= (found := torch.cuda.device_count()):
        raise BenchError(f"There is no device '{name}': torch sees {found} GPUs. Try --device cpu.")
    return _gpu(int(index or 0))


def _cpu() -> Device:
    threads = torch.get_num_threads()
    # Where bfloat16 is emulated, it is slower than float32.
    native = torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return Device(
        torch_device=torch.device("cpu"),
        description=f"{platform.machine()} CPU, {threads} threads",
        kind="cpu",
        gpu=-1,
        precision=torch.bfloat16 if native else torch.float32,
        cpu_kernels=True,
        records_graphs=False,
        batch_values=2**26 + 2**25,  # two threads each have a batch in hand
        batch_images=512,
        batch_sizes=32,
        pool_values=3 * 2**20,  # 1,024 CIFAR images
        attack_threads=1 if threads % 2 else 2,
        steps_between_verdicts=1,
        seconds_between_saves=0,
    )


def _gpu(index: int) -> Device:
    native = torch.cuda.get_device_capability(index)[0] >= 8
    return Device(
        torch_device=torch.device("cuda", index),
        description=torch.cuda.get_device_name(index),
        kind="gpu",
        gpu=index,
        precision=torch.bfloat16 if native else torch.float32,
        cpu_kernels=False,
        records_graphs=True,
        batch_values=2**30,
        batch_images=4096,
        batch_sizes=8,
        pool_values=3 * 2**22,
        attack_threads=1,
        steps_between_verdicts=5,  # finding the fooled rows makes the host wait
        seconds_between_saves=120,  # saving takes longer than an epoch
    )
