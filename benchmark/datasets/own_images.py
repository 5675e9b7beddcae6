"""A user's test set as the model sees it: labelled, resized, and ordered to sample fairly."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.images import Images, Pixels, to_pixels
from benchmark.datasets.own import MAX_SIDE, OwnDataset
from benchmark.datasets.sources import Source, open_source
from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import fingerprint


class OwnImages(Images):
    def __init__(self, record: OwnDataset, root: Path, source: Source | None = None) -> None:
        self.record = record
        if not source and not (root / record.path).exists():
            raise BenchError(
                f"The test set {root / record.path} does not exist. "
                f"If it has moved, correct `path` in datasets/{record.name}.toml."
            )
        self.source = source or open_source(root / record.path)
        if unmapped := sorted(set(self.source.classes) - set(record.classes)):
            raise BenchError(
                f"The dataset '{record.name}' maps no logit to the class '{unmapped[0]}'. "
                "Give every class a logit with --classes, or under [classes] in its record."
            )
        labels = np.array([record.classes[name] for name in self.source.classes], dtype=np.int64)
        self.order = fair_order(labels, self.source.names)
        self.labels = labels[self.order]
        channels, height, width = self._read(self.order[0]).shape
        self.shape = (channels, height, width)

    def pixels(self, start: int, stop: int) -> Pixels:
        indices = self.order[start:stop]
        batch = np.empty((len(indices), *self.shape), np.float32)
        for row, index in enumerate(indices):
            image = self._read(index)
            if image.shape != self.shape:
                raise BenchError(
                    f"The images of '{self.record.name}' differ in size: "
                    f"{self.source.names[index]} is {image.shape[2]}x{image.shape[1]}, others are "
                    f"{self.shape[2]}x{self.shape[1]}. Say how to resize them with --resize."
                )
            batch[row] = image
        return batch

    def _read(self, index: int) -> Pixels:
        image = self.source.image(index)
        if self.record.resize or self.record.crop:
            image = self.record.preprocessing.apply(image, self.source.names[index])
        if max(image.shape[:2]) > MAX_SIDE:
            raise BenchError(
                f"{self.source.names[index]} is over the limit of {MAX_SIDE} pixels a side. "
                "Use --resize."
            )
        if image.shape[2] > self.record.channels:
            if (image != image[:, :, :1]).any():
                raise BenchError(f"{self.source.names[index]} is in colour. Use --channels 3.")
            image = image[:, :, :1]
        return to_pixels(np.broadcast_to(image, (1, *image.shape[:2], self.record.channels)))[0]

    @cached_property
    def sha256(self) -> str:
        reading = self.record.model_dump(include={"channels", "resize", "crop", "interpolation"})
        return fingerprint(self.source.sha256(), reading, self.order.tolist(), self.labels.tolist())


def fair_order(labels: NDArray[np.int64], names: list[str]) -> NDArray[np.intp]:
    """The given order if it mixes the classes; else one whose every prefix keeps their shares."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    changes_if_mixed = len(labels) * (1 - ((counts / len(labels)) ** 2).sum())
    changes = np.count_nonzero(np.diff(labels))
    if changes >= max(0.8 * changes_if_mixed, len(counts)):
        return np.arange(len(labels))
    shuffled = np.argsort([fingerprint(name) for name in names])
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    position = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
    # Ties go in shuffled order, so that a short prefix does not favour the first classes.
    return by_class[np.lexsort((np.argsort(shuffled)[by_class], position))]
