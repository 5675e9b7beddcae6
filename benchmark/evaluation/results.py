"""What evaluation hands to the store. Plain records and arrays: nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmark.workspace.records import Record

# Rises only when stored outcomes would mean something else.
METHOD_VERSION = 1
# Rises with any change to the checks, and leaves the outcomes valid.
CHECKS_VERSION = 2
SAMPLE_IMAGES = 200
YARDSTICK_IMAGES = 100
FRESH_DRAWS = 32  # of a randomised model, that its accuracy is the mean of
# What checks said of every randomised model, before those that can be seeded were measured.
_ANY_RANDOMNESS = "the model's outputs change between calls on the same images"


@dataclass(frozen=True)
class Outcomes:
    labels: NDArray[np.int64]
    # For a randomised model these two hold the share of its draws that are right.
    clean: NDArray[Any]  # [image]
    correct: NDArray[Any]  # [image, level, repeat]
    provenance: dict[str, Any] = field(default_factory=dict)
    examples: dict[str, NDArray[Any]] | None = None
    # Like `correct`: 1 where a targeted attack reached its class, NaN where that is the label.
    hit: NDArray[np.float32] | None = None

    def first(self, count: int) -> Outcomes:
        labels, clean, correct = self.labels[:count], self.clean[:count], self.correct[:count]
        hit = None if self.hit is None else self.hit[:count]
        return Outcomes(labels, clean, correct, self.provenance, hit=hit)


class CrossCheck(Record):
    level: str
    robust: int  # sample images that our path did not fool
    fooled_by_art: int  # of those


class Finding(Record):
    check: Literal["random", "batch", "gradient", "slopes", "unbounded", "independent", "art"]
    reason: str

    @property
    def is_masking(self) -> bool:
        """The model's answers are sound, but attacks that follow its gradient are not."""
        return self.check in ("gradient", "slopes", "unbounded", "independent")


class Checks(Record):
    KIND = "check record"

    format: int = 2
    images: int
    fast_copy: bool = True  # false once ART has caught the fast copy out
    tapped: bool = False  # whether attacks read the logits from inside the model
    baselines: tuple[str, ...] = ()  # the identities of those that examples were transferred from
    draws: int | None = None  # of a randomised model, that each gradient is the mean of
    cross_check: CrossCheck | None = None
    findings: tuple[Finding, ...] = ()
    provenance: dict[str, Any] = {}

    @property
    def is_outdated(self) -> bool:
        return any(finding.reason == _ANY_RANDOMNESS for finding in self.findings)

    def vouch_for(self, provenance: dict[str, Any], *, attack: bool = True) -> bool:
        """Whether a stored unit was measured in a way that these checks allow."""
        if bool(self.draws) != bool(provenance.get("draws")):
            return False
        fast_copy_ok = self.fast_copy or not provenance["fast_copy"]
        return not attack or (fast_copy_ok and (not self.tapped or provenance.get("tapped", False)))


class Yardstick(Record):
    """What `pgd-margin` leaves of the first images, at the levels of a user's attack."""

    KIND = "yardstick"

    format: int = 1
    images: int
    accuracy: tuple[float, ...]  # by level
