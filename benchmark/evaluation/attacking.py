"""Running an attack threat on a block of images: level by level, on the survivors only."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import cast

import torch
from torch import Tensor

from benchmark.evaluation.attack_state import TOLERANCE, AttackState
from benchmark.evaluation.margin.schedule import attack_margins
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import seeded
from benchmark.messages.errors import BenchError
from benchmark.speed.attack_threads import OnStep, in_attack_threads
from benchmark.speed.live_rows import LiveRows
from benchmark.threats.attacks import FOLLOW_GRADIENT, make_attack
from benchmark.threats.methods import LIBRARY_PREFIX, MARGIN
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.hashing import seed_from

# torchattacks' DeepFool stalls a rounding error short of the boundary on most images, which would
# pass for robustness at any level. So a user's library attack is also tried a little further on.
OVERSHOOT = 1.02
FEWEST_TO_REFUSE = 5  # examples of a library attack, when all of them lie outside the ball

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
    by_level, inside, outside = [], Counter[str](), Counter[str]()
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
                    inside[stage.method] += state.inside
                    outside[stage.method] += state.outside
                    if on_fooled:
                        on_fooled(level, images, repeats, state.examples[state.fooled])
        by_level.append(alive.clone())
    for method, count in outside.items():
        if count >= FEWEST_TO_REFUSE and not inside[method]:
            raise BenchError(
                f"All {count} examples of {method} lie outside the ball at these levels, so it "
                "says nothing about robustness there. Use an attack that keeps to ε, such as "
                f"{MARGIN}, or the norm and levels that this one works in."
            )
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
    if stage.method == MARGIN:  # it shares its steps out over a whole block, on any device
        pools = pairs.split(len(pixels))
    else:
        pools = pairs.tensor_split(prepared.pools_for(len(pairs), threads))

    def attack(pool: Tensor, on_step: OnStep) -> tuple[Tensor, AttackState]:
        state = AttackState(prepared, pixels[pool[:, 0]], labels[pool[:, 0]], eps, stage.scale)
        attack_pool(stage, state, seed_from(seed, pool[0].tolist()), source, on_step)
        return pool, state

    return in_attack_threads(attack, pools, threads)


def attack_pool(
    stage: Stage,
    state: AttackState,
    seed: int,
    source: PreparedModel | None = None,
    on_step: OnStep = lambda: None,
) -> None:
    """Attack every row, and leave the result in `state`. `source` stands in under transfer."""
    if stage.method == MARGIN:
        attack_margins(state, seed)
        return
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
        changed = ((last - pixels).flatten(1).abs().amax(1) > TOLERANCE).nonzero()[:, 0]
        state.inside = int(state.are_valid(changed, last[changed]).sum())
        state.outside = len(changed) - state.inside
        rows = state.standing()
        state.judge(rows, torch.lerp(pixels[rows], last[rows], OVERSHOOT).clamp_(0, 1))
