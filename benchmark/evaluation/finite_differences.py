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


def gradient_is_false(prepared: PreparedModel, pixels: Tensor, labels: Tensor) -> Tensor:
    """For each image, whether its slopes along a few random directions belie its gradient."""
    pixels = pixels.clamp(max(STEPS), 1 - max(STEPS))
    generator = torch.Generator().manual_seed(0)
    signs = torch.randint(2, (DIRECTIONS, *pixels.shape[1:]), generator=generator)
    directions = (2 * signs - 1).to(pixels)

    def compare(rows: slice) -> Tensor:
        points, own = pixels[rows], labels[rows]
        with torch.no_grad():
            here, rivals = margins_of(prepared.logits(points), own).min(1)

            def fall(change: Tensor) -> Tensor:
                there = margins_of(prepared.logits(points + change), own)
                return here - there.gather(1, rivals[:, None])[:, 0]

            ahead, behind = (
                torch.stack(
                    [torch.stack([fall(way * h * d) for d in directions], 1) for h in STEPS]
                )
                for way in (1, -1)
            )
        gradient, _ = input_gradient_and_margins(prepared.logits, points, own, rivals)
        claimed = gradient.flatten(1) @ directions.flatten(1).T
        return torch.stack([_apart(claimed, ahead - behind), _apart(ahead, -behind)])

    error, roughness = torch.cat(prepared.batching.map(len(labels), compare), 2)
    roughness = roughness.maximum(roughness.mean(1, keepdim=True))  # one image's is low by chance
    return (error > ALLOWED + PER_ROUGHNESS * roughness).any(0)


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return 1 - cosine_similarity(first.double(), second.double(), -1, 1e-100)
