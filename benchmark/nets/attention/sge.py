"""Spatial Group-wise Enhance (Li et al., 2019)."""

import torch
from torch import Tensor, nn


class SpatialGroupEnhance(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        # The paper has 64 groups; a narrow network keeps four channels in each.
        self.groups = min(64, channels // 4)
        self.group_width = channels // self.groups
        self.weight = nn.Parameter(torch.zeros(self.groups))
        self.bias = nn.Parameter(torch.ones(self.groups))

    def forward(self, x: Tensor) -> Tensor:
        products = x * x.mean((2, 3), keepdim=True)
        similarity = products.unflatten(1, (self.groups, -1)).sum(2)
        centred = similarity - similarity.mean((2, 3), keepdim=True)
        # The paper's population variance, with a floor: finite on 1x1 maps, and so is its gradient.
        std = (centred.square().mean((2, 3), keepdim=True) + 1e-12).sqrt()
        gate = centred / (std + 1e-5) * self.weight[:, None, None] + self.bias[:, None, None]
        return x * gate.sigmoid().repeat_interleave(self.group_width, 1)
