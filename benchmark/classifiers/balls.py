"""The geometry of each norm's ball, and the torchattacks class that takes steps in it."""

from typing import Any

import torch
import torchattacks
from torch import Tensor, nn

PIXELS = (1, 2, 3)
type Radius = float | Tensor  # one for all rows, or [row, 1, 1, 1]


class LinfBall:
    @staticmethod
    def attack(model: nn.Module, eps: Radius, steps: int) -> Any:
        """From the clean images. The model sets `alpha` before each step."""
        return torchattacks.PGD(model, eps, 0, steps, False)

    @staticmethod
    def direction(gradient: Tensor, iterates: Tensor) -> Tensor:
        return gradient.div_(gradient.abs().mean(PIXELS, keepdim=True).clamp_min_(1e-30))

    @staticmethod
    def step_length(change: Tensor) -> Tensor:
        """The `alpha` with which one step along `change` makes just that change."""
        return change.abs()

    @staticmethod
    def edge(change: Tensor, eps: Radius) -> Tensor:
        return change.sign() * eps

    @staticmethod
    def project(change: Tensor, eps: float) -> Tensor:
        return change.clamp(-eps, eps)

    @staticmethod
    def steepness(gradient: Tensor) -> Tensor:
        """The most that a step of length 1 gains, to first order: the dual norm."""
        return gradient.abs().sum(PIXELS)


class L2Ball:
    @staticmethod
    def attack(model: nn.Module, eps: Radius, steps: int) -> Any:
        return torchattacks.PGDL2(
            model, eps.flatten() if isinstance(eps, Tensor) else eps, 0, steps, False
        )

    @staticmethod
    def direction(gradient: Tensor, iterates: Tensor) -> Tensor:
        # What would be clipped at 0 or 1 would use up the step's length for nothing.
        blocked = (iterates <= 0) & (gradient < 0) | (iterates >= 1) & (gradient > 0)
        return LinfBall.direction(gradient.masked_fill_(blocked, 0), iterates)

    @staticmethod
    def step_length(change: Tensor) -> Tensor:
        return torch.linalg.vector_norm(change, dim=PIXELS, keepdim=True)

    @staticmethod
    def edge(change: Tensor, eps: Radius) -> Tensor:
        return change * (eps / L2Ball.step_length(change).clamp_min(1e-30))

    @staticmethod
    def project(change: Tensor, eps: float) -> Tensor:
        return change * (eps / L2Ball.step_length(change)).clamp_max(1)

    @staticmethod
    def steepness(gradient: Tensor) -> Tensor:
        return torch.linalg.vector_norm(gradient, dim=PIXELS)


type Ball = type[LinfBall | L2Ball]
BALLS: dict[str, Ball] = {"Linf": LinfBall, "L2": L2Ball}
