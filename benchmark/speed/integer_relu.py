"""ReLU for a bfloat16 search on a CPU, where torch's own widens every value to float32 and back.

A bfloat16 value is above zero just where its bits, read as an integer, are. NaN may count as zero.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torch.overrides import has_torch_function_unary

from benchmark.speed.tracing import redirect

FEWEST_VALUES = 2**16  # below this, the call into Python costs more than it saves


class _OnBits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, inplace: bool) -> Tensor:
        out = x if inplace else torch.empty_like(x)
        torch.clamp_min(x.view(torch.int16), 0, out=out.view(torch.int16))
        if inplace:
            ctx.mark_dirty(out)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        gradient, out = (part.view(torch.int16) for part in (*gradients, *ctx.saved_tensors))
        return torch.ops.aten.threshold_backward(gradient, out, 0).view(torch.bfloat16), None


def relu(x: Tensor, inplace: bool) -> Tensor:
    watched = has_torch_function_unary(x)  # a soft backward pass must see a plain ReLU
    if not watched and x.dtype == torch.bfloat16 and x.numel() >= FEWEST_VALUES:
        return _OnBits.apply(x, inplace)
    return nn.functional.relu(x, inplace)


def use_integer_relus(network: GraphModule) -> GraphModule:
    for node in network.graph.nodes:
        if len(node.args) == 1 and (inplace := _in_place(node, network)) is not None:
            redirect(node, relu, node.args[0], inplace)
    return network


def _in_place(node: Node, network: GraphModule) -> bool | None:
    """None unless the node is a ReLU."""
    if node.op == "call_module":
        module = network.get_submodule(str(node.target))
        return module.inplace if type(module) is nn.ReLU else None
    if node.target in ("relu", "relu_", torch.relu, nn.functional.relu):
        return node.target == "relu_" or bool(node.kwargs.get("inplace"))
    return None
