"""Running an attack threat on a block of images: level by level, on the survivors only."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import product

import torch
from torch import Tensor

from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.margin.curve import CurveSearch
from benchmark.evaluation.pools import attack_pairs
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import seeded
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.speed.clean_gradients import CleanGradients
from benchmark.threats.methods import CURVE, MARGIN, METHODS
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.hashing import seed_from

FEWEST_TO_REFUSE = 5  # examples of a library attack, when all of them lie outside the ball

# (level's index, images, repeats, examples)
type OnFooled = Callable[[int, Tensor, Tensor, Tensor], None]


class Aim:
    """A targeted attack's classes, and which images it has yet to bring there."""

    def __init__(self, targets: Tensor, labels: Tensor, there: Tensor, threat: Threat) -> None:
        """`there` marks the clean images that the model already takes for their target."""
        self.targets, self.exempt = targets, targets == labels
        self.open = _in_every_cell(~there & ~self.exempt, threat)

    @property
    def hit(self) -> Tensor:
        return (~self.open).float().masked_fill(self.exempt[:, None, None], torch.nan)


class BallCount:
    """How many examples of each attack that is not ours lie inside the ball, and outside."""

    def __init__(self) -> None:
        self.inside, self.outside = Counter[str](), Counter[str]()

    def add(self, stage: Stage, state: AttackState) -> None:
        self.inside[stage.method] += state.inside
        self.outside[stage.method] += state.outside

    def require_some_inside(self) -> None:
        for method, count in self.outside.items():
            if count >= FEWEST_TO_REFUSE and not self.inside[method]:
                raise BenchError(
                    f"All {count} examples of {method} lie outside the ball at these levels, so it "
                    "says nothing about robustness there. An example must lie within ε and "
                    f"[0, 1], with no NaN. Mend the attack, set its `norm`, or use {MARGIN}."
                )
            if count:
                say(
                    f"{method}: {count} of {count + self.inside[method]} examples do not count. "
                    "They lie outside ε or [0, 1], or hold a NaN."
                )


def survivors(
    prepared: PreparedModel,
    threat: Threat,
    pixels: Tensor,
    labels: Tensor,
    clean: Tensor,
    *,
    seed: int,
    sources: Mapping[str, PreparedModel] | None = None,
    on_fooled: OnFooled | None = None,
    aim: Aim | None = None,
) -> Tensor:
    """[image, level, repeat]: right when clean, and not fooled at this level or a lower one."""
    if threat.stages[0].method == CURVE:
        return _along_curve(prepared, threat, pixels, labels, clean, seed, on_fooled)
    correct, count = _in_every_cell(clean, threat), BallCount()
    open_cells, targets = (aim.open, aim.targets) if aim else (correct, None)
    kept = CleanGradients(torch.arange(len(labels), device=labels.device))
    # A restart goes through every level again, so that it cannot change what the ones before find.
    for restart, (index, stage) in product(range(most_runs(threat)), enumerate(threat.stages)):
        source = sources[stage.source] if sources and stage.source else None
        top_down = index > 0 and not aim and stage.method in METHODS
        for level, pairs in _open_pairs(open_cells, top_down=top_down):
            if (stage_seed := seeds_of(threat, seed, level, restart).get(index)) is None:
                break
            eps = threat.values[level]
            # Image by image, from one stream: the first images draw the same starts in any block.
            with seeded(stage_seed, prepared.device):
                for pool, state in attack_pairs(
                    prepared, stage, pixels, labels, pairs, eps, stage_seed, source, targets, kept
                ):
                    images, repeats = pool[state.misclassified].unbind(1)
                    correct[images, level:, repeats] = False
                    images, repeats = pool[state.fooled].unbind(1)
                    open_cells[images, level:, repeats] = False
                    count.add(stage, state)
                    if on_fooled:
                        on_fooled(level, images, repeats, state.examples[state.fooled])
    count.require_some_inside()
    return correct


def _open_pairs(open_cells: Tensor, *, top_down: bool) -> Iterator[tuple[int, Tensor]]:
    """Each level with its (image, repeat) pairs. The caller closes cells as it goes.

    Top down, an image is attacked only at the highest level that it has withstood so far, and lower
    only if it falls there: what fails in a large ball is not worth trying in a smaller one.
    """
    levels = range(open_cells.shape[1])
    for level in reversed(levels) if top_down else levels:
        due = open_cells[:, level]
        yield level, (due & ~open_cells[:, level + 1 :].any(1) if top_down else due).nonzero()


def most_runs(threat: Threat) -> int:
    return max(stage.restarts or 1 for stage in threat.stages)


def seeds_of(threat: Threat, seed: int, level: int, restart: int) -> dict[int, int]:
    """By the index of each stage that takes part in this restart."""
    return {
        index: seed_from(seed, level, index, *([restart] if restart else []))
        for index, stage in enumerate(threat.stages)
        if restart < (stage.restarts or 1)
    }


def _in_every_cell(by_image: Tensor, threat: Threat) -> Tensor:
    return by_image[:, None, None].repeat(1, len(threat.levels), threat.repeats)


def _along_curve(
    prepared: PreparedModel,
    threat: Threat,
    pixels: Tensor,
    labels: Tensor,
    clean: Tensor,
    seed: int,
    on_fooled: OnFooled | None,
) -> Tensor:
    correct, images = _in_every_cell(clean, threat), clean.nonzero()[:, 0]
    for repeat in range(threat.repeats if len(images) else 0):
        search = CurveSearch(prepared, pixels[images], labels[images], threat.values, threat.scale)
        search.run(seed_from(seed, repeat))
        for level in range(len(threat.levels)):
            fallen = images[here := search.broken == level]
            correct[fallen, level:, repeat] = False
            if on_fooled:
                on_fooled(level, fallen, torch.full_like(fallen, repeat), search.examples[here])
    return correct
