"""Convolutional Block Attention Module (Woo et al., 2018)."""

import torch
from torch import Tensor, nn

from benchmark.nets.attention.se import channel_mlp


class ConvolutionalBlockAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = channel_mlp(channels)
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        average, peak = x.mean((2, 3)), nn.functional.adaptive_max_pool2d(x, 1).flatten(1)
        channel_gate = (self.mlp(average) + self.mlp(peak)).sigmoid()
        x = x * channel_gate[:, :, None, None]
        summary = torch.cat([x.max(1, keepdim=True).values, x.mean(1, keepdim=True)], 1)
        return x * self.spatial(summary).sigmoid()
