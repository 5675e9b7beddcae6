"""The Global Context block (Cao et al., 2019), fused by addition."""

from torch import Tensor, nn


class GlobalContext(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 16)
        self.position_score = nn.Conv2d(channels, 1, 1)
        last = nn.Linear(hidden, channels)
        for parameter in last.parameters():  # the block starts as the identity
            nn.init.zeros_(parameter)
        self.transform = nn.Sequential(
            nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU(), last
        )

    def forward(self, x: Tensor) -> Tensor:
        weights = self.position_score(x).flatten(2).softmax(2)
        context = (x.flatten(2) * weights).sum(2)
        return x + self.transform(context)[:, :, None, None]
