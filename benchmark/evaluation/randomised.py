"""Attacking a randomised model, on which one wrong draw proves nothing.

Each image keeps the candidate that does best on selection draws. Its accuracy is then the share of
fresh draws that are right, which neither the attack nor the selection has seen.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from benchmark.classifiers.gradients import margins_of
from benchmark.evaluation.attacking import BallCount, OnFooled, most_runs, seeds_of
from benchmark.evaluation.isolation import all_seeded
from benchmark.evaluation.pools import attack_pairs
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.threat import Threat
from benchmark.workspace.hashing import seed_from

SELECTION_DRAWS = 16
SETTLED = 3  # standard deviations by which the margin is below zero, for an image to be left alone


class _Selection:
    def __init__(
        self, prepared: PreparedModel, pixels: Tensor, labels: Tensor, targets: Tensor | None
    ) -> None:
        self.prepared, self.labels, self.targets = prepared, labels, targets
        self.points = pixels.clone()
        self.open = labels >= 0 if targets is None else targets != labels

    def offer(self, images: Tensor, candidates: Tensor, seed: int) -> None:
        """The old point and the new meet the same draws. Equal accuracies go by the mean margin."""
        old, new = (self._margins(images, at, seed) for at in (self.points[images], candidates))
        gain = (old > 0).sum(0) - (new > 0).sum(0)
        better = (gain > 0) | (gain == 0) & (new.mean(0) <= old.mean(0))
        self.points[images[better]] = candidates[better]
        kept = new.where(better, old)
        settled = (kept.amax(0) < 0) & (kept.mean(0) + SETTLED * kept.std(0) < 0)
        self.open[images[settled]] = False

    @torch.no_grad()
    def _margins(self, images: Tensor, points: Tensor, seed: int) -> Tensor:
        """[draw, image]: above zero where the attack has failed."""
        prepared = self.prepared
        classes, sign = (self.labels, 1) if self.targets is None else (self.targets, -1)

        def draw() -> Tensor:
            logits = prepared.batching.map(len(points), lambda rows: prepared.logits(points[rows]))
            return sign * margins_of(torch.cat(logits), classes[images]).amin(1)

        with all_seeded(seed, prepared.device):
            return torch.stack([draw() for _ in range(SELECTION_DRAWS)])


def shares_under_attack(
    prepared: PreparedModel,
    threat: Threat,
    pixels: Tensor,
    labels: Tensor,
    *,
    seed: int,
    fresh_seed: int,
    sources: Mapping[str, PreparedModel] | None = None,
    on_fooled: OnFooled | None = None,
    targets: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """[image, level, repeat]: the share of draws that are right, and that give the target."""
    classes = torch.stack([labels, labels if targets is None else targets])
    shares = pixels.new_empty(2, len(labels), len(threat.levels), threat.repeats)
    count = BallCount()
    for repeat in range(threat.repeats):
        selection = _Selection(prepared, pixels, labels, targets)
        reported = torch.zeros_like(selection.open)
        for level, eps in enumerate(threat.values):
            for restart in range(most_runs(threat)):
                for at, own_seed in seeds_of(
                    threat, seed_from(seed, repeat), level, restart
                ).items():
                    stage = threat.stages[at]
                    source = sources[stage.source] if sources and stage.source else None
                    pairs = selection.open[:, None].nonzero()
                    with all_seeded(own_seed, prepared.device):
                        for pool, state in attack_pairs(
                            prepared, stage, pixels, labels, pairs, eps, own_seed, source, targets
                        ):
                            count.add(stage, state)
                            for at, (rows, candidates) in enumerate(state.undecided):
                                selection.offer(pool[rows, 0], candidates, seed_from(own_seed, at))
            right, hit = found = prepared.accuracy(selection.points, classes, fresh_seed)
            shares[:, :, level, repeat] = found
            if on_fooled:  # an example is a changed image that fools most draws
                fooled = right < 0.5 if targets is None else hit > 0.5
                new = fooled & ~reported & (selection.points != pixels).flatten(1).any(1)
                images, reported = new.nonzero()[:, 0], reported | new
                on_fooled(level, images, torch.full_like(images, repeat), selection.points[images])
    count.require_some_inside()
    if targets is None:
        return shares[0], None
    return shares[0], shares[1].masked_fill((targets == labels)[:, None, None], torch.nan)
