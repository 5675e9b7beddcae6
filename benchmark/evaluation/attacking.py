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
from benchmark.speed.patience import FEWEST_STEPS, PILOT_IMAGES, Patience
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
                for pool, state in attack_pairs(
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


def attack_pairs(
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
        return
    threads = (source or prepared).searcher.attack_threads if stage.method in FOLLOW_GRADIENT else 1
    patience = None

    def attack(pool: Tensor, on_step: OnStep) -> tuple[Tensor, AttackState]:
        state = AttackState(prepared, pixels[pool[:, 0]], labels[pool[:, 0]], eps, stage.scale)
        attack_pool(stage, state, seed_from(seed, pool[0].tolist()), source, on_step, patience)
        return pool, state

    if not source and _pays_to_give_up(prepared, stage, len(pairs)):
        patience = Patience(coarse=prepared.searcher.is_coarse)
        yield attack(pairs[:PILOT_IMAGES], lambda: None)
        patience.end_pilot()
        pairs = pairs[PILOT_IMAGES:]
    if stage.method == MARGIN:  # it shares its steps out over a whole block, on any device
        pools = pairs.split(len(pixels))
    else:
        pools = pairs.tensor_split(prepared.pools_for(len(pairs), threads))
    yield from in_attack_threads(attack, pools, threads)


def _pays_to_give_up(prepared: PreparedModel, stage: Stage, rows: int) -> bool:
    long_pgd = stage.method in FOLLOW_GRADIENT and stage.settings.get("steps", 1) >= FEWEST_STEPS
    return (
        long_pgd and prepared.batching.smallest <= PILOT_IMAGES < rows - prepared.batching.smallest
    )


def attack_pool(
    stage: Stage,
    state: AttackState,
    seed: int,
    source: PreparedModel | None,
    on_step: OnStep,
    patience: Patience | None,
) -> None:
    """Attack every row, and leave the result in `state`. `source` stands in under transfer."""
    if stage.method == MARGIN:
        attack_margins(state, seed)
        return
    prepared, pixels, labels = state.prepared, state.pixels, state.labels
    maker = source or prepared
    build = partial(make_attack, stage, eps=state.eps, classes=prepared.classes)
    if stage.method in FOLLOW_GRADIENT:
        live = LiveRows(maker.searcher, state, on_step, patience, blind=source is not None)
        # torchattacks puts its model in a reference cycle, which would keep the whole pool alive.
        live.run(build(cast(LiveRows, weakref.proxy(live)), seed=seed))
        return

    def run(rows: slice) -> Tensor:
        attack = build(maker.searcher.precise.model, seed=seed_from(seed, rows.start))
        return attack(pixels[rows], labels[rows]).detach()

    last = torch.cat(maker.batching.map(len(labels), run))
    state.judge(state.standing(), last)
    if stage.method.startswith(LIBRARY_PREFIX):
        changed = ((last - pixels).flatten(1).abs().amax(1) > TOLERANCE).nonzero()[:, 0]
        state.inside = int(state.are_valid(changed, last[changed]).sum())
        state.outside = len(changed) - state.inside
        rows = state.standing()
        state.judge(rows, torch.lerp(pixels[rows], last[rows], OVERSHOOT).clamp_(0, 1))
