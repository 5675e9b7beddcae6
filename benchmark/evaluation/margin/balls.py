"""What `pgd-margin` needs to know of each norm: its torchattacks class, steps and start points."""

import torch
import torchattacks
from torch import Tensor

from benchmark.threats.levels import L2, LINF

PIXELS = (1, 2, 3)


class LinfBall:
    attack = torchattacks.PGD

    @staticmethod
    def direction(gradient: Tensor, iterates: Tensor) -> Tensor:
        return gradient.div_(gradient.abs().mean(PIXELS, keepdim=True).clamp_min_(1e-30))

    @staticmethod
    def step_length(change: Tensor) -> Tensor:
        """The `alpha` with which one step along `change` makes just that change."""
        return change.abs()

    @staticmethod
    def edge(change: Tensor, eps: float) -> Tensor:
        return change.sign() * eps


class L2Ball:
    attack = torchattacks.PGDL2

    @staticmethod
    def direction(gradient: Tensor, iterates: Tensor) -> Tensor:
        # What would be clipped at 0 or 1 would use up the step's length for nothing.
        blocked = (iterates <= 0) & (gradient < 0) | (iterates >= 1) & (gradient > 0)
        return LinfBall.direction(gradient.masked_fill_(blocked, 0), iterates)

    @staticmethod
    def step_length(change: Tensor) -> Tensor:
        return torch.linalg.vector_norm(change, dim=PIXELS, keepdim=True)

    @staticmethod
    def edge(change: Tensor, eps: float) -> Tensor:
        return change * (eps / L2Ball.step_length(change).clamp_min(1e-30))


BALLS: dict[object, type[LinfBall | L2Ball]] = {LINF: LinfBall, L2: L2Ball}
