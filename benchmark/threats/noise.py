"""Noise and blur from scikit-image. An image's noise depends only on the seed and its index."""

from collections.abc import Callable
from typing import Any

import numpy as np
from skimage import filters, util

from benchmark.datasets.images import Pixels
from benchmark.workspace.hashing import seed_from

# method: function of one [channel, row, column] image, the level and a generator
NOISES: dict[str, Callable[[Pixels, float, np.random.Generator], Any]] = {
    "gaussian": lambda x, level, rng: util.random_noise(x, "gaussian", rng, var=(level / 255) ** 2),
    "salt-pepper": lambda x, level, rng: util.random_noise(x, "s&p", rng, amount=level),
    "speckle": lambda x, level, rng: util.random_noise(x, "speckle", rng, var=level**2),
    "blur": lambda x, level, rng: filters.gaussian(x, level, channel_axis=0).clip(0, 1),
}


def add_noise(
    pixels: Pixels, method: str, level: float, *, seed: int, first: int, repeat: int = 0
) -> Pixels:
    """`first` is the index, in the test set, of the first of these images."""
    stream = seed_from(seed, method, level, repeat)
    noisy = np.empty_like(pixels)
    for row, image in enumerate(pixels):
        noisy[row] = NOISES[method](image, level, np.random.default_rng([stream, first + row]))
    return noisy
