"""The same convolution, computed in a shape that CPU kernels are good at."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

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
        height, width = x.shape[2:]
        if self._is_cheaper_as_matrix(height * width):
            matrix = self._once((height, width), lambda: self._matrix(height, width))
            rows, columns = matrix.shape[:2]
            bias = None if self.bias is None else self.bias.repeat(rows * columns)
            out = F.linear(x.permute(0, 2, 3, 1).flatten(1), matrix.flatten(0, 2), bias)
            return out.unflatten(1, (rows, columns, -1)).permute(0, 3, 1, 2)
        if x.requires_grad and self._is_imagenet_stem() and height % 2 == width % 2 == 0:
            return self._on_pixel_quads(x)
        weight = self._once("groups", self._merged_groups)
        groups = self.in_channels // weight.shape[1]
        return F.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, groups)

    def _is_cheaper_as_matrix(self, positions: int) -> bool:
        # As in CBAM: a kernel would work out GROUP_FLOOR output channels to keep one.
        is_gate = self.kernel_size == (7, 7) and self.in_channels * self.out_channels <= 2
        most = GATE_MAP if is_gate else SMALL_MAP
        return positions <= most and self.groups == 1 and self.kernel_size != (1, 1)

    def _is_imagenet_stem(self) -> bool:
        shape = (self.kernel_size, self.stride, self.padding, self.dilation, self.groups)
        return self.in_channels <= 4 and shape == ((7, 7), (2, 2), (3, 3), (1, 1), 1)

    def _on_pixel_quads(self, x: Tensor) -> Tensor:
        """Stride 1 on 2x2 pixels taken as channels: the gradient into 3 channels is very slow."""
        weight = self._once("quads", lambda: _quads(F.pad(self.weight, (1, 0, 1, 0))))
        return F.conv2d(F.pad(_quads(x), (2, 1, 2, 1)), weight, self.bias)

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

    def _matrix(self, height: int, width: int) -> Tensor:
        """[output row, output column, output channel, input value]"""
        rows = torch.einsum("yur,oirc->yuoic", self._taps(0, height), self.weight)
        both = torch.einsum("xvc,yuoic->yxouvi", self._taps(1, width), rows)
        return both.flatten(3).contiguous()

    def _taps(self, axis: int, size: int) -> Tensor:
        """[output position, input position, tap]: 1 where that tap joins the two."""
        offsets = torch.arange(self.kernel_size[axis]) * self.dilation[axis]
        padding = self.padding[axis]
        starts = torch.arange(-padding, size + padding - int(offsets[-1]), self.stride[axis])
        reached = starts[:, None, None] + offsets
        return (reached == torch.arange(size)[:, None]).to(self.weight)


def _quads(x: Tensor) -> Tensor:
    """[n, c, h, w] to [n, 4c, h/2, w/2], channels-last."""
    pairs = x.permute(0, 2, 3, 1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return pairs.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)


def use_fast_convs(model: nn.Module) -> None:
    for module in model.modules():
        zero_padded = type(module) is nn.Conv2d and module.padding_mode == "zeros"
        if zero_padded and not isinstance(module.padding, str):
            module.__class__ = FastConv2d
            vars(module)["rearranged"] = {}
