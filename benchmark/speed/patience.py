"""When PGD may give up on an image: once its margin is far more than the steps left could take.

A first-order forecast says how much they could take. How far to trust it depends on the model, so
a few images, the pilot, are attacked to the end first, and show by how much it can be beaten.
"""

import torch
from torch import Tensor

PILOT_IMAGES = 32
FEWEST_STEPS = 8  # with fewer, the pilot costs more than giving up saves
# The pilot's worst case is about 1.7 on CIFAR-10 models, and over 4 on flat MNIST defences. The
# larger it is, the further other images go past it, so it is raised to a power.
LEAST_FACTOR, POWER = 2.0, 1.5
SLACK, BFLOAT16_SLACK = 0.05, 0.15


class Patience:
    def __init__(self, *, coarse: bool) -> None:
        self.slack = BFLOAT16_SLACK if coarse else SLACK
        self.factor: float | None = None  # until the pilot is done
        self._seen: list[Tensor] = []  # for each step: [margin or forecast, row of the pilot]

    def is_hopeless(self, rows: Tensor, margins: Tensor, forecast: Tensor) -> Tensor:
        if self.factor is not None:
            return margins > self.slack + self.factor * forecast
        seen = margins.new_full((2, PILOT_IMAGES), torch.inf)
        seen[:, rows] = torch.stack([margins, forecast])
        self._seen.append(seen)
        return torch.zeros_like(margins, dtype=torch.bool)

    def end_pilot(self) -> None:
        margins, forecasts = torch.stack(self._seen, 1)
        lowest_later = margins.flip(0).cummin(0).values.flip(0)
        beaten_by = ((margins - lowest_later - self.slack) / forecasts).nan_to_num(0)
        self.factor = max(LEAST_FACTOR, float(beaten_by.max().clamp(0, 1e6)) ** POWER)
