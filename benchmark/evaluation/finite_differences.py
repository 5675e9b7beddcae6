"""The gradient against the model's own values. This needs no other model to compare with."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from benchmark.classifiers.gradients import input_gradient_and_margins, margins_of
from benchmark.evaluation.prepared_model import PreparedModel

DIRECTIONS = 8
# The short step sees a false backward pass. The long ones see a true gradient that only follows a
# fine ripple.
STEPS = (0.02 / 255, 0.3 / 255, 2 / 255)
# A gradient may be this far from the measured slopes, plus so many times the distance between those
# measured forwards and backwards, which tells how well any gradient could have done.
ALLOWED, PER_ROUGHNESS = 0.02, 3

# Rougher than this at the short step, a model is a staircase, with no slope to measure there. Its
# gradient, summed along a path that crosses many stairs, must then give the change over that path.
# The right length hangs on the stairs, so one that agrees is enough.
STAIRCASE = 0.1
PATHS, PATH_POINTS, ALLOWED_ON_PATHS = (0.01, 0.03, 0.08, 0.2), 4, 0.03
# A deep network on large images can be as rough from kinks alone. Then its gradient, summed along
# the short step, does give the change, which a few images show.
KINK_IMAGES = 8

SCREENED_DRAWS = 64


class Slopes:
    """Of each image's margin over its nearest rival, along a few random directions."""

    def __init__(self, prepared: PreparedModel, pixels: Tensor, labels: Tensor) -> None:
        self.prepared, self.labels = prepared, labels
        self.pixels = pixels.clamp(max(STEPS), 1 - max(STEPS))
        generator = torch.Generator().manual_seed(0)
        signs = torch.randint(2, (DIRECTIONS, *pixels.shape[1:]), generator=generator)
        self.directions = (2 * signs - 1).to(pixels)
        self.here, self.rivals = self._margins(self.pixels).min(1)

    def belie_the_gradient(self) -> Tensor:
        """For each image."""
        ahead, behind = (
            torch.stack([self._falls(way * step * self.directions) for step in STEPS])
            for way in (1, -1)
        )
        claimed = self._gradient(self.pixels).flatten(1) @ self.directions.flatten(1).T
        error, roughness = _apart(claimed, ahead - behind), _apart(ahead, -behind)
        usual = roughness.mean(1, keepdim=True)  # one image's may be low by chance
        false = (error > ALLOWED + PER_ROUGHNESS * roughness.maximum(usual)).any(0)
        if usual[0] <= STAIRCASE or self._has_only_kinks():
            return false
        for length in PATHS:
            if (on_paths := self._error_on_paths(length)).median() <= ALLOWED_ON_PATHS:
                return false
        return false | (on_paths > ALLOWED_ON_PATHS)

    def _has_only_kinks(self) -> bool:
        few = Slopes(self.prepared, self.pixels[:KINK_IMAGES], self.labels[:KINK_IMAGES])
        return bool(few._error_on_paths(STEPS[0]).median() <= ALLOWED_ON_PATHS)

    def _error_on_paths(self, length: float) -> Tensor:
        claimed, measured = [], []
        for direction in self.directions:
            start, end = ((self.pixels + way * length * direction).clamp(0, 1) for way in (-1, 1))
            shares = ((at + 0.5) / PATH_POINTS for at in range(PATH_POINTS))
            gradient = sum(self._gradient(start.lerp(end, share)) for share in shares)
            claimed.append(((end - start) * gradient).sum((1, 2, 3)))
            measured.append(self._fall(end) - self._fall(start))
        return _apart(torch.stack(claimed, 1), torch.stack(measured, 1))

    def _falls(self, changes: Tensor) -> Tensor:
        return torch.stack([self._fall(self.pixels + change) for change in changes], 1)

    def _fall(self, points: Tensor) -> Tensor:
        return self.here - self._margins(points).gather(1, self.rivals[:, None])[:, 0]

    @torch.no_grad()
    def _margins(self, points: Tensor) -> Tensor:
        logits = self.prepared.batching.map(len(points), lambda r: self.prepared.logits(points[r]))
        return margins_of(torch.cat(logits), self.labels)

    def _gradient(self, points: Tensor) -> Tensor:
        def of(rows: slice) -> Tensor:
            batch = (part[rows] for part in (points, self.labels, self.rivals))
            return input_gradient_and_margins(self.prepared.logits, *batch)[0]

        return torch.cat(self.prepared.batching.map(len(points), of))


def least_truthful_draw(prepared: PreparedModel, pixels: Tensor, labels: Tensor) -> int:
    """The seed at which a randomised model's gradient is furthest out along its own direction.

    What a seed draws hangs on the size of the batch, so go on with these very images.
    """

    def error(seed: int) -> float:
        model = prepared.frozen(seed).logits
        with torch.no_grad():
            here, rivals = margins_of(model(pixels), labels).min(1)
        gradient = input_gradient_and_margins(model, pixels, labels, rivals)[0]
        step = (pixels + STEPS[1] * gradient.sign()).clamp(0, 1) - pixels
        with torch.no_grad():
            there = margins_of(model(pixels + step), labels).gather(1, rivals[:, None])[:, 0]
        claimed, measured = (gradient * step).sum().double(), (here - there).sum().double()
        return float(((claimed - measured).abs() / (claimed + measured.abs())).nan_to_num(1))

    return max(range(SCREENED_DRAWS), key=error)


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return 1 - cosine_similarity(first.double(), second.double(), -1, 1e-100)
