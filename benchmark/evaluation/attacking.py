"""Running an attack threat on a block of images: level by level, on the survivors only."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import cast

import torch
from torch import Tensor

from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import seeded
from benchmark.speed.attack_threads import OnStep, in_attack_threads
from benchmark.speed.live_rows import LiveRows
from benchmark.threats.attacks import FOLLOW_GRADIENT, make_attack
from benchmark.threats.methods import LIBRARY_PREFIX
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.hashing import seed_from

# torchattacks' DeepFool stalls a rounding error short of the boundary on most images, which would
# pass for robustness at any level. So a user's library attack is also tried a little further on.
OVERSHOOT = 1.02

# (level's index, images, repeats, examples)
type OnFooled = Callable[[int, Tensor, Tensor, Tensor], None]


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
) -> Tensor:
    """[image, level, repeat]: right when clean, and not fooled at this level or a lower one."""
    alive = clean[:, None].repeat(1, threat.repeats)
    by_level = []
    for level, eps in enumerate(threat.values):
        for index, stage in enumerate(threat.stages):
            source = sources[stage.source] if sources and stage.source else None
            # Image by image, from one stream: the first images draw the same starts in any block.
            pairs, stage_seed = alive.nonzero(), seed_from(seed, level, index)
            with seeded(stage_seed, prepared.device):
                for pool, state in _attack_pairs(
                    prepared, stage, pixels, labels, pairs, eps, stage_seed, source
                ):
                    images, repeats = pool[state.fooled].unbind(1)
                    alive[images, repeats] = False
                    if on_fooled:
                        on_fooled(level, images, repeats, state.examples[state.fooled])
        by_level.append(alive.clone())
    return torch.stack(by_level, 1)


def _attack_pairs(
    prepared: PreparedModel,
    stage: Stage,
    pixels: Tensor,
    labels: Tensor,
    pairs: Tensor,
    eps: float,
    seed: int,
    source: PreparedModel | None,
) -> Iterator[tuple[Tensor, AttackState]]:
    """Cut the (image, repeat) pairs into pools, and attack each."""
    if not len(pairs):
        return iter(())
    threads = (source or prepared).searcher.attack_threads if stage.method in FOLLOW_GRADIENT else 1
    pool_rows = max(prepared.batching.size, prepared.device.pool_values // pixels[0].numel())
    pools = min(len(pairs), threads * math.ceil(len(pairs) / pool_rows / threads))

    def attack(pool: Tensor, on_step: OnStep) -> tuple[Tensor, AttackState]:
        state = AttackState(prepared, pixels[pool[:, 0]], labels[pool[:, 0]], eps, stage.scale)
        attack_pool(stage, state, seed_from(seed, pool[0].tolist()), source, on_step)
        return pool, state

    return in_attack_threads(attack, pairs.tensor_split(pools), threads)


def attack_pool(
    stage: Stage,
    state: AttackState,
    seed: int,
    source: PreparedModel | None = None,
    on_step: OnStep = lambda: None,
) -> None:
    """Attack every row, and leave the result in `state`. `source` stands in under transfer."""
    prepared, pixels, labels = state.prepared, state.pixels, state.labels
    maker, steps = source or prepared, stage.settings.get("steps", 1)

    def run(model: torch.nn.Module, rows: slice) -> Tensor:
        row_seed = seed_from(seed, rows.start)
        attack = make_attack(stage, model, state.eps, seed=row_seed, classes=prepared.classes)
        return attack(pixels[rows], labels[rows]).detach()

    if stage.method not in FOLLOW_GRADIENT:
        last = torch.cat(
            maker.batching.map(len(labels), partial(run, maker.searcher.precise.model))
        )
    else:
        live = LiveRows(
            maker.searcher, prepared.classes, labels, steps, None if source else state, on_step
        )
        # torchattacks puts its model in a reference cycle, which would keep the whole pool alive.
        last = run(cast(LiveRows, weakref.proxy(live)), slice(None))
    standing = state.standing()
    state.judge(standing, last[standing])
    if stage.method.startswith(LIBRARY_PREFIX):
        rows = state.standing()
        state.judge(rows, torch.lerp(pixels[rows], last[rows], OVERSHOOT).clamp_(0, 1))
