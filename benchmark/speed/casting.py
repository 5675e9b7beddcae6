"""Running a network channels-last, and in bfloat16."""

from typing import Any

import torch
from torch import Tensor, nn


class _ToChannelsLast(torch.autograd.Function):
    """Puts the gradient back in the pixels' layout: work on 3 channels last is not vectorised."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor) -> Tensor:
        return pixels.clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].contiguous()


def weights_channels_last(network: nn.Module) -> nn.Module:
    return network.to(memory_format=torch.channels_last)


class ChannelsLast(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = weights_channels_last(network)

    def forward(self, x: Tensor) -> Any:
        return self.network(_ToChannelsLast.apply(x))


class InBfloat16(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.to(torch.bfloat16)

    def forward(self, x: Tensor) -> Any:
        return self.network(x.to(torch.bfloat16))


class MixedPrecision(nn.Module):
    """For training, whose weights stay in float32."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return self.network(x).float()
