"""The small pieces that the networks and their attention modules share."""

from torch import nn

# A residual branch starts quiet, so that depth 50 trains at the same rate as depth 18. Not zero,
# which would hand an attention module a constant map.
BRANCH_GAIN = 0.1


def conv_norm(
    inputs: int,
    outputs: int,
    kernel: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    gain: float = 1.0,
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(conv, norm)
