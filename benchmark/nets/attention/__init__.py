"""Attention modules. Each takes the channel count and maps a feature map to one of its shape."""

from collections.abc import Callable

from torch import nn

from benchmark.nets.attention.cbam import ConvolutionalBlockAttention
from benchmark.nets.attention.coordinate import CoordinateAttention
from benchmark.nets.attention.eca import EfficientChannelAttention
from benchmark.nets.attention.global_context import GlobalContext
from benchmark.nets.attention.se import SqueezeExcitation
from benchmark.nets.attention.sge import SpatialGroupEnhance
from benchmark.nets.attention.simam import SimAM
from benchmark.nets.attention.sk import SelectiveKernel

type Attention = Callable[[int], nn.Module]

ATTENTION: dict[str, Attention] = {
    "se": SqueezeExcitation,
    "sk": SelectiveKernel,
    "eca": EfficientChannelAttention,
    "cbam": ConvolutionalBlockAttention,
    "sge": SpatialGroupEnhance,
    "simam": SimAM,
    "coord": CoordinateAttention,
    "gc": GlobalContext,
}
