"""Measuring accuracy against ε, as a run with one threat."""

import dataclasses
from functools import partial

from benchmark.messages.errors import BenchError, look_up
from benchmark.running.auto_levels import COARSE_IMAGES, no_levels, sample_declines
from benchmark.running.plan import DatasetPlan
from benchmark.running.request import Request
from benchmark.running.run import execute_run
from benchmark.running.runner import Runner
from benchmark.running.transfer import on_one_dataset
from benchmark.store.runs import Run
from benchmark.threats.methods import CURVE, NORMS
from benchmark.threats.protocol import Protocol
from benchmark.threats.round_levels import coarse_grid, even_grid
from benchmark.threats.threat import MAX_LEVELS

POINTS, IMAGES = 10, 1000
LAST_SHARE = 0.05  # of its clean accuracy, that the most robust model keeps at the last point


def execute_curve(request: Request, norm: str, points: int | None) -> Run:
    if points is not None and request.named_levels:
        raise BenchError("Give --points or --levels, not both.")
    if points is not None and not 1 <= points <= MAX_LEVELS:
        raise BenchError(f"--points must be from 1 to {MAX_LEVELS}, not {points}.")
    norm = next((known for known in NORMS if known.casefold() == norm.casefold()), norm)
    threat = {"norm": norm, "levels": coarse_grid(look_up("norm", norm, NORMS))}
    fields = {"rank_by": f"{CURVE}:accuracy", "images": IMAGES, "threats": {CURVE: threat}}
    dataset, names = on_one_dataset(request)
    request = dataclasses.replace(
        request,
        dataset=dataset,
        protocol=(CURVE, Protocol.checked(fields)),
        baseline=names[0] if names else None,  # so that no other model is measured
    )
    return execute_run(request, partial(_at_even_levels, points=points or POINTS))


def _at_even_levels(plan: DatasetPlan, runner: Runner, points: int) -> DatasetPlan:
    if plan.request.named_levels:
        return plan
    coarse = plan.threats[CURVE]
    if not (declines := sample_declines(plan, runner, plan.chosen, coarse, COARSE_IMAGES)):
        raise no_levels(plan)
    top = max(decline.level_for(LAST_SHARE) for decline in declines.values())
    return plan.varied(levels=even_grid(top, points, coarse.scale))
