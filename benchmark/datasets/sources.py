"""The files behind a user's test set, whichever kind they are."""

from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from benchmark.datasets.archive import Archive
from benchmark.datasets.folder import Folder
from benchmark.messages.errors import BenchError


class Source(Protocol):
    classes: list[str]  # one per image
    names: list[str]

    def image(self, index: int) -> NDArray[Any]:
        """[row, column, 1 or 3 channels], as bytes or as floats in [0, 1]."""

    def has_colour(self) -> bool: ...

    def sha256(self) -> str: ...


def open_source(path: Path) -> Source:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise BenchError(f"The test set {path} does not exist. Correct the path.")
    return Archive(path)
