"""A paired bootstrap over images. The same number of images always gets the same resamples."""

import numpy as np
from numpy.typing import NDArray

type Draws = NDArray[np.float64]  # a statistic on the real images, then on each resample

RESAMPLES = 2000
FEWEST_IMAGES = 30  # below this a percentile interval is far too narrow
_COUNTS_AT_ONCE = 2_000_000


def resampled_sums(values: NDArray[np.float64]) -> Draws:
    """[column, image] to [column, draw]. Whole numbers give exact sums, so equal columns tie."""
    images = values.shape[1]
    sums = [values.sum(1, keepdims=True)]
    rng = np.random.default_rng(0)
    resamples = RESAMPLES if images >= FEWEST_IMAGES else 0
    at_once = max(1, _COUNTS_AT_ONCE // images)
    counts = np.empty((min(at_once, resamples), images))
    for done in range(0, resamples, at_once):
        rows = counts[: resamples - done]
        for row in rows:
            row[:] = np.bincount(rng.integers(images, size=images), minlength=images)
        sums.append(values @ rows.T)
    return np.concatenate(sums, 1)


def ratio(top: Draws, bottom: Draws) -> Draws:
    """Not a number where the baseline has nothing to compare with."""
    return np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom > 0)


def estimate(draws: Draws) -> tuple[float, float, float]:
    """The value and its 95% percentile interval, which is NaN if any draw is."""
    if len(draws) == 1 or np.isnan(draws).any():
        return float(draws[0]), np.nan, np.nan
    low, high = np.percentile(draws[1:], [2.5, 97.5])
    return float(draws[0]), float(low), float(high)
