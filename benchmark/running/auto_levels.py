"""Choosing levels that tell the models apart.

The samples behind the choice are ordinary units. So they are stored, resumed and sent to workers
like any other, and the choice is the same whatever ran before.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from benchmark.evaluation.results import SAMPLE_IMAGES, Outcomes
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.running.plan import DatasetPlan
from benchmark.running.runner import Runner
from benchmark.threats.levels import CEILING, FLOOR
from benchmark.threats.methods import CURVE
from benchmark.threats.round_levels import Decline, coarse_grid
from benchmark.threats.threat import Threat

ADAPTING_PROTOCOLS = ("standard", "strong")
COARSE_IMAGES, FEWEST_IMAGES = 64, 30
LEAST_FALL = 0.1  # of the clean accuracy, at the top of the scale
SAMPLE = "finding levels"

type SettleLevels = Callable[[DatasetPlan, Runner], DatasetPlan]


def settle_levels(plan: DatasetPlan, runner: Runner) -> DatasetPlan:
    """The plan as it is, or at found levels if those were asked for or its own are of no use."""
    request, name = plan.request, plan.request.ranking_threat
    threat = plan.threats[name]
    if request.levels is None:
        if request.protocol not in ADAPTING_PROTOCOLS or len(plan.blocks[0]) < FEWEST_IMAGES:
            return plan
        sound = runner.first_block(plan, plan.asked_for, name)
        if not _are_saturated(list(sound.values()), threat, plan.dataset.classes):
            return plan
        say(
            f"{plan.dataset.name}: under {name}, every model is at the floor or the ceiling at "
            f"{', '.join(threat.levels)}. Switching to --levels auto; name levels to keep them."
        )
    elif request.named_levels:
        return plan
    elif threat.scale.whole or not np.isfinite(threat.scale.high):
        raise BenchError(f"--levels auto cannot search the levels of {name}. Name them.")
    for model in _baselines_first(plan):
        if found := _find_levels(plan, runner, model, threat):
            levels, shares = found
            say(
                f"{plan.dataset.name}: the levels are {', '.join(levels)}, where {model} keeps "
                f"about {', '.join(f'{share:.0%}' for share in shares)} of its clean accuracy."
            )
            return plan.varied(levels=levels)
    if request.levels is None:
        say(f"{plan.dataset.name}: no better levels were found.")
        return plan
    raise no_levels(plan)


def no_levels(plan: DatasetPlan) -> BenchError:
    errors = [f"{name}: {model.error}" for name, model in plan.models.items() if model.error]
    advice = (
        f"No levels can be found on {plan.dataset.name}: that takes a model that passes its checks "
        "and loses accuracy at some level. Name them with --levels."
    )
    return BenchError("\n".join(errors if len(errors) == len(plan.models) else [*errors, advice]))


def sample_declines(
    plan: DatasetPlan, runner: Runner, models: list[str], grid: Threat, images: int
) -> dict[str, Decline]:
    """Of the models that pass their checks and get some of the first images right."""
    sample = plan.varied({SAMPLE: grid}, images=images, seed=0, fresh=False, save_examples=None)
    declines = {}
    for name, found in runner.first_block(sample, models, SAMPLE).items():
        if clean := found.clean.mean():
            kept = np.minimum.accumulate(found.correct.mean((0, 2)) / clean)
            declines[name] = Decline(grid.scale, grid.values, kept.tolist())
    for name in models:
        plan.models[name].error = plan.models[name].error or sample.models[name].error
    return declines


def _find_levels(
    plan: DatasetPlan, runner: Runner, model: str, threat: Threat
) -> tuple[list[str], list[float]] | None:
    method = (
        threat.as_margin(CURVE) if threat.is_attack else threat.model_copy(update={"repeats": 1})
    )

    def decline(levels: list[str], images: int) -> Decline | None:
        return sample_declines(plan, runner, [model], method.at(levels), images).get(model)

    coarse = decline(coarse_grid(threat.scale), COARSE_IMAGES)
    if not coarse or coarse.kept[-1] > 1 - LEAST_FALL:
        return None
    fine = decline(coarse.fine_grid(shares := coarse.shares()), SAMPLE_IMAGES)
    return (fine.round_levels(shares), shares) if fine else None


def _baselines_first(plan: DatasetPlan) -> list[str]:
    """The baseline of most of the named models leads. The rest stand by in case it fails."""
    groups = Counter(plan.models[name].baseline for name in sorted(plan.chosen))
    names = [*(name for name, _ in groups.most_common()), *sorted(plan.asked_for)]
    return [name for name in dict.fromkeys(names) if name in plan.models]


def _are_saturated(models: list[Outcomes], threat: Threat, classes: int) -> bool:
    if not models:
        return False
    accuracy = np.array([model.correct.mean((0, 2)) for model in models])
    clean = np.array([model.clean.mean() for model in models])
    at_floor = accuracy.max(0) <= FLOOR + (0 if threat.is_attack else 1 / classes)
    at_ceiling = (clean[:, None] - accuracy).max(0) < CEILING
    return bool((at_floor | at_ceiling).all())
