"""One attack at one level, on pools of images that fit the device."""

import weakref
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn

from benchmark.classifiers.copying import private_copy
from benchmark.evaluation.attack_state import TOLERANCE, AttackState
from benchmark.evaluation.isolation import Steadied
from benchmark.evaluation.margin.fixed_schedule import attack_mean_margins
from benchmark.evaluation.margin.schedule import attack_margins
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import exact_float32
from benchmark.speed.attack_threads import OnStep, in_attack_threads
from benchmark.speed.clean_gradients import CleanGradients
from benchmark.speed.live_rows import LiveRows
from benchmark.speed.patience import FEWEST_STEPS, PILOT_IMAGES, Patience
from benchmark.threats.attacks import FOLLOW_GRADIENT, make_attack
from benchmark.threats.methods import CURVE, LIBRARY_PREFIX, MARGIN
from benchmark.threats.own_functions import opened
from benchmark.threats.threat import Stage
from benchmark.workspace.hashing import seed_from

# torchattacks' DeepFool stalls a rounding error short of the boundary on most images, which would
# pass for robustness at any level. So a user's attack is also tried a little further on.
OVERSHOOT = 1.02


def attack_pairs(
    prepared: PreparedModel,
    stage: Stage,
    pixels: Tensor,
    labels: Tensor,
    pairs: Tensor,
    eps: float,
    seed: int,
    source: PreparedModel | None,
    targets: Tensor | None = None,
    clean_gradients: CleanGradients | None = None,
) -> Iterator[tuple[Tensor, AttackState]]:
    """Cut the (image, repeat) pairs into pools, and attack each."""
    if not len(pairs):
        return
    threads = (source or prepared).searcher.attack_threads if stage.method in FOLLOW_GRADIENT else 1
    patience = None

    def attack(pool: Tensor, on_step: OnStep) -> tuple[Tensor, AttackState]:
        images = pool[:, 0]
        aims = None if targets is None else targets[images]
        state = AttackState(prepared, pixels[images], labels[images], eps, stage.scale, aims)
        state.clean_gradients = clean_gradients and clean_gradients.for_rows(images)
        attack_pool(stage, state, seed_from(seed, pool[0].tolist()), source, on_step, patience)
        return pool, state

    # An image that will not reach its target may still be on its way to another wrong class.
    if (
        not source
        and not prepared.draws
        and targets is None
        and _pays_to_give_up(prepared, stage, len(pairs))
    ):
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
    prepared, pixels = state.prepared, state.pixels
    if stage.method in (MARGIN, CURVE):
        (attack_mean_margins if prepared.draws else attack_margins)(state, seed)
        return
    maker = source or prepared
    if stage.method in FOLLOW_GRADIENT:
        blind = source is not None or bool(prepared.draws)
        live = LiveRows(maker.searcher, state, on_step, patience, blind=blind)
        # torchattacks puts its model in a reference cycle, which would keep the whole pool alive.
        proxy = cast(LiveRows, weakref.proxy(live))
        live.run(make_attack(stage, proxy, state.eps, seed=seed, classes=prepared.classes))
        return

    last = (
        _own_examples(stage, state)
        if stage.is_own
        else _library_examples(stage, state, seed, maker)
    )
    state.judge(state.standing(), last)
    if stage.is_own or stage.method.startswith(LIBRARY_PREFIX):
        changed = (~((last - pixels).flatten(1).abs().amax(1) <= TOLERANCE)).nonzero()[:, 0]
        state.inside = int(state.are_valid(changed, last[changed]).sum())
        state.outside = len(changed) - state.inside
        rows = state.standing()
        state.judge(rows, torch.lerp(pixels[rows], last[rows], OVERSHOOT).clamp_(0, 1))


def _library_examples(stage: Stage, state: AttackState, seed: int, maker: PreparedModel) -> Tensor:
    model: nn.Module = maker.searcher.precise.model
    batching = maker.searcher.batching
    if maker.draws and stage.method == "autoattack":
        # Its `rand` version averages by itself, but passes over an image that one draw gets wrong.
        attack_mean_margins(state, seed)
        model, batching = maker.logits, maker.batching
    elif maker.draws:
        model = Steadied(model, maker.device)

    def run(rows: slice) -> Tensor:
        attack = make_attack(
            stage,
            model,
            state.eps,
            seed=seed_from(seed, rows.start),
            classes=state.prepared.classes,
            targets=None if state.targets is None else state.targets[rows],
            randomised=bool(maker.draws),
        )
        return attack(state.pixels[rows], state.labels[rows]).detach()

    return torch.cat(batching.map(len(state.labels), run))


def _own_examples(stage: Stage, state: AttackState) -> Tensor:
    """The function gets a copy of the model, and torch's settings are put back after it."""
    prepared, targets = state.prepared, state.targets
    model = private_copy(prepared.logits)
    with exact_float32(prepared.device), opened(stage, targeted=targets is not None) as function:

        def run(rows: slice) -> Tensor:
            aims = {} if targets is None else {"targets": targets[rows]}
            return function(model, state.pixels[rows], state.labels[rows], state.eps, **aims)

        return torch.cat(prepared.batching.map(len(state.labels), run))
