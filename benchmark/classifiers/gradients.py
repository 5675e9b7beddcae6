"""How close an image is to being misclassified, and the direction that brings it closer."""

import math

import torch
from torch import Tensor, nn

from benchmark.messages.culprit import runs_model_code

EVERY_RIVAL = -1


def margins_of(logits: Tensor, labels: Tensor) -> Tensor:
    """[image, class]: the label's lead over each class, and infinity over itself."""
    label = labels[:, None]
    return (logits.gather(1, label) - logits).scatter_(1, label, math.inf)


@runs_model_code
def input_gradient_and_margins(
    model: nn.Module, pixels: Tensor, labels: Tensor, rivals: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The gradient that lowers each row's margin over its rival class, and all its margins.

    Against every rival it is cross-entropy's gradient divided by 1 - p(label). The division leaves
    the direction as it is, and keeps it from underflowing on confident rows.
    """
    pixels = pixels.detach().requires_grad_()
    logits = model(pixels)
    with torch.no_grad():
        margins = margins_of(logits, labels)
        slope = logits.scatter(1, labels[:, None], -math.inf).softmax(1)
        if rivals is not None:
            one = torch.zeros_like(slope).scatter_(1, rivals[:, None].clamp_min(0), 1.0)
            slope = slope.where(rivals[:, None] == EVERY_RIVAL, one)
        slope.scatter_(1, labels[:, None], -1.0)
    (gradient,) = torch.autograd.grad(logits, pixels, slope, materialize_grads=True)
    return gradient, margins


def input_gradient_and_margin(
    model: nn.Module, pixels: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Against every rival, with the margin over the nearest."""
    gradient, margins = input_gradient_and_margins(model, pixels, labels)
    return gradient, margins.amin(1)
