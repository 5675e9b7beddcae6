"""Convolutional Block Attention Module (Woo et al., 2018)."""

import torch
from torch import Tensor, nn

from benchmark.nets.attention.se import channel_mlp
from benchmark.nets.narrow import channel_max, channel_mean, gate_pixels, spatial_mean


class ConvolutionalBlockAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = channel_mlp(channels)
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        peak = nn.functional.adaptive_max_pool2d(x, 1).flatten(1)
        scores = self.mlp(torch.stack([spatial_mean(x), peak]))
        x = x * scores.sum(0).sigmoid()[:, :, None, None]
        summary = torch.stack([channel_max(x), channel_mean(x)], 3)
        return gate_pixels(x, self.spatial(summary.permute(0, 3, 1, 2)).sigmoid())
