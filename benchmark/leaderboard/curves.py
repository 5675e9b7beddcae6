"""Accuracy against ε, and each image's smallest breaking ε, from the board of a curve's run."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from benchmark.leaderboard.board import Board
from benchmark.store.outcomes import read_series
from benchmark.threats.methods import CURVE
from benchmark.workspace.layers import Workspace

Z = NormalDist().inv_cdf(0.975)


def curve_points(board: Board) -> pd.DataFrame:
    """A row per model and level, from the clean images at ε = 0, with a 95% Wilson interval."""
    threat, images = board.section.threats[CURVE], board.images
    levels = list(zip(("0", *threat.levels), (0.0, *threat.values), strict=True))
    rows = [
        (name, *level, accuracy)
        for name in board.rows["name"]
        if (errors := board.errors.get((name, CURVE)))
        for level, accuracy in zip(levels, (errors.clean_accuracy, *errors.accuracy), strict=True)
    ]
    points = pd.DataFrame(rows, columns=["model", "level", "eps", "accuracy"])
    share, pull = points["accuracy"], Z**2 / images
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return points.assign(low=(middle - half).clip(0, share), high=(middle + half).clip(share, 1))


def breaking_levels(workspace: Workspace, board: Board) -> pd.DataFrame:
    """A row per model and image. `eps` is 0 if it is wrong when clean, and infinite if it stands.

    A randomised model is wrong where most of its draws are.
    """
    levels, frames = np.array([0, *board.section.threats[CURVE].values, np.inf]), []
    for entry in board.section.entries:
        if series := entry.outcomes.get(CURVE):
            found = read_series(workspace, series.key, series.files, board.images)
            right = np.column_stack([found.clean, found.correct[:, :, 0]]) >= 0.5
            columns = {"model": entry.name, "image": np.arange(board.images), "label": found.labels}
            frames.append(pd.DataFrame(columns | {"eps": levels[right.cumprod(1).sum(1)]}))
    return pd.concat(frames, ignore_index=True)
