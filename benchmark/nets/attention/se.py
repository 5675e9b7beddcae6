"""Squeeze-and-Excitation (Hu et al., 2018)."""

from torch import Tensor, nn


def channel_mlp(channels: int) -> nn.Sequential:
    # The floor of 8 keeps a narrow network from squeezing through a single unit.
    hidden = max(8, channels // 16)
    return nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = channel_mlp(channels)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = x.mean((2, 3))
        return x * self.mlp(squeezed).sigmoid()[:, :, None, None]
