"""Every rewrite of a network, by name. Each keeps the function, and finds its places by pattern."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.fx.experimental.optimization import fuse

from benchmark.hardware.device import Device
from benchmark.speed.casting import ChannelsLast, InBfloat16, MixedPrecision, weights_channels_last
from benchmark.speed.channel_groups import use_group_products
from benchmark.speed.grouped_conv import use_merged_groups
from benchmark.speed.halving import use_halving_gradients
from benchmark.speed.integer_relu import use_integer_relus
from benchmark.speed.matrix_conv import use_matrix_convs
from benchmark.speed.pointwise_conv import use_linear_shortcuts
from benchmark.speed.reductions import use_pooled_maxima, use_spatial_sums
from benchmark.speed.tracing import trace

type Rewrite = Callable[[Any], nn.Module]

# What a pass asks of a network. A user's code may refuse any of them.
TRACING, CHANNELS_LAST, BFLOAT16 = "tracing", "channels-last", "bfloat16"


@dataclass(frozen=True)
class Pass:
    search: Rewrite
    training: Rewrite | None
    needs: tuple[str, ...]
    for_cpu_kernels: bool = False


def _for_both(rewrite: Rewrite, need: str, *, for_cpu_kernels: bool = True) -> Pass:
    return Pass(rewrite, rewrite, (need,), for_cpu_kernels)


# In the order in which they apply: to the graph, to single layers, then around the whole.
PASSES = {
    "fold-batch-norm": Pass(partial(fuse, inplace=True, no_trace=True), None, (TRACING,)),
    "integer-relu": Pass(use_integer_relus, None, (TRACING, BFLOAT16), for_cpu_kernels=True),
    "spatial-sums": _for_both(use_spatial_sums, TRACING, for_cpu_kernels=False),
    "pooled-maxima": _for_both(use_pooled_maxima, TRACING),
    "group-products": _for_both(use_group_products, TRACING, for_cpu_kernels=False),
    "matrix-convs": _for_both(use_matrix_convs, CHANNELS_LAST),
    "linear-shortcuts": _for_both(use_linear_shortcuts, CHANNELS_LAST),
    "halving-gradients": _for_both(use_halving_gradients, CHANNELS_LAST),
    "merged-groups": _for_both(use_merged_groups, CHANNELS_LAST),
    CHANNELS_LAST: Pass(ChannelsLast, weights_channels_last, (CHANNELS_LAST,)),
    BFLOAT16: Pass(InBfloat16, MixedPrecision, (BFLOAT16,)),
}


def passes_for(device: Device, refused: Collection[str] = ()) -> list[str]:
    """Those that pay on this device and need nothing that is `refused`."""
    lacking = {*refused}
    lacking |= {BFLOAT16} if device.precision != torch.bfloat16 else set()
    lacking |= {CHANNELS_LAST} if device.layout != torch.channels_last else set()
    return [
        name
        for name, each in PASSES.items()
        if name not in device.without
        and lacking.isdisjoint(each.needs)
        and (device.cpu_kernels or not each.for_cpu_kernels)
    ]


def needs_tracing(names: Collection[str]) -> bool:
    return any(TRACING in PASSES[name].needs for name in names)


def apply_passes(
    network: nn.Module, names: Collection[str], example: Tensor, *, training: bool = False
) -> nn.Module:
    """Changes the layers of `network`, which must be in eval mode, and goes on sharing them."""
    if needs_tracing(names):
        network = trace(network, example, training=training)
    for name, each in PASSES.items():
        if name in names and (rewrite := each.training if training else each.search):
            network = rewrite(network)
    for graph in (part for part in network.modules() if isinstance(part, GraphModule)):
        graph.recompile()
    return network
