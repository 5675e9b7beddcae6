"""SimAM (Yang et al., 2021): no parameters; a neuron counts for more the more it stands out."""

from torch import Tensor, nn

REGULARISER = 1e-4


class SimAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        deviation = (x - x.mean((2, 3), keepdim=True)).square()
        # The tiny term makes 0 / 0 on a 1x1 map come out as 0.
        variance = deviation.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3] - 1 + 1e-9)
        return x * (deviation / (4 * (variance + REGULARISER)) + 0.5).sigmoid()
