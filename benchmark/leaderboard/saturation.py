"""Spotting levels at which every model scores alike, and naming levels that would do better."""

import numpy as np

from benchmark.leaderboard.rates import Errors
from benchmark.threats.levels import CEILING, FLOOR
from benchmark.threats.threat import Threat


def saturation_note(
    name: str, threat: Threat, models: list[Errors], classes: int, *, ranks_by_ratio: bool
) -> str | None:
    """A threat that is only shown is mentioned once most of its levels are wasted."""
    if not models:
        return None
    accuracy = np.array([model.accuracy for model in models])
    clean = np.array([model.clean_accuracy for model in models])
    at_floor = accuracy.max(0) <= FLOOR + (0 if threat.is_attack else 1 / classes)
    at_ceiling = (clean[:, None] - accuracy).max(0) < CEILING
    values = np.array(threat.values)
    if at_floor.mean() > (0 if ranks_by_ratio else 0.5):
        where, wasted = "floor", at_floor
        top = values[~at_floor].max() if not at_floor.all() else values[0] / 4
        better = [top / 4, top / 2, top]
    elif at_ceiling.mean() > 0.5:
        where, wasted = "ceiling", at_ceiling
        better = [values[at_ceiling].max() * factor for factor in (2, 4, 8)]
    else:
        return None
    in_255ths = threat.levels[0].endswith("/255")
    labels = [
        f"{v * 255:.3g}/255" if in_255ths else f"{v:.3g}" for v in better if threat.scale.allows(v)
    ]
    advice = f" Levels {', '.join(labels)} would tell them apart better." if labels else ""
    levels = ", ".join(np.array(threat.levels)[wasted])
    return f"Under {name}, every model is at the {where} at {levels}.{advice}"
