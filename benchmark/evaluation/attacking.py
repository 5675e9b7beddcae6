"""Running an attack threat on a block of images: level by level, on the survivors only."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import cast

import torch
from torch import Tensor

from benchmark.evaluation.lanes import OnStep, in_lanes
from benchmark.evaluation.live_rows import LiveRows
from benchmark.evaluation.subject import Subject
from benchmark.evaluation.verdicts import Verdicts
from benchmark.files import seed_from
from benchmark.hardware import seeded
from benchmark.threats.attacks import FOLLOW_GRADIENT, make_attack
from benchmark.threats.methods import LIBRARY_PREFIX
from benchmark.threats.threat import Stage, Threat

# Pixel values that one call of an attack holds: 1,024 CIFAR images on a CPU.
POOL_VALUES = {"cpu": 3 * 2**20, "cuda": 3 * 2**22}

# torchattacks' DeepFool stalls a rounding error short of the boundary on most images, which would
# pass for robustness at any level. So a user's library attack is also tried a little further on.
OVERSHOOT = 1.02

# (level's index, images, repeats, examples)
type OnFooled = Callable[[int, Tensor, Tensor, Tensor], None]


def survivors(
    subject: Subject,
    threat: Threat,
    pixels: Tensor,
    labels: Tensor,
    clean: Tensor,
    *,
    seed: int,
    sources: Mapping[str, Subject] | None = None,
    on_fooled: OnFooled | None = None,
) -> Tensor:
    """[image, level, repeat]: right when clean, and not fooled at this level or a lower one."""
    alive = clean[:, None].repeat(1, threat.repeats)
    by_level = []
    for level, eps in enumerate(threat.values):
        for index, stage in enumerate(threat.stages):
            source = sources[stage.source] if sources and stage.source else None
            # Image by image, from one stream: the first images draw the same starts in any block.
            pairs, stage_seed = alive.nonzero(), seed_from(seed, level, index)
            with seeded(stage_seed, subject.device):
                for pool, verdicts in _attack_pairs(
                    subject, stage, pixels, labels, pairs, eps, stage_seed, source
                ):
                    images, repeats = pool[verdicts.fooled].unbind(1)
                    alive[images, repeats] = False
                    if on_fooled:
                        on_fooled(level, images, repeats, verdicts.examples[verdicts.fooled])
        by_level.append(alive.clone())
    return torch.stack(by_level, 1)


def _attack_pairs(
    subject: Subject,
    stage: Stage,
    pixels: Tensor,
    labels: Tensor,
    pairs: Tensor,
    eps: float,
    seed: int,
    source: Subject | None,
) -> Iterator[tuple[Tensor, Verdicts]]:
    """Cut the (image, repeat) pairs into pools, and attack each."""
    if not len(pairs):
        return iter(())
    lanes = (source or subject).lanes if stage.method in FOLLOW_GRADIENT else 1
    pool_rows = max(subject.batch, POOL_VALUES[subject.device.type] // pixels[0].numel())
    pools = min(len(pairs), lanes * math.ceil(len(pairs) / pool_rows / lanes))

    def attack(pool: Tensor, on_step: OnStep) -> tuple[Tensor, Verdicts]:
        verdicts = Verdicts(subject, pixels[pool[:, 0]], labels[pool[:, 0]], eps, stage.scale)
        attack_pool(stage, verdicts, seed_from(seed, pool[0].tolist()), source, on_step)
        return pool, verdicts

    return in_lanes(attack, pairs.tensor_split(pools), lanes)


def attack_pool(
    stage: Stage,
    verdicts: Verdicts,
    seed: int,
    source: Subject | None = None,
    on_step: OnStep = lambda: None,
) -> None:
    """Attack every row, and leave the result in `verdicts`. `source` stands in under transfer."""
    subject, pixels, labels = verdicts.subject, verdicts.pixels, verdicts.labels
    steps = stage.settings.get("steps", 1)

    def run(model: torch.nn.Module, rows: slice) -> Tensor:
        row_seed = seed_from(seed, rows.start)
        attack = make_attack(stage, model, verdicts.eps, seed=row_seed, classes=subject.classes)
        return attack(pixels[rows], labels[rows]).detach()

    if stage.method not in FOLLOW_GRADIENT:
        maker = source or subject
        last = torch.cat(maker.in_batches(len(labels), partial(run, maker.precise_searcher)))
    else:
        live = LiveRows(source or subject, labels, steps, None if source else verdicts, on_step)
        # torchattacks puts its model in a reference cycle, which would keep the whole pool alive.
        last = run(cast(LiveRows, weakref.proxy(live)), slice(None))
    standing = verdicts.standing()
    verdicts.judge(standing, last[standing])
    if stage.method.startswith(LIBRARY_PREFIX):
        rows = verdicts.standing()
        verdicts.judge(rows, torch.lerp(pixels[rows], last[rows], OVERSHOOT).clamp_(0, 1))
