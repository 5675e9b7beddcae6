"""The direction in which cross-entropy rises, and how close an image is to being misclassified."""

import math

import torch
from torch import Tensor, nn

from benchmark.messages.culprit import runs_model_code


@runs_model_code
def input_gradient_and_margin(
    model: nn.Module, pixels: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's cross-entropy gradient divided by 1 - p(label), and its margin.

    The division leaves the direction as it is, and keeps it from underflowing on confident rows.
    """
    pixels = pixels.detach().requires_grad_()
    logits = model(pixels)
    with torch.no_grad():
        label = labels[:, None]
        rivals = logits.scatter(1, label, -math.inf)
        margin = logits.gather(1, label)[:, 0] - rivals.amax(1)
        slope = rivals.softmax(1).scatter_(1, label, -1.0)
    (gradient,) = torch.autograd.grad(logits, pixels, slope, materialize_grads=True)
    return gradient, margin
