"""A network as a torch.fx graph whose nodes know their shapes, and ways to match and edit it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter, Node, Tracer


class _ThroughOurNets(Tracer):
    """Leaves a user's module to run as written: in training it may draw or count as it goes."""

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        ours = type(module).__module__.startswith("benchmark.nets.")
        return not ours and type(module) is not nn.Sequential


class _RecordingShapes(Interpreter):
    def run_node(self, node: Node) -> Any:
        result = super().run_node(node)
        node.meta["shape"] = tuple(result.shape) if isinstance(result, Tensor) else ()
        return result


def trace(network: nn.Module, example: Tensor, *, training: bool) -> GraphModule:
    """It shares the network's layers. `network` must be in eval mode, as `example` is run."""
    traced = GraphModule(network, (_ThroughOurNets if training else Tracer)().trace(network))
    with torch.no_grad():
        _RecordingShapes(traced).run(example)
    return traced


def shape_of(argument: object) -> tuple[int, ...]:
    return argument.meta.get("shape", ()) if isinstance(argument, Node) else ()


def arguments_of(node: Node, name: str, *parameters: str) -> dict[str, Any] | None:
    """If the node is `x.name(...)` or `torch.name(x, ...)`, and passes only these parameters."""
    is_method = node.op == "call_method" and node.target == name
    if not is_method and node.target is not getattr(torch, name, None):
        return None
    given = dict(zip(parameters, node.args, strict=False)) | node.kwargs
    return given if len(node.args) <= len(parameters) and given.keys() <= {*parameters} else None


class Reduction(NamedTuple):
    source: Node
    keepdim: bool


def reduction(node: Node, name: str, *dims: int, ndim: int = 4) -> Reduction | None:
    """If the node reduces just these dimensions of a tensor that has `ndim`."""
    given = arguments_of(node, name, "input", "dim", "keepdim")
    if not given or len(shape_of(given["input"])) != ndim:
        return None
    along: Any = given.get("dim")
    listed = along if isinstance(along, list | tuple) else [along]
    if all(isinstance(dim, int) for dim in listed) and {dim % ndim for dim in listed} == {*dims}:
        return Reduction(given["input"], given.get("keepdim", False))
    return None


def redirect(node: Node, function: Callable[..., Tensor], *arguments: Any) -> None:
    """Have the node call `function` instead, and drop the inputs that only it used."""
    inputs = node.all_input_nodes
    node.op, node.target, node.args, node.kwargs = "call_function", function, arguments, {}
    for unused in (each for each in inputs if not each.users):
        node.graph.erase_node(unused)
