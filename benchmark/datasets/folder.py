"""Reading a folder of class folders, one image at a time."""

import functools
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import bytes_sha256, file_sha256, fingerprint

MAX_FILE_PIXELS = 80_000_000
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}  # Pillow only recognises these


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.all_classes = sorted(p.name for p in root.iterdir() if p.is_dir() and _shown(p.name))
        found = (
            path for name in self.all_classes for path in _pictures(root / name, (root.resolve(),))
        )
        files = sorted(path.relative_to(root).parts for path in found)
        if not files:
            raise BenchError(f"{root} has no images in class folders, such as cat/1.png.")
        self.names = ["/".join(parts) for parts in files]
        self.classes = [parts[0] for parts in files]
        self._hashes: dict[str, str] = {}

    @contextmanager
    def _opened(self, name: str) -> Iterator[Image.Image]:
        path = self.root / name
        try:
            content = path.read_bytes()
            if self._hashes and bytes_sha256(content) != self._hashes[name]:
                raise BenchError(
                    f"{path} changed during this run. Run it again once the files rest."
                )
            with Image.open(io.BytesIO(content)) as image:
                if image.width * image.height > MAX_FILE_PIXELS:
                    raise BenchError(f"{path} is over the limit of {MAX_FILE_PIXELS:,} pixels.")
                yield image
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
            raise BenchError(f"Cannot read the image {path}: {cause}. Mend or remove it.") from None

    def image(self, index: int) -> NDArray[Any]:
        path = self.root / self.names[index]
        with self._opened(self.names[index]) as stored:
            image = ImageOps.exif_transpose(stored)
        # Pillow's own conversion would clip 16 bits, not scale them.
        if image.mode.startswith("I;16") or (image.mode == "I" and stored.format == "PPM"):
            return (np.asarray(image) / 65535).astype(np.float32)[:, :, None]
        if image.mode in ("I", "F"):
            raise BenchError(
                f"{path} has 32-bit pixels of no known range. Save it as 8 or 16 bits."
            )
        if image.mode == "P":  # transparency is dropped, as by ImageFolder, and with no warning
            image = image.convert("RGBA")
        return np.atleast_3d(np.asarray(image.convert("L" if _is_grey(image) else "RGB")))

    def has_colour(self) -> bool:
        for name in self.names:
            with self._opened(name) as image:
                if not _is_grey(image):
                    return True
        return False

    def sha256(self) -> str:
        """From here on, an image is read only as it was hashed."""
        self._hashes = {name: file_sha256(self.root / name) for name in self.names}
        return fingerprint(list(self._hashes.items()))


@functools.cache
def _suffixes() -> set[str]:
    known = Image.registered_extensions().items()
    readable = {suffix for suffix, kind in known if kind in Image.OPEN.keys() - NOT_PICTURES}
    return readable | {".mpo", ".heic", ".heif"}  # it may lack the last two, and then says so


def _pictures(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, as ImageFolder does, but not in a circle."""
    if (real := folder.resolve()) in above:
        return
    for path in (path for path in folder.iterdir() if _shown(path.name)):
        if path.is_dir():
            yield from _pictures(path, (*above, real))
        elif path.suffix.lower() in _suffixes():
            yield path


def _shown(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def _is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"
