"""Spatial Group-wise Enhance (Li et al., 2019)."""

import torch
from torch import Tensor, nn

from benchmark.nets.narrow import spatial_mean


class SpatialGroupEnhance(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        # The paper has 64 groups; a narrow network keeps four channels in each.
        self.groups = min(64, channels // 4)
        self.weight = nn.Parameter(torch.zeros(self.groups))
        self.bias = nn.Parameter(torch.ones(self.groups))
        # Summing and spreading by matrix product is far quicker than over an axis of four.
        membership = torch.eye(self.groups).repeat_interleave(channels // self.groups, 0)
        self.membership: Tensor
        self.register_buffer("membership", membership, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)
        # In float32, which on so few groups is quicker than bfloat16.
        similarity = ((pixels * spatial_mean(x)[:, None, None]) @ self.membership).float()
        centred = similarity - similarity.mean((1, 2), keepdim=True)
        # The paper's population variance, with a floor: finite on 1x1 maps, and so is its gradient.
        std = (centred.square().mean((1, 2), keepdim=True) + 1e-12).sqrt()
        gate = (centred / (std + 1e-5) * self.weight + self.bias).sigmoid().to(x.dtype)
        return (pixels * (gate @ self.membership.T)).permute(0, 3, 1, 2)
