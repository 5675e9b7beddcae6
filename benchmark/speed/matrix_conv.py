"""A convolution on a tiny map as one matrix product over all its positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark.speed.convolutions import GROUP_FLOOR, FastConv2d, add_form, is_dense

SMALL_MAP = 4  # positions; up to here most taps of a 3x3 kernel fall on padding
GATE_MAP = 256  # positions


def use_matrix_convs(network: nn.Module) -> nn.Module:
    return add_form(network, _as_matrix, lambda conv: conv.kernel_size != (1, 1))


def _is_cheaper_as_matrix(conv: FastConv2d, positions: int) -> bool:
    if conv.weight.requires_grad and conv.dilation != (1, 1):
        # As in SK: the weights' gradient is slow where the kernel is wider than the map.
        return positions <= 4 * SMALL_MAP and 1 < conv.weight.shape[1] <= GROUP_FLOOR
    # As in CBAM: a kernel would work out GROUP_FLOOR output channels to keep one.
    is_gate = conv.kernel_size == (7, 7) and conv.in_channels * conv.out_channels <= 2
    most = GATE_MAP if is_gate else SMALL_MAP
    if conv.weight.requires_grad and conv.stride == (2, 2):
        most *= 4  # the strided kernel for the weights' gradient is slow
    return positions <= most and is_dense(conv)


def _as_matrix(conv: FastConv2d, x: Tensor) -> Tensor | None:
    if not _is_cheaper_as_matrix(conv, x.shape[2] * x.shape[3]):
        return None
    matrix = conv.once((x.shape[2:], x.dtype), lambda: _matrix(conv, x))
    rows, columns = matrix.shape[:2]
    if conv.groups > 1:
        out = _group_by_group(conv, x, matrix)
    else:
        bias = None if conv.bias is None else conv.bias.repeat(rows * columns)
        out = F.linear(x.permute(0, 2, 3, 1).flatten(1), matrix.flatten(0, 2), bias)
    out = out.view(len(x), rows, columns, conv.out_channels).permute(0, 3, 1, 2)
    # Gradients are slow for a ReLU in place on a view, and for batch norm on one channel last.
    layout = torch.channels_last if conv.out_channels > 1 else torch.contiguous_format
    return out.clone(memory_format=layout)


def _group_by_group(conv: FastConv2d, x: Tensor, matrix: Tensor) -> Tensor:
    """[image, output position, output channel]"""
    values = x.permute(0, 2, 3, 1).unflatten(3, (conv.groups, -1)).movedim(3, 0).flatten(2)
    matrices = matrix.unflatten(2, (conv.groups, -1)).movedim(2, 0).flatten(1, 3)
    out = (values @ matrices.mT).unflatten(2, (-1, conv.out_channels // conv.groups))
    out = out.movedim(0, 2).flatten(2)
    return out if conv.bias is None else out + conv.bias.to(out.dtype)


def _matrix(conv: FastConv2d, x: Tensor) -> Tensor:
    """[output row, output column, output channel, input value of its group]"""
    kernel = _dilated(conv, conv.weight.to(x.dtype).permute(0, 2, 3, 1))
    across = _slid(conv, kernel, 1, x.shape[3])
    return _slid(conv, across, 0, x.shape[2]).flatten(3).contiguous()


def _dilated(conv: FastConv2d, kernel: Tensor) -> Tensor:
    if conv.dilation == (1, 1):
        return kernel
    (outputs, rows, columns, inputs), (down, across) = kernel.shape, conv.dilation
    spread = kernel.new_zeros(outputs, (rows - 1) * down + 1, (columns - 1) * across + 1, inputs)
    spread[:, ::down, ::across] = kernel
    return spread


def _slid(conv: FastConv2d, kernel: Tensor, axis: int, size: int) -> Tensor:
    """The kernel as laid on the input along one axis, for each output position in turn."""
    padding, dim = conv.padding[axis], axis - 3
    last = size + padding - kernel.shape[dim]
    starts = range(-padding, last + 1, conv.stride[axis])
    margins = (starts[-1], last)
    padded = F.pad(kernel, (0, 0) * (2 - axis) + margins)
    return torch.stack([padded.narrow(dim, starts[-1] - start, size) for start in starts])
