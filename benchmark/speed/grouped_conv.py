"""Neighbouring narrow groups of a convolution as one wider group with a block-diagonal kernel."""

import torch
from torch import Tensor, nn

from benchmark.speed.convolutions import GROUP_FLOOR, FastConv2d, add_form


def use_merged_groups(network: nn.Module) -> nn.Module:
    return add_form(network, _with_merged_groups, lambda conv: _groups_to_merge(conv) > 1)


def _groups_to_merge(conv: nn.Conv2d) -> int:
    inputs = conv.in_channels // conv.groups
    merge = max(1, min(conv.groups, GROUP_FLOOR // inputs))
    return 1 if inputs == 1 or conv.groups % merge else merge  # depthwise has a kernel of its own


def _with_merged_groups(conv: FastConv2d, x: Tensor) -> Tensor:
    weight = conv.once("groups", lambda: _block_diagonal(conv))
    settings = conv.stride, conv.padding, conv.dilation, conv.in_channels // weight.shape[1]
    return nn.functional.conv2d(x, weight, conv.bias, *settings)


def _block_diagonal(conv: FastConv2d) -> Tensor:
    outputs, inputs = conv.out_channels // conv.groups, conv.in_channels // conv.groups
    merge = _groups_to_merge(conv)
    blocks = conv.weight.reshape(-1, merge, outputs, 1, inputs, *conv.kernel_size)
    diagonal = torch.eye(merge).to(blocks)[:, None, :, None, None, None]
    return (blocks * diagonal).reshape(conv.out_channels, -1, *conv.kernel_size)
