"""Where a run's models would stand among RobustBench's published entries."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmark.leaderboard.board import CORRUPTIONS, Board
from benchmark.leaderboard.bootstrap import RISK, z_score
from benchmark.threats.levels import level_value
from benchmark.threats.methods import MARGIN
from benchmark.threats.protocol import MEAN

CREDIT = "RobustBench (Croce et al., 2021; MIT licence), as of 2025-03-31"
THEIR_IMAGES = 10_000
_ENTRIES = Path(__file__).with_name("robustbench.csv")
_STRONG = ("autoattack", MARGIN)


@dataclass(frozen=True)
class Placed:
    name: str
    clean: float
    accuracy: float
    low: float
    high: float
    place: int  # one more than the number of published entries that are ahead
    measured_here: bool


@dataclass(frozen=True)
class Standing:
    setting: str
    column: str
    same_method: bool  # whether the run measured it as RobustBench does
    ours: list[Placed]
    published: list[Placed]  # best first

    def places_within(self, model: Placed) -> tuple[int, int]:
        """The places at the two ends of the model's interval."""
        best, worst = (
            1 + sum(entry.accuracy > bound for entry in self.published)
            for bound in (model.high, model.low)
        )
        return best, worst


def wilson_interval(accuracy: float, images: int) -> tuple[float, float]:
    """For a mean of several outcomes per image, it errs on the wide side."""
    pull = z_score(RISK) ** 2 / images
    reach = math.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4)
    low, high = ((accuracy + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(0, low), min(1, high)


def standings(board: Board) -> Iterator[Standing]:
    """One for each of RobustBench's settings that the board was measured at."""
    lines = [line for line in _ENTRIES.read_text("utf-8").splitlines() if line[0] != "#"]
    settings: dict[tuple[str, str], list[dict[str, str]]] = {}
    for entry in csv.DictReader(lines):
        if entry["dataset"] == board.section.dataset:
            settings.setdefault((entry["threat"], entry["eps"]), []).append(entry)
    for (norm, eps), entries in settings.items():
        theirs = [(e["model"], float(e["clean"]) / 100, float(e["robust"]) / 100) for e in entries]
        for column, cell, same_method in _matches(board, norm, eps):
            ours = {
                (row["name"], row["clean"], row[f"{column}:{cell}"])
                for row in board.records
                if board.scorer.is_sound(board.competitors[row["name"]], column)
            }
            if ours:
                marks = [accuracy for *_, accuracy in theirs]
                yield Standing(
                    f"{norm}, ε = {eps}" if eps else norm,
                    column,
                    same_method,
                    _placed(list(ours), marks, board.images, measured_here=True),
                    _placed(theirs, marks, THEIR_IMAGES, measured_here=False),
                )


def _matches(board: Board, norm: str, eps: str) -> Iterator[tuple[str, str, bool]]:
    if norm == CORRUPTIONS:
        if board.has_mce and all(len(t.levels) == 5 for t in board.section.threats.values()):
            yield MEAN, "accuracy", True
        return
    for name, threat in board.section.threats.items():
        methods = {s.method for s in threat.stages if s.settings.get("norm") == norm}
        for level, value in zip(threat.levels, threat.values, strict=True):
            at_eps = math.isclose(value, level_value(eps), rel_tol=1e-3)
            if at_eps and threat.target is None and methods.intersection(_STRONG):
                yield name, level, "autoattack" in methods


def _placed(
    models: list[tuple[str, float, float]], marks: list[float], images: int, *, measured_here: bool
) -> list[Placed]:
    return [
        Placed(
            name,
            clean,
            accuracy,
            *wilson_interval(accuracy, images),
            1 + sum(mark > accuracy + 1e-9 for mark in marks),
            measured_here,
        )
        for name, clean, accuracy in sorted(models, key=lambda model: (-model[2], model[0]))
    ]
