"""A paired bootstrap over images. The same number of images always gets the same resamples."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

type Draws = NDArray[np.float64]  # a statistic on the real images, then on each resample

RESAMPLES = 2000
FEWEST_IMAGES = 30  # below this a percentile interval is far too narrow
RISK = 0.05  # the chance that an interval misses; once corrected, that any on its board does
POWER = 0.8
_COUNTS_AT_ONCE = 2_000_000
_EXACT_IN_FLOAT32 = 2**24


def resampled_sums(values: NDArray[np.float64]) -> Draws:
    """[column, image] to [column, draw]. Whole numbers give exact sums, so equal columns tie."""
    images = values.shape[1]
    sums = [values.sum(1, keepdims=True)]
    rng = np.random.default_rng(0)
    resamples = RESAMPLES if images >= FEWEST_IMAGES else 0
    at_once = max(1, _COUNTS_AT_ONCE // images)
    is_exact = (values == values.round()).all() and abs(values).max() * images < _EXACT_IN_FLOAT32
    columns = values.astype(np.float32 if is_exact else np.float64)  # float32 is twice as fast
    counts = np.empty((min(at_once, resamples), images), columns.dtype)
    for done in range(0, resamples, at_once):
        rows = counts[: resamples - done]
        for row in rows:
            row[:] = np.bincount(rng.integers(images, size=images), minlength=images)
        sums.append(columns @ rows.T)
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


def z_score(risk: float) -> float:
    return NormalDist().inv_cdf(1 - risk / 2)


class ImageEstimate:
    """A statistic of fixed checkpoints, which only the choice of test images makes uncertain."""

    def __init__(self, draws: Draws, images: int) -> None:
        self.value, self._low, self._high = estimate(draws)
        self._images = images

    def interval(self, risk: float = RISK) -> tuple[float, float]:
        """The resamples cannot resolve far tails, so the 95% interval is stretched instead."""
        more = z_score(risk) / z_score(RISK) - 1
        low, high = self._low, self._high
        return low + more * (low - self.value), high + more * (high - self.value)

    def detectable(self, risk: float) -> float:
        """The smallest effect that the interval shows with a chance of `POWER`."""
        error = (self._high - self._low) / (2 * z_score(RISK))
        return (z_score(risk) + NormalDist().inv_cdf(POWER)) * error

    def needed(self, effect: float, risk: float) -> float:
        """The test images that would make this effect detectable."""
        if not (effect > 0 and self.detectable(risk) > 0):
            return math.nan
        return math.ceil(self._images * (self.detectable(risk) / effect) ** 2)
