"""The same convolution, computed in a shape that CPU kernels are good at."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark.nets.halving import WithInputGradient, quad_kernel

SMALL_MAP = 4  # positions; up to here most taps of a 3x3 kernel fall on padding
GATE_MAP = 256  # positions
GROUP_FLOOR = 16  # channels; narrower groups leave the vector units idle


class FastConv2d(nn.Conv2d):
    """Has nn.Conv2d's parameters and results. Made only by `use_fast_convs`.

    Weights that need no gradient are taken to be final, and are rearranged only once.
    """

    padding: tuple[int, int]
    rearranged: dict[object, Tensor]

    def forward(self, x: Tensor) -> Tensor:
        if self._is_cheaper_as_matrix(x.shape[2] * x.shape[3]):
            return self._as_matrix(x)
        if self._is_strided_pointwise():
            kept = x.permute(0, 2, 3, 1)[:, :: self.stride[0], :: self.stride[1]].contiguous()
            return F.linear(kept, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
        if x.requires_grad and self._halves_narrow_map(x):
            kernel = self._once("quads", lambda: quad_kernel(self.weight.detach()))
            return WithInputGradient.apply(super().forward(x.detach()), x, kernel)
        weight = self._once("groups", self._merged_groups)
        groups = self.in_channels // weight.shape[1]
        return F.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, groups)

    @property
    def _is_dense(self) -> bool:
        return self.groups == 1 and self.dilation == (1, 1)

    def _is_cheaper_as_matrix(self, positions: int) -> bool:
        if self.weight.requires_grad and self.dilation != (1, 1):
            # As in SK: the weights' gradient is slow where the kernel is wider than the map.
            return positions <= 4 * SMALL_MAP and 1 < self.weight.shape[1] <= GROUP_FLOOR
        # As in CBAM: a kernel would work out GROUP_FLOOR output channels to keep one.
        is_gate = self.kernel_size == (7, 7) and self.in_channels * self.out_channels <= 2
        most = GATE_MAP if is_gate else SMALL_MAP
        if self.weight.requires_grad and self.stride == (2, 2):
            most *= 4  # the strided kernel for the weights' gradient is slow
        return positions <= most and self._is_dense and self.kernel_size != (1, 1)

    def _is_strided_pointwise(self) -> bool:
        pointwise = (self.kernel_size, self.padding) == ((1, 1), (0, 0))
        return pointwise and self._is_dense and self.stride != (1, 1)

    def _halves_narrow_map(self, x: Tensor) -> bool:
        centred = (self.kernel_size, self.padding) in (((3, 3), (1, 1)), ((7, 7), (3, 3)))
        halves = self.stride == (2, 2) and x.shape[2] % 2 == x.shape[3] % 2 == 0
        return centred and halves and self._is_dense and self.in_channels <= GROUP_FLOOR

    def _as_matrix(self, x: Tensor) -> Tensor:
        matrix = self._once((x.shape[2:], x.dtype), lambda: self._matrix(x))
        rows, columns = matrix.shape[:2]
        if self.groups > 1:
            out = self._group_by_group(x, matrix)
        else:
            bias = None if self.bias is None else self.bias.repeat(rows * columns)
            out = F.linear(x.permute(0, 2, 3, 1).flatten(1), matrix.flatten(0, 2), bias)
        out = out.view(len(x), rows, columns, self.out_channels).permute(0, 3, 1, 2)
        # Gradients are slow for a ReLU in place on a view, and for batch norm on one channel last.
        layout = torch.channels_last if self.out_channels > 1 else torch.contiguous_format
        return out.clone(memory_format=layout)

    def _group_by_group(self, x: Tensor, matrix: Tensor) -> Tensor:
        """[image, output position, output channel]"""
        values = x.permute(0, 2, 3, 1).unflatten(3, (self.groups, -1)).movedim(3, 0).flatten(2)
        matrices = matrix.unflatten(2, (self.groups, -1)).movedim(2, 0).flatten(1, 3)
        out = (values @ matrices.mT).unflatten(2, (-1, self.out_channels // self.groups))
        out = out.movedim(0, 2).flatten(2)
        return out if self.bias is None else out + self.bias.to(out.dtype)

    def _once(self, key: object, rearrange: Callable[[], Tensor]) -> Tensor:
        if self.weight.requires_grad:
            return rearrange()
        if key not in self.rearranged:
            self.rearranged[key] = rearrange()
        return self.rearranged[key]

    def _merged_groups(self) -> Tensor:
        """Neighbouring narrow groups as one wider group with a block-diagonal kernel."""
        outputs, inputs = self.out_channels // self.groups, self.in_channels // self.groups
        merge = min(self.groups, GROUP_FLOOR // inputs)
        if inputs == 1 or merge < 2 or self.groups % merge:  # depthwise has a kernel of its own
            return self.weight
        blocks = self.weight.reshape(-1, merge, outputs, 1, inputs, *self.kernel_size)
        diagonal = torch.eye(merge).to(blocks)[:, None, :, None, None, None]
        return (blocks * diagonal).reshape(self.out_channels, -1, *self.kernel_size)

    def _matrix(self, x: Tensor) -> Tensor:
        """[output row, output column, output channel, input value of its group]"""
        kernel = self._dilated(self.weight.to(x.dtype).permute(0, 2, 3, 1))
        across = self._slid(kernel, 1, x.shape[3])
        return self._slid(across, 0, x.shape[2]).flatten(3).contiguous()

    def _dilated(self, kernel: Tensor) -> Tensor:
        if self.dilation == (1, 1):
            return kernel
        (outputs, rows, columns, inputs), (down, across) = kernel.shape, self.dilation
        spread = kernel.new_zeros(
            outputs, (rows - 1) * down + 1, (columns - 1) * across + 1, inputs
        )
        spread[:, ::down, ::across] = kernel
        return spread

    def _slid(self, kernel: Tensor, axis: int, size: int) -> Tensor:
        """The kernel as laid on the input along one axis, for each output position in turn."""
        padding, dim = self.padding[axis], axis - 3
        last = size + padding - kernel.shape[dim]
        starts = range(-padding, last + 1, self.stride[axis])
        margins = (starts[-1], last)
        padded = F.pad(kernel, (0, 0) * (2 - axis) + margins)
        return torch.stack([padded.narrow(dim, starts[-1] - start, size) for start in starts])


def use_fast_convs(model: nn.Module) -> None:
    for module in model.modules():
        zero_padded = type(module) is nn.Conv2d and module.padding_mode == "zeros"
        if zero_padded and not isinstance(module.padding, str):
            module.__class__ = FastConv2d
            vars(module)["rearranged"] = {}
