"""The gradient into the input of a 3x3 or 7x7 convolution with stride 2.

oneDNN's own is slow on few channels. With 2x2 pixels taken as channels, the stride is 1.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark.speed.convolutions import GROUP_FLOOR, FastConv2d, add_form, is_dense


def use_halving_gradients(network: nn.Module) -> nn.Module:
    return add_form(network, _with_own_gradient, _halves_narrow_maps)


def _halves_narrow_maps(conv: nn.Conv2d) -> bool:
    centred = (conv.kernel_size, conv.padding) in (((3, 3), (1, 1)), ((7, 7), (3, 3)))
    return centred and conv.stride == (2, 2) and is_dense(conv) and conv.in_channels <= GROUP_FLOOR


def _with_own_gradient(conv: FastConv2d, x: Tensor) -> Tensor | None:
    if not x.requires_grad or x.shape[2] % 2 or x.shape[3] % 2:
        return None
    kernel = conv.once("quads", lambda: _quad_kernel(conv.weight.detach()))
    return _WithInputGradient.apply(nn.Conv2d.forward(conv, x.detach()), x, kernel)


def _quad_kernel(weight: Tensor) -> Tensor:
    """The kernel that takes the output's gradient to that of each 2x2 pixels of the input."""
    pairs = F.pad(weight, (1, 0, 1, 0)).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
    kernel = pairs.permute(3, 5, 1, 0, 2, 4).flatten(0, 2).flip(2, 3)
    return kernel.contiguous(memory_format=torch.channels_last)


class _WithInputGradient(torch.autograd.Function):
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
