"""Coordinate Attention (Hou et al., 2021): for each channel, a gate per row and one per column."""

import torch
from torch import Tensor, nn


class CoordinateAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.shared = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        strips = self.shared(torch.cat([x.mean(3), x.mean(2)], 2)[..., None])
        height = x.shape[2]
        rows = self.rows(strips[:, :, :height]).sigmoid()
        columns = self.columns(strips[:, :, height:]).sigmoid().transpose(2, 3)
        return x * rows * columns
