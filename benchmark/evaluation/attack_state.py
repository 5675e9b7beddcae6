"""The one place that decides whether an adversarial example counts."""

import torch
from torch import Tensor

from benchmark.classifiers.balls import BALLS, PIXELS, Radius
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.speed.clean_gradients import CleanGradients
from benchmark.threats.levels import L2, Scale

TOLERANCE = 1e-6  # both libraries overshoot eps by about 3e-8


class AttackState:
    """For each row of a pool: whether it has been fooled, and by which example."""

    def __init__(
        self,
        prepared: PreparedModel,
        pixels: Tensor,
        labels: Tensor,
        eps: float | Tensor,
        scale: Scale,
        targets: Tensor | None = None,
    ) -> None:
        """`eps` may differ by row. With `targets`, only reaching its target fools a row."""
        self.prepared, self.pixels, self.labels, self.targets = prepared, pixels, labels, targets
        self.scale, self.ball = scale, BALLS["L2" if scale is L2 else "Linf"]
        self.eps = float(eps.max()) if isinstance(eps, Tensor) else eps
        self._eps_by_row = eps.view(-1, 1, 1, 1) if isinstance(eps, Tensor) else None
        self.fooled = torch.zeros_like(labels, dtype=torch.bool)
        self.misclassified = self.fooled.clone()  # as any class
        self.examples = torch.empty_like(pixels)
        self.inside = self.outside = 0  # of the ball: the changed images that a library gave back
        self.clean_gradients: CleanGradients | None = None
        # One draw of a randomised model decides nothing, so valid candidates are only collected.
        self.undecided: list[tuple[Tensor, Tensor]] = []

    def standing(self) -> Tensor:
        return (~self.fooled).nonzero()[:, 0]

    def eps_of(self, rows: Tensor) -> Radius:
        return self.eps if self._eps_by_row is None else self._eps_by_row[rows]

    def are_valid(self, rows: Tensor, candidates: Tensor) -> Tensor:
        flat, change = candidates.flatten(1), candidates - self.pixels[rows]
        if self.scale is L2:
            within = self.ball.step_length(change) <= self.eps_of(rows) * (1 + 1e-5) + TOLERANCE
        else:
            within = change.abs_().amax(PIXELS, keepdim=True) <= self.eps_of(rows) + TOLERANCE
        return within.flatten() & (flat.amin(1) >= 0) & (flat.amax(1) <= 1)  # NaN fails all three

    def judge(self, rows: Tensor, candidates: Tensor) -> None:
        """Accept the candidates that are valid and that the float32 model gets wrong."""
        if not len(rows):
            return
        if not (valid := self.are_valid(rows, candidates)).all():
            rows, candidates = rows[valid], candidates[valid]
        if len(rows) and self.prepared.draws:
            self.undecided.append((rows, candidates))
        elif len(rows):
            classes = self.prepared.scores(candidates).argmax(1)
            wrong = classes != self.labels[rows]
            fooled = wrong if self.targets is None else classes == self.targets[rows]
            self.examples[rows[fooled]] = candidates[fooled]
            self.fooled[rows[fooled]] = True
            self.misclassified[rows[wrong]] = True
