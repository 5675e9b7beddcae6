"""scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak). Every third is a test image."""

from pathlib import Path

import numpy as np

from benchmark.datasets.images import ArrayImages


def open_digits(data: Path | None, train: bool) -> ArrayImages:
    from sklearn.datasets import load_digits

    digits = load_digits()
    chosen = (np.arange(len(digits.target)) % 3 != 0) == train
    images = (digits.images[chosen, :, :, None] / 16).astype(np.float32)
    return ArrayImages(images, digits.target[chosen])
