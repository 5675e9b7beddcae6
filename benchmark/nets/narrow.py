"""Sums and gates on feature maps, with a second form for narrow bfloat16 maps on a CPU.

A vector register holds 32 such values. Where an operand is broadcast and a pixel has fewer channels
than that, torch takes them one at a time, ten times as slowly. These keep both operands dense.
"""

from typing import Any

import torch
from torch import Tensor

REGISTER_VALUES = 32


def _is_narrow(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.bfloat16 and x.shape[1] < REGISTER_VALUES


class _DenseSpatialSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.map_size = x.shape[2:]
        return x.sum((2, 3))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (gradient,) = gradients
        ones = gradient.new_ones(*ctx.map_size, gradient.shape[1])
        return (gradient[:, None, None] * ones).permute(0, 3, 1, 2)


@torch.fx.wrap
def _spatial_sum(x: Tensor) -> Tensor:
    return _DenseSpatialSum.apply(x) if _is_narrow(x) else x.sum((2, 3))


@torch.fx.wrap
def _channel_sum(x: Tensor) -> Tensor:
    pixels = x.permute(0, 2, 3, 1)
    return (pixels @ x.new_ones(x.shape[1], 1))[..., 0] if _is_narrow(x) else pixels.sum(3)


@torch.fx.wrap
def _for_each_channel(gate: Tensor, x: Tensor) -> Tensor:
    if not _is_narrow(x):
        return gate
    return (gate.permute(0, 2, 3, 1) @ gate.new_ones(1, x.shape[1])).permute(0, 3, 1, 2)


@torch.fx.wrap
def _channel_max(x: Tensor) -> Tensor:
    pixels = x.permute(0, 2, 3, 1)
    if not x.is_cpu:
        return pixels.max(3).values
    # `max` compares one value at a time; pooling, with the pixels as channels, a register full.
    by_channel = x.detach().contiguous().flatten(2)[:, :, None].permute(0, 3, 1, 2)
    _, best = torch.nn.functional.adaptive_max_pool2d(by_channel, 1, return_indices=True)
    return pixels.gather(3, best.view(*pixels.shape[:3], 1))[..., 0]


def channel_max(x: Tensor) -> Tensor:
    """[image, row, column]"""
    return _channel_max(x)


def spatial_mean(x: Tensor) -> Tensor:
    """[image, channel]"""
    # Not `mean`, whose backward pass writes out a whole map, and in the wrong memory format.
    return _spatial_sum(x) / (x.shape[2] * x.shape[3])


def channel_mean(x: Tensor) -> Tensor:
    """[image, row, column]"""
    return _channel_sum(x) / x.shape[1]


def gate_pixels(x: Tensor, gate: Tensor) -> Tensor:
    """`gate` has one channel."""
    return x * _for_each_channel(gate, x)
