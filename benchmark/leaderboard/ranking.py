"""Ranks within one group: by the measure, but never above a model that is clearly better."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmark.leaderboard.bootstrap import Draws

CLEARLY = 0.95  # the share of the resamples in which a model must make more errors than another


class Contender(NamedTuple):
    name: str
    key: float  # lower ranks higher; NaN is not ranked
    errors: Draws | None  # [clean or threatened, draw], where the key can reward little to lose
    masked: bool = False


class Place(NamedTuple):
    rank: int | None
    note: str | None = None


def places(group: Sequence[Contender]) -> dict[str, Place]:
    """Masked models follow all the others. With no other, they would lead, so they get no rank."""
    ranked = sorted((each for each in group if not math.isnan(each.key)), key=lambda c: c.key)
    honest, masked = ([each for each in ranked if each.masked is kind] for kind in (False, True))
    found = {each.name: Place(None) for each in group}
    return found | _in_order(honest, 1) | _in_order(masked if honest else [], len(honest) + 1)


def _in_order(waiting: list[Contender], first_rank: int) -> dict[str, Place]:
    better = {each.name: _clearly_better(each, waiting) for each in waiting}
    keys = {each.name: each.key for each in waiting}
    found: dict[str, Place] = {}
    while waiting:
        free = [each for each in waiting if better[each.name] <= found.keys()]
        rank, passed = first_rank + len(found), [*reversed(found)]
        for each in (each for each in free if each.key == free[0].key):
            above = next(
                (n for n in passed if n in better[each.name] and keys[n] >= each.key), None
            )
            note = (
                f"Placed below {above}, which is clearly more accurate, both clean and perturbed."
            )
            found[each.name] = Place(rank, note if above else None)
        waiting = [each for each in waiting if each.name not in found]
    return found


def _clearly_better(model: Contender, others: list[Contender]) -> set[str]:
    if (mine := model.errors) is None or mine.shape[1] == 1:
        return set()
    return {
        other.name
        for other in others
        if other.errors is not None
        and (mine[:, 0] > other.errors[:, 0]).all()
        and np.count_nonzero(mine > other.errors, axis=1).min() >= CLEARLY * mine.shape[1]
    }
