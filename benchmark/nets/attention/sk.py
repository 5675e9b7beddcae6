"""Selective Kernel (Li et al., 2019), mapping C channels to C so that it fits SE's place."""

from torch import Tensor, nn

from benchmark.nets.layers import BRANCH_GAIN, conv_norm
from benchmark.nets.narrow import spatial_mean


class SelectiveKernel(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        # The paper has 32 groups; a narrow network keeps four channels in each.
        groups = min(32, channels // 4)
        hidden = max(32, channels // 16)
        # These norms undo the block's small starting gain, so they start with it themselves.
        self.near, self.wide = (
            conv_norm(channels, channels, 3, dilation=dilation, groups=groups, gain=BRANCH_GAIN)
            for dilation in (1, 2)
        )
        self.select = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, 2 * channels, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        near, wide = self.near(x).relu_(), self.wide(x).relu_()
        scores = self.select(spatial_mean(near + wide)).chunk(2, 1)
        # A softmax over two branches is the sigmoid of their difference.
        share = (scores[0] - scores[1]).sigmoid()[:, :, None, None]
        return share * near + (1 - share) * wide
