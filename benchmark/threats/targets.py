"""The class that a targeted attack aims at, for each image."""

import numpy as np
from numpy.typing import NDArray

from benchmark.workspace.hashing import seed_from


def targets_for(
    target: int | str, labels: NDArray[np.int64], classes: int, *, seed: int, first: int
) -> NDArray[np.int64]:
    """A random one is never the label, and depends on no model and no block.

    `first` is the index, in the test set, of the first of these images.
    """
    if isinstance(target, int):
        return np.full_like(labels, target)
    indices = range(first, first + len(labels))
    ahead = np.array([seed_from(seed, "target", index) % (classes - 1) for index in indices])
    return (labels + 1 + ahead) % classes
