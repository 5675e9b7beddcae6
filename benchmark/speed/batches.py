"""Batches that fill the device, in few sizes, and that shrink when memory runs out."""

import math
from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from benchmark.hardware.device import Device
from benchmark.messages.errors import BenchError


class Batching:
    def __init__(self, model: nn.Module, pixels: Tensor, device: Device) -> None:
        """`pixels` are a few images, to count the model's activations on."""
        fitting = device.batch_values / _values_per_image(model, pixels)
        self.size = min(device.batch_images, 2 ** int(math.log2(max(2, fitting))))
        self._sizes = device.batch_sizes

    @property
    def smallest(self) -> int:
        """The step between the sizes of batches. Small ones are cut four times as finely."""
        return max(1, self.size // self._sizes)

    def rounded_up(self, rows: Tensor) -> Tensor:
        """Repeat the last row up to one of a few sizes: kernels are compiled anew for each size."""
        missing = -len(rows) % (
            self.smallest if len(rows) > 2 * self.smallest else -(-self.smallest // 4)
        )
        return torch.cat([rows, rows[-1:].expand(missing, *rows.shape[1:])]) if missing else rows

    def map[T](self, count: int, work: Callable[[slice], T]) -> list[T]:
        """Do `work` on batches of even size. Running out of memory halves the batch for good."""
        results, start = [], 0
        while start < count:
            batches_left = -(-(count - start) // self.size)
            size = -(-(count - start) // batches_left)
            try:
                results.append(work(slice(start, start + size)))
                start += size
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise BenchError("Out of memory on a single image. Free some memory.") from None
                self.size = size // 2
        return results


def is_out_of_memory(error: Exception) -> bool:
    on_cpu = "can't allocate memory" in str(error) or "not enough memory" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


def _values_per_image(model: nn.Module, pixels: Tensor) -> int:
    sizes = [pixels[0].numel()]

    def count(module: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.numel() // len(pixels))

    with ExitStack() as hooks, torch.no_grad():
        for part in model.modules():
            if not list(part.children()) and not isinstance(part, torch.jit.ScriptModule):
                hooks.enter_context(part.register_forward_hook(count))
        model(pixels)
    return sum(sizes)
