"""A run's outcomes image by image, and class by class."""

import numpy as np
import pandas as pd

from benchmark.evaluation.results import Outcomes
from benchmark.leaderboard.rates import section_outcomes
from benchmark.messages.errors import BenchError
from benchmark.store.runs import Run
from benchmark.workspace.layers import Workspace

_ABOUT = ["dataset", "name", "label"]


def outcomes_frame(workspace: Workspace, run: Run) -> pd.DataFrame:
    frames: list[pd.DataFrame] = []
    for section in run.sections:
        models: dict[str, dict[str, object]] = {}
        for (name, threat), found in section_outcomes(workspace, section, section.images).items():
            about: dict[str, object] = {
                "dataset": section.dataset,
                "name": name,
                "image": np.arange(section.images),
            }
            first = about | {"label": found.labels, "clean": found.clean.astype(np.float64)}
            columns = _columns(threat, section.threats[threat].levels, found)
            models.setdefault(name, first).update(columns)
        frames += map(pd.DataFrame, models.values())
    if not frames:
        raise BenchError(f"The run '{run.name}' holds only totals, and no outcomes per image.")
    return pd.concat(frames, ignore_index=True)


def _columns(threat: str, levels: tuple[str, ...], found: Outcomes) -> dict[str, object]:
    parts = {threat: found.correct, f"{threat}:success": found.hit}
    return {
        f"{prefix}:{level}": values[:, at].mean(1, dtype=np.float64)
        for prefix, values in parts.items()
        if values is not None
        for at, level in enumerate(levels)
    }


def per_class_frame(outcomes: pd.DataFrame) -> pd.DataFrame:
    classes = outcomes.drop(columns="image").groupby(_ABOUT)
    frame = classes.mean()
    frame.insert(0, "images", classes.size())
    return frame.reset_index()
