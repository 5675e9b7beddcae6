"""The small pieces that the networks and their attention modules share."""

from torch import Tensor, nn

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


def spatial_mean(x: Tensor) -> Tensor:
    # Not `mean`, whose backward pass writes out a whole map, and in the wrong memory format.
    return x.sum((2, 3)) / (x.shape[2] * x.shape[3])
