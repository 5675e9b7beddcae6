"""Our architectures by name."""

from torch import nn

from benchmark.nets.attention import ATTENTION, Attention
from benchmark.nets.resnet import DEPTHS

# name: (depth, attention module)
ARCHITECTURES: dict[str, tuple[int, Attention]] = {
    f"resnet{depth}{suffix}": (depth, module)
    for depth in DEPTHS
    for suffix, module in [("", nn.Identity), *((f"-{k}", v) for k, v in ATTENTION.items())]
}
