"""Accuracy with its 95% band: against a threat's level, and against the epoch of training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.bootstrap import RISK, z_score
from benchmark.leaderboard.seed_variance import SeedEstimate


class Band(NamedTuple):
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def level_band(board: Board, name: str, threat: str) -> Band:
    """Clean, then each level. It covers the test images, and a family's seeds."""
    errors = [board.errors[each.name, threat] for each in board.competitors[name].members]
    seeds = np.array([[each.clean_accuracy, *each.accuracy] for each in errors])
    mean, count = seeds.mean(0), len(seeds)
    images = np.mean([each.variances or np.zeros_like(mean) for each in errors], 0)
    reach = z_score(RISK) * np.sqrt(images)
    if count > 1:
        variances = zip(seeds.var(0, ddof=1) / count, images, strict=True)
        reach = np.array([SeedEstimate(0, *both, count - 1).interval()[1] for both in variances])
    return Band(mean, (mean - reach).clip(0, 1), (mean + reach).clip(0, 1))


def training_bands(board: Board, family: str, threats: Sequence[str]) -> tuple[list[int], Band]:
    """The epochs, and [epoch, clean or robust]. The band spans the seeds."""
    by_epoch: dict[int, list[tuple[float, float]]] = {}
    for entry in board.families.checkpoints.get(family, ()):
        if entry.card and entry.card.origin.epoch is not None and not entry.error:
            errors = [board.errors[entry.name, threat] for threat in threats]
            robust = float(np.mean([1 - each.threatened[0] for each in errors]))
            by_epoch.setdefault(entry.card.origin.epoch, []).append(
                (errors[0].clean_accuracy, robust)
            )
    epochs = sorted(by_epoch)
    mean, low, high = (
        np.array([over(by_epoch[e], 0) for e in epochs]) for over in (np.mean, np.min, np.max)
    )
    return epochs, Band(mean, low, high)
