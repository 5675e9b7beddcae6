"""Selective Kernel (Li et al., 2019), mapping C channels to C so that it fits SE's place."""

from torch import Tensor, nn

from benchmark.nets.layers import BRANCH_GAIN, conv_norm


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
        self.relu = nn.ReLU(inplace=True)
        self.select = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, 2 * channels, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        near, wide = self.relu(self.near(x)), self.relu(self.wide(x))
        fused = (near + wide).mean((2, 3))
        shares = self.select(fused).unflatten(1, (2, -1, 1, 1)).softmax(1)
        return shares[:, 0] * near + shares[:, 1] * wide
