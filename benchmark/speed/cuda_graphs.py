"""CUDA graphs. Launching a small network kernel by kernel takes longer than running it."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

type Work = Callable[..., tuple[Tensor, ...]]


class Replayed:
    """Runs `work` plainly on the first inputs of a shape, and replays its kernels on later ones.

    Python code in `work` is not run again, so it must do the same thing on every call.
    """

    def __init__(self, work: Work, device: torch.device) -> None:
        self.work = work
        # Its own, because cuBLAS keeps one scratch area per stream and a graph holds on to that.
        self.stream = torch.cuda.Stream(device)
        self._seen: set[object] = set()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], tuple[Tensor, ...]]]
        self._graphs = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self._seen:
            with self._on_own_stream():  # the warm-up that torch asks for before a recording
                outputs = self.work(*inputs)
            self._seen.add(shapes)
            return outputs
        if shapes not in self._graphs:
            self._record(shapes, [torch.empty_like(each) for each in inputs])
        graph, slots, outputs = self._graphs[shapes]
        for slot, each in zip(slots, inputs, strict=True):
            slot.copy_(each)
        with torch.cuda.device(self.stream.device):
            graph.replay()
        return tuple(each.clone() for each in outputs)  # the next replay writes over them

    def _record(self, shapes: object, slots: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        # They share memory, which is safe as they run one at a time and their outputs are copied.
        pool = next((earlier.pool() for earlier, _, _ in self._graphs.values()), None)
        # Not torch.cuda.graph, which first waits for the whole GPU and empties the memory cache.
        with self._on_own_stream(), ExitStack() as after:
            if gc.isenabled():  # collecting an old graph would spoil the recording
                gc.disable()
                after.callback(gc.enable)
            graph.capture_begin(pool, capture_error_mode="thread_local")
            after.callback(graph.capture_end)
            outputs = self.work(*slots)
        self._graphs[shapes] = graph, slots, outputs

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        callers = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(callers)
        with torch.cuda.stream(self.stream):
            yield
        callers.wait_stream(self.stream)


def waits_for_gpu(work: Work, *inputs: Tensor) -> bool:
    """Whether `work` moves a value to or from the host, which a graph cannot record."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
        try:
            work(*inputs)
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return False
