"""The gradient into the input of a 3x3 or 7x7 convolution with stride 2.

oneDNN's own is slow on few channels. With 2x2 pixels taken as channels, the stride is 1.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def quad_kernel(weight: Tensor) -> Tensor:
    """The kernel that takes the output's gradient to that of each 2x2 pixels of the input."""
    pairs = F.pad(weight, (1, 0, 1, 0)).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
    kernel = pairs.permute(3, 5, 1, 0, 2, 4).flatten(0, 2).flip(2, 3)
    return kernel.contiguous(memory_format=torch.channels_last)


class WithInputGradient(torch.autograd.Function):
    """Joins `out`, which was computed from a detached `x`, to `x` again."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, x: Tensor, kernel: Tensor) -> Tensor:
        ctx.kernel = kernel
        ctx.mark_dirty(out)  # or a ReLU in place would be refused
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (gradient,) = gradients
        kernel = ctx.kernel.to(gradient.dtype)
        quads = F.conv2d(gradient, kernel, padding=kernel.shape[2] // 2)[:, :, 1:, 1:]
        # [image, row, half a row's columns, 2 pixels' channels]
        pairs = quads.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3).flatten(1, 2)
        return gradient, pairs.unflatten(3, (2, -1)).flatten(2, 3).permute(0, 3, 1, 2), None
