"""Scores that cross-entropy can work with, whatever form the model gives them in."""

import math

import torch
from torch import Tensor, nn

from benchmark.classifiers.logit_tap import Tap, find_tap, tapped

# The median gap between an image's highest and lowest logit. Below this range, cross-entropy pushes
# towards all wrong classes at once: at a gap of 2, PGD left 7 points more on the shipped resnet18.
ORDINARY_SPREAD = (8.0, 100.0)
TARGET_SPREAD = 20.0


class RescaledLogits(nn.Module):
    """Float32 logits of an ordinary size, which put the same class first as the model does."""

    def __init__(
        self, model: nn.Module, tap: Tap | None = None, logarithm: bool = False, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.model, self.tap, self.logarithm, self.scale = model, tap, logarithm, scale
        # torchattacks and ART find the device through a parameter, and a model may have none.
        self.anchor = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        scores = (tapped(self.model, pixels, self.tap) if self.tap else self.model(pixels)).float()
        if self.logarithm:
            scores = _logarithm(scores)
        if self.scale != 1:
            scores = scores * self.scale
        if pixels.requires_grad and not scores.requires_grad and torch.is_grad_enabled():
            # A model that cuts its gradient gets a zero one, where the libraries would crash.
            scores = scores + 0 * pixels.flatten(1)[:, :1]
        return scores

    def around(self, model: nn.Module) -> RescaledLogits:
        return RescaledLogits(model, self.tap, self.logarithm, self.scale).to(self.anchor.device)


@torch.no_grad()
def rescale_logits(model: nn.Module, pixels: Tensor) -> RescaledLogits:
    """`pixels` are a sample that fits in one batch."""
    scores = model(pixels).float()
    # Of two probabilities one may be 1 - p, which rounds to zero long before a softmax would.
    if tap := find_tap(model, pixels, _as_logits(scores) if scores.shape[1] > 2 else scores):
        scores = tapped(model, pixels, tap).float()
    logits = _as_logits(scores)
    lowest = logits.nan_to_num(neginf=math.inf).amin(1)
    spread = float((logits.amax(1) - lowest).median())
    scale = 1.0
    if spread > 0 and not ORDINARY_SPREAD[0] <= spread <= ORDINARY_SPREAD[1]:
        scale = TARGET_SPREAD / spread
    return RescaledLogits(model, tap, _are_probabilities(scores), scale).to(scores.device)


def _are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-2).all())


def _as_logits(scores: Tensor) -> Tensor:
    return _logarithm(scores) if _are_probabilities(scores) else scores


def _logarithm(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
