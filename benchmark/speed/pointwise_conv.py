"""A strided 1x1 convolution, as in a shortcut, as a linear layer on the pixels it keeps."""

from torch import Tensor, nn

from benchmark.speed.convolutions import FastConv2d, add_form, is_dense


def use_linear_shortcuts(network: nn.Module) -> nn.Module:
    return add_form(network, _as_linear, _is_strided_pointwise)


def _is_strided_pointwise(conv: nn.Conv2d) -> bool:
    pointwise = (conv.kernel_size, conv.padding) == ((1, 1), (0, 0))
    return pointwise and is_dense(conv) and conv.stride != (1, 1)


def _as_linear(conv: FastConv2d, x: Tensor) -> Tensor:
    kept = x.permute(0, 2, 3, 1)[:, :: conv.stride[0], :: conv.stride[1]].contiguous()
    return nn.functional.linear(kept, conv.weight.flatten(1), conv.bias).permute(0, 3, 1, 2)
