"""Scores that cross-entropy can work with, whatever form the model gives them in."""

import math

import torch
from torch import Tensor, nn

# The median gap between an image's highest and lowest logit. Below this range, cross-entropy pushes
# towards all wrong classes at once: at a gap of 2, PGD left 7 points more on the shipped resnet18.
ORDINARY_SPREAD = (8.0, 100.0)
TARGET_SPREAD = 20.0


class RescaledLogits(nn.Module):
    """Float32 logits of an ordinary size. Every change is monotonic, so predictions stay."""

    def __init__(self, model: nn.Module, logarithm: bool = False, scale: float = 1.0) -> None:
        super().__init__()
        self.model, self.logarithm, self.scale = model, logarithm, scale
        # torchattacks and ART find the device through a parameter, and a model may have none.
        self.anchor = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        scores = self.model(pixels).float()
        if self.logarithm:
            scores = scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        if self.scale != 1:
            scores = scores * self.scale
        if pixels.requires_grad and not scores.requires_grad and torch.is_grad_enabled():
            # A model that cuts its gradient gets a zero one, where the libraries would crash.
            scores = scores + 0 * pixels.flatten(1)[:, :1]
        return scores

    def around(self, model: nn.Module) -> RescaledLogits:
        return RescaledLogits(model, self.logarithm, self.scale).to(self.anchor.device)


def rescale_logits(model: nn.Module, scores: Tensor) -> RescaledLogits:
    """`scores` are the model's outputs on a sample."""
    logarithm = bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-2).all())
    logits = RescaledLogits(nn.Identity(), logarithm)(scores)
    lowest = logits.nan_to_num(neginf=math.inf).amin(1)
    spread = float((logits.amax(1) - lowest).median())
    scale = 1.0
    if spread > 0 and not ORDINARY_SPREAD[0] <= spread <= ORDINARY_SPREAD[1]:
        scale = TARGET_SPREAD / spread
    return RescaledLogits(model, logarithm, scale).to(scores.device)
