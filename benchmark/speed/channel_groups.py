"""Summing over groups of channels, and gating them, as matrix products.

That is far quicker than working along an axis of four. One group is a sum or a gate per pixel.
"""

import functools
import operator

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from benchmark.speed.reductions import is_narrow
from benchmark.speed.tracing import arguments_of, redirect, reduction, shape_of


@functools.cache
def _membership(channels: int, groups: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[channel, group]"""
    return torch.eye(groups, dtype=dtype).repeat_interleave(channels // groups, 0).to(device)


def group_sums(x: Tensor, groups: int, widen: bool) -> Tensor:
    sums = x.permute(0, 2, 3, 1) @ _membership(x.shape[1], groups, x.dtype, x.device)
    # On so few channels, what follows is quicker in float32 than in bfloat16.
    return (sums.float() if widen and x.dtype == torch.bfloat16 else sums).permute(0, 3, 1, 2)


def channel_mean(x: Tensor, keepdim: bool) -> Tensor:
    sums = group_sums(x, 1, False)[:, 0] if is_narrow(x) else x.permute(0, 2, 3, 1).sum(3)
    return (sums[:, None] if keepdim else sums) / x.shape[1]


def gate_groups(x: Tensor, gate: Tensor) -> Tensor:
    if gate.shape[1] == 1 and not is_narrow(x):
        return x * gate.to(x.dtype)
    membership = _membership(x.shape[1], gate.shape[1], x.dtype, x.device)
    return x * (gate.permute(0, 2, 3, 1).to(x.dtype) @ membership.T).permute(0, 3, 1, 2)


def use_group_products(network: GraphModule) -> GraphModule:
    for node in list(network.graph.nodes):
        if node.target is operator.mul and (pair := _gated(*node.args) or _gated(*node.args[::-1])):
            redirect(node, gate_groups, *pair)
    for node in list(network.graph.nodes):
        if mean := reduction(node, "mean", 1):
            redirect(node, channel_mean, *mean)
        elif x := _summed_by_group(node):
            redirect(node, group_sums, x, shape_of(node)[1], _only_makes_gates(node))
    return network


def _gated(x: object, gate: object) -> tuple[Node, Node] | None:
    """The map, and its gate with one channel a group."""
    if not (isinstance(x, Node) and isinstance(gate, Node)) or len(shape := shape_of(x)) != 4:
        return None
    spread = arguments_of(gate, "repeat_interleave", "input", "repeats", "dim") or {}
    if spread.get("dim") == 1 and isinstance(spread["repeats"], int) and shape_of(gate) == shape:
        return x, spread["input"]
    per_pixel = shape_of(gate) == (shape[0], 1, *shape[2:]) != shape
    return (x, gate) if per_pixel else None


def _summed_by_group(node: Node) -> Node | None:
    """The map, if the node sums a view of it as [image, group, channel, row, column]."""
    total = reduction(node, "sum", 2, ndim=5)
    if not total or total.keepdim or total.source.target not in ("unflatten", "view", "reshape"):
        return None
    x, (images, groups, width, *size) = total.source.all_input_nodes[0], shape_of(total.source)
    return x if shape_of(x) == (images, groups * width, *size) else None


def _only_makes_gates(start: Node) -> bool:
    """Then its type reaches no layer, because `gate_groups` casts a gate to the type of its map."""
    reached, waiting = {start}, [start]
    while waiting:
        node = waiting.pop()
        for user in node.users.keys() - reached:
            if user.op in ("call_module", "output"):
                return False
            if user.target is not gate_groups or user.args[0] is node:
                reached.add(user)
                waiting.append(user)
    return True
