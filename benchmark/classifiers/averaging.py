"""A randomised model averaged over its draws, which is what an attack on it should follow."""

import math

import torch
from torch import Tensor, nn

from benchmark.classifiers.gradients import input_gradient_and_margins, margins_of

MOST_VARIATION = 1e-3  # of the logits' spread; rounding moves them a hundred times less
DRAWS = (4, 8, 16, 32)
LEAST_AGREEMENT = 0.75  # the median cosine between two averaged gradients


class Averaged(nn.Module):
    """Each draw is a call of its own, since a model may draw once for a whole batch."""

    def __init__(self, model: nn.Module, draws: int, *, probabilities: bool = False) -> None:
        """Averaging `probabilities` turns an attack to the draws that it has not fooled yet."""
        super().__init__()
        self.model, self.draws, self.probabilities = model, draws, probabilities
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        logits = torch.stack([self.model(pixels) for _ in range(self.draws)])
        if self.probabilities:
            return logits.log_softmax(2).logsumexp(0) - math.log(self.draws)
        return logits.mean(0)


def differ(first: Tensor, second: Tensor) -> bool:
    """Whether two batches of logits are further apart than rounding explains."""
    first, second = first.nan_to_num(neginf=0), second.nan_to_num(neginf=0)
    limit = MOST_VARIATION * (first.amax(1) - first.amin(1)).median()
    return bool((second - first).abs().max() > limit)


@torch.no_grad()
def varies(model: nn.Module, pixels: Tensor) -> bool:
    return differ(model(pixels), model(pixels))


def draws_needed(model: nn.Module, pixels: Tensor, labels: Tensor) -> tuple[int, float]:
    """The fewest draws whose mean gradient agrees with that of as many others, and how well."""
    with torch.no_grad():
        rivals = margins_of(Averaged(model, DRAWS[0])(pixels), labels).argmin(1)
    sums = pixels.new_zeros(2, len(pixels), pixels[0].numel(), dtype=torch.float64)
    for draws in range(1, DRAWS[-1] + 1):
        for total in sums:
            total += input_gradient_and_margins(model, pixels, labels, rivals)[0].flatten(1)
        cosines = nn.functional.cosine_similarity(sums[0], sums[1], eps=1e-100)
        agreement = float(cosines.nan_to_num(0).median())
        if draws in DRAWS and agreement >= LEAST_AGREEMENT:
            break
    return draws, agreement
