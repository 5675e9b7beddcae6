"""Each model's error rates under each threat, on the real images and on every resample."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmark.evaluation.results import Outcomes
from benchmark.leaderboard.bootstrap import Draws, ratio, resampled_sums
from benchmark.store.outcomes import Damaged, read_series
from benchmark.store.runs import Printed, Section
from benchmark.workspace.layers import Workspace

type Key = tuple[str, str]  # model, threat


@dataclass(frozen=True)
class Errors:
    clean_accuracy: float
    accuracy: list[float]  # by level
    clean: Draws  # the error rate on clean images
    threatened: Draws  # the error rate, averaged over levels and repeats
    added: Draws  # the second minus the first
    variances: list[float] = field(default_factory=list)  # of the accuracy: clean, then by level
    success: list[float] | None = None  # by level: how often a targeted attack reached its class
    provenance: dict[str, Any] = field(default_factory=dict)  # of the first block of images

    def nae(self, baseline: Errors) -> Draws:
        return ratio(self.threatened, baseline.threatened)

    def rnae(self, baseline: Errors) -> Draws:
        return ratio(self.added, baseline.added)


def errors_of(outcomes: Mapping[Key, Outcomes]) -> dict[Key, Errors]:
    """All outcomes must be on the same images."""
    if not outcomes:
        return {}
    wrong = [(1.0 - each.clean, (1.0 - each.correct).sum((1, 2))) for each in outcomes.values()]
    sums = resampled_sums(np.array(wrong, dtype=np.float64).reshape(2 * len(wrong), -1))
    errors = {}
    for (key, each), clean, threatened in zip(outcomes.items(), sums[::2], sums[1::2], strict=True):
        images, cells = len(each.clean), each.correct[0].size
        by_image = np.column_stack([each.clean, each.correct.mean(2, dtype=np.float64)])
        errors[key] = Errors(
            clean_accuracy=float(each.clean.mean(dtype=np.float64)),
            accuracy=each.correct.mean((0, 2), dtype=np.float64).tolist(),
            variances=(by_image.var(0) / images).tolist(),
            success=_success(each),
            provenance=each.provenance,
            clean=clean / images,
            threatened=threatened / (images * cells),
            added=(threatened - cells * clean) / (images * cells),
        )
    return errors


def _success(outcomes: Outcomes) -> list[float] | None:
    if outcomes.hit is None:
        return None
    tried = (~np.isnan(outcomes.hit)).sum((0, 2)).astype(np.float64)
    return ratio(np.nansum(outcomes.hit, (0, 2), dtype=np.float64), tried).tolist()


def section_outcomes(workspace: Workspace, section: Section, images: int) -> dict[Key, Outcomes]:
    outcomes = {}
    for entry in section.entries:
        for threat, series in entry.outcomes.items():
            if threat not in section.threats:
                continue
            try:
                outcomes[entry.name, threat] = read_series(
                    workspace, series.key, series.files, images
                )
            except Damaged as damage:
                raise Damaged(f"{damage} `bench run` measures {entry.name} again.") from None
    return outcomes


def section_errors(workspace: Workspace, section: Section, images: int) -> dict[Key, Errors]:
    return errors_of(section_outcomes(workspace, section, images)) | {
        (entry.name, threat): _printed_errors(entry.printed, threat)
        for entry in section.entries
        if entry.printed
        for threat in section.threats
    }


def _printed_errors(printed: Printed, threat: str) -> Errors:
    accuracy = list(printed.threats[threat])
    clean, threatened = np.array([1 - printed.clean]), np.array([1 - np.mean(accuracy)])
    return Errors(printed.clean, accuracy, clean, threatened, threatened - clean)
