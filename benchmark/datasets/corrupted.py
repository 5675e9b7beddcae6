"""CIFAR-10-C and CIFAR-100-C (Hendrycks and Dietterich, 2019), and any folder laid out like them.

A file holds the test set five times over, once for each severity. Files are mapped, not loaded.
"""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.catalog import Dataset
from benchmark.datasets.cifar import Download
from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import file_sha256

SEVERITIES = 5


def _on_zenodo(name: str, record: int, md5: str) -> Download:
    url = f"https://zenodo.org/records/{record}/files/{name}.tar"
    return Download(name, name, f"{name}.tar", url, md5, "2.9 GB")


DOWNLOADS = {
    "cifar10": _on_zenodo("CIFAR-10-C", 2535967, "56bf5dcef84df0e2308c6dcbcbbd8499"),
    "cifar100": _on_zenodo("CIFAR-100-C", 3555552, "11f0ed0f1191edbf9fa23466ae6021d3"),
}


def has_corrupted_set(dataset: Dataset) -> bool:
    return dataset.name in DOWNLOADS or folder_at_hand(dataset) is not None


def folder_at_hand(dataset: Dataset) -> Path | None:
    download = DOWNLOADS.get(dataset.name)
    given = _under_data(dataset, download.folder if download else f"{dataset.name}-C")
    return given or (download.in_cache if download and download.in_cache.is_dir() else None)


def _under_data(dataset: Dataset, name: str) -> Path | None:
    if not (data := dataset.data):
        return None
    path = (data.parent if data.is_file() else data) / name
    return path if path.exists() else None


def _folder(dataset: Dataset) -> Path:
    if folder := folder_at_hand(dataset):
        return folder
    if not (download := DOWNLOADS.get(dataset.name)):
        raise BenchError(
            f"{dataset.name} has no corrupted test set. Use a CIFAR model, or put a folder "
            f"{dataset.name}-C, laid out like CIFAR-10-C, under --data."
        )
    return download.unpacked(_under_data(dataset, download.filename))


class CorruptedSet:
    def __init__(self, dataset: Dataset, corruptions: Collection[str]) -> None:
        self.dataset, self.folder = dataset, _folder(dataset)
        labels = self._mapped("labels")
        self.size = labels.size // SEVERITIES  # images of each severity
        if labels.shape != (SEVERITIES * self.size,) or not 0 < self.size <= dataset.size:
            raise BenchError(
                f"{self._path('labels')} is shaped {labels.shape}. It should hold the labels of "
                f"{dataset.name}'s first images, up to {dataset.size:,}, {SEVERITIES} times over."
            )
        self._stamps = {name: self._stamp(name) for name in corruptions}
        channels, *sides = dataset.shape
        for name in corruptions:
            array, shape = self._mapped(name), (len(labels), *sides, channels)
            if (array.dtype, array.shape) != (np.uint8, shape):
                raise BenchError(
                    f"{self._path(name)} holds {array.dtype} shaped {array.shape}. "
                    f"It should hold uint8 shaped {shape}."
                )
        with ThreadPoolExecutor() as threads:
            hashes = threads.map(file_sha256, map(self._path, corruptions))
        self.sha256 = dict(zip(corruptions, hashes, strict=True))

    def require_same_labels(self) -> None:
        by_severity = self._mapped("labels").reshape(SEVERITIES, -1)
        if (by_severity != self.dataset.images.labels[: self.size]).any():
            raise BenchError(
                f"{self._path('labels')} does not repeat the labels of {self.dataset.name}'s test "
                "set in order, so these are other images. Point --data at the right folder."
            )

    def images(self, name: str, severities: Sequence[float], rows: range) -> NDArray[np.uint8]:
        """[severity, image, row, column, channel]"""
        self._require_unchanged(name)
        array, starts = self._mapped(name), (int(each - 1) * self.size for each in severities)
        images = np.stack([array[start + rows.start : start + rows.stop] for start in starts])
        self._require_unchanged(name)
        return np.asarray(images)

    def _require_unchanged(self, name: str) -> None:
        if self._stamp(name) != self._stamps[name]:
            raise BenchError(
                f"{self._path(name)} changed during the run. Finished work is kept; run it again."
            )

    def _stamp(self, name: str) -> tuple[int, ...] | None:
        try:
            status = self._path(name).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npy"

    def _mapped(self, name: str) -> NDArray[Any]:
        try:
            return np.lib.format.open_memmap(self._path(name), "r")
        except (OSError, ValueError, EOFError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is cut short, or no array"
            raise BenchError(
                f"Cannot read {self._path(name)}: {cause}. Point --data at a whole copy."
            ) from None
