"""What evaluation hands to the store. Plain records and arrays: nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmark.workspace.records import Record

# Rises only when stored outcomes would mean something else.
METHOD_VERSION = 1
# Rises with any change to the checks, and leaves the outcomes valid.
CHECKS_VERSION = 1
SAMPLE_IMAGES = 200


@dataclass(frozen=True)
class Outcomes:
    labels: NDArray[np.int64]
    clean: NDArray[np.bool_]  # [image]
    correct: NDArray[np.bool_]  # [image, level, repeat]
    provenance: dict[str, Any] = field(default_factory=dict)
    examples: dict[str, NDArray[Any]] | None = None

    def first(self, count: int) -> Outcomes:
        return Outcomes(
            self.labels[:count], self.clean[:count], self.correct[:count], self.provenance
        )


class CrossCheck(Record):
    level: str
    robust: int  # sample images that our path did not fool
    fooled_by_art: int  # of those


class Finding(Record):
    check: Literal["random", "batch", "gradient", "unbounded", "independent", "art"]
    reason: str

    @property
    def is_masking(self) -> bool:
        """The model's answers are sound, but attacks that follow its gradient are not."""
        return self.check in ("gradient", "unbounded", "independent")


class Checks(Record):
    KIND = "check record"

    format: int = 1
    images: int
    fast_copy: bool = True  # false once ART has caught the fast copy out
    cross_check: CrossCheck | None = None
    findings: tuple[Finding, ...] = ()
    provenance: dict[str, Any] = {}
