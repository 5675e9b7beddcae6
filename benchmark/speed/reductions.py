"""Means and maxima of feature maps, in forms that suit channels-last bfloat16.

A CPU's vector register holds 32 such values. Where an operand is broadcast and a pixel has fewer
channels than that, torch takes them one at a time, ten times as slowly.
"""

import operator
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node

from benchmark.speed.tracing import redirect, reduction, shape_of

REGISTER_VALUES = 32


def is_narrow(x: Tensor) -> bool:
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


def spatial_mean(x: Tensor, keepdim: bool) -> Tensor:
    # Not `mean`, whose backward pass writes out a whole map, and in the wrong memory format.
    sums = _DenseSpatialSum.apply(x) if is_narrow(x) else x.sum((2, 3))
    means = sums / (x.shape[2] * x.shape[3])
    return means[:, :, None, None] if keepdim else means


def channel_max(x: Tensor, keepdim: bool) -> Tensor:
    pixels = x.permute(0, 2, 3, 1)
    # `max` compares one value at a time; pooling, with the pixels as channels, a register full.
    by_channel = x.detach().contiguous().flatten(2)[:, :, None].permute(0, 3, 1, 2)
    _, best = nn.functional.adaptive_max_pool2d(by_channel, 1, return_indices=True)
    peaks = pixels.gather(3, best.view(*pixels.shape[:3], 1))[..., 0]
    return peaks[:, None] if keepdim else peaks


def use_spatial_sums(network: GraphModule) -> GraphModule:
    for node in network.graph.nodes:
        if mean := reduction(node, "mean", 2, 3):
            redirect(node, spatial_mean, *mean)
        elif _is_global_pooling(node, network):
            redirect(node, spatial_mean, node.args[0], True)
    return network


def use_pooled_maxima(network: GraphModule) -> GraphModule:
    for node in list(network.graph.nodes):
        if peak := reduction(node, "amax", 1):
            redirect(node, channel_max, *peak)
        elif (peak := reduction(node, "max", 1)) and all(map(_takes_values, node.users)):
            redirect(node, channel_max, *peak)
            for user in list(node.users):
                user.replace_all_uses_with(node)
                node.meta["shape"] = shape_of(user)
                network.graph.erase_node(user)
    return network


def _is_global_pooling(node: Node, network: GraphModule) -> bool:
    layer = network.get_submodule(str(node.target)) if node.op == "call_module" else None
    pools = type(layer) is nn.AdaptiveAvgPool2d or node.target is nn.functional.adaptive_avg_pool2d
    return pools and bool(node.args) and shape_of(node)[2:] == (1, 1)


def _takes_values(node: Node) -> bool:
    return node.target in (getattr, operator.getitem) and node.args[1] in ("values", 0)
