"""The one place that decides whether an adversarial example counts."""

import torch
from torch import Tensor

from benchmark.classifiers.balls import BALLS
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.levels import L2, Scale

TOLERANCE = 1e-6  # both libraries overshoot eps by about 3e-8


class AttackState:
    """For each row of a pool: whether it has been fooled, and by which example."""

    def __init__(
        self, prepared: PreparedModel, pixels: Tensor, labels: Tensor, eps: float, scale: Scale
    ) -> None:
        self.prepared, self.pixels, self.labels = prepared, pixels, labels
        self.eps, self.scale, self.ball = eps, scale, BALLS["L2" if scale is L2 else "Linf"]
        self.fooled = torch.zeros_like(labels, dtype=torch.bool)
        self.examples = torch.empty_like(pixels)
        self.inside = self.outside = 0  # of the ball: the changed images that a library gave back

    def standing(self) -> Tensor:
        return (~self.fooled).nonzero()[:, 0]

    def are_valid(self, rows: Tensor, candidates: Tensor) -> Tensor:
        flat, change = candidates.flatten(1), (candidates - self.pixels[rows]).flatten(1)
        if self.scale is L2:
            within = change.norm(dim=1) <= self.eps * (1 + 1e-5) + TOLERANCE
        else:
            within = change.abs_().amax(1) <= self.eps + TOLERANCE
        return within & (flat.amin(1) >= 0) & (flat.amax(1) <= 1)  # NaN fails all three

    def judge(self, rows: Tensor, candidates: Tensor) -> None:
        """Accept the candidates that are valid and that the float32 model gets wrong."""
        if not len(rows):
            return
        if not (valid := self.are_valid(rows, candidates)).all():
            rows, candidates = rows[valid], candidates[valid]
        if len(rows):
            wrong = ~self.prepared.correct(candidates, self.labels[rows])
            self.examples[rows[wrong]] = candidates[wrong]
            self.fooled[rows[wrong]] = True
