"""Reading a folder of class folders, or an .npz, one image at a time."""

import hashlib
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from benchmark.errors import BenchError
from benchmark.files import file_sha256, fingerprint

MAX_FILE_PIXELS = 80_000_000
MAX_ARRAY_BYTES = 256 * 2**30
PICTURES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
PICTURES |= {".ppm", ".pgm", ".heic", ".heif"}  # Pillow may lack the last two, and then says so
IMAGE_KEYS = ("images", "x_test", "test_images", "x", "data", "image", "arr_0")
LABEL_KEYS = ("labels", "y_test", "test_labels", "y", "targets", "target", "label", "arr_1")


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


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.all_classes = sorted(p.name for p in root.iterdir() if p.is_dir() and _shown(p.name))
        found = (p.relative_to(root) for c in self.all_classes for p in (root / c).rglob("*"))
        files = sorted(
            p.parts for p in found if p.suffix.lower() in PICTURES and all(map(_shown, p.parts))
        )
        if not files:
            raise BenchError(f"{root} has no images in class folders, such as cat/1.png.")
        self.names = ["/".join(parts) for parts in files]
        self.classes = [parts[0] for parts in files]

    @contextmanager
    def _opened(self, name: str) -> Iterator[Image.Image]:
        path = self.root / name
        try:
            with Image.open(path) as image:
                if image.width * image.height > MAX_FILE_PIXELS:
                    raise BenchError(f"{path} is over the limit of {MAX_FILE_PIXELS:,} pixels.")
                yield image
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise BenchError(f"Cannot read the image {path}: {error}. Mend or remove it.") from None

    def image(self, index: int) -> NDArray[Any]:
        path = self.root / self.names[index]
        with self._opened(self.names[index]) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip, not scale
            return (np.asarray(image) / 65535).astype(np.float32)[:, :, None]
        if image.mode in ("I", "F"):
            raise BenchError(
                f"{path} has 32-bit pixels of no known range. Save it as 8 or 16 bits."
            )
        if image.has_transparency_data:
            image = image.convert("RGBA")
            if np.asarray(image)[:, :, 3].min() < 255:
                raise BenchError(f"{path} is partly transparent. Flatten it onto a background.")
        return np.atleast_3d(np.asarray(image.convert("L" if _is_grey(image) else "RGB")))

    def has_colour(self) -> bool:
        for name in self.names:
            with self._opened(name) as image:
                if not _is_grey(image):
                    return True
        return False

    def sha256(self) -> str:
        return fingerprint([(name, file_sha256(self.root / name)) for name in self.names])


def _shown(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def _is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


class Archive:
    """The images are unpacked to a temporary file and mapped, so memory does not grow with them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                    raise BenchError(f"{path} unpacks to more than the limit of 256 GiB.")
                images, labels = (self._mapped(archive, keys) for keys in (IMAGE_KEYS, LABEL_KEYS))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise BenchError(
                f"Cannot read {path} as an .npz: {error}. "
                "Save it with numpy.savez(path, images=..., labels=...)."
            ) from None
        self.array = self._channels_last(images)
        self.classes = self._class_names(labels)
        self.names = [str(index) for index in range(len(self.array))]
        self.is_bytes = self._holds_bytes()

    def _mapped(self, archive: zipfile.ZipFile, keys: tuple[str, ...]) -> NDArray[Any]:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        found = [key for key in keys if key in members]
        if len(found) != 1:
            raise BenchError(
                f"{self.path} must hold one array named '{keys[0]}' (or {', '.join(keys[1:4])}); "
                f"it holds: {', '.join(members)}."
            )
        unpacked = archive.extract(members[found[0]], self._scratch.name)
        return np.lib.format.open_memmap(unpacked, mode="r")

    def _channels_last(self, images: NDArray[Any]) -> NDArray[Any]:
        if images.size and images.ndim == 3:
            return images[..., None]
        if images.size and images.ndim == 4:
            first, last = images.shape[1] in (1, 3), images.shape[3] in (1, 3)
            if first != last:
                return images if last else images.transpose(0, 2, 3, 1)
        raise BenchError(
            f"{self.path}: cannot tell the channels of images shaped {images.shape}. "
            "Use [N, H, W], [N, H, W, C] or [N, C, H, W], with 1 or 3 channels."
        )

    def _class_names(self, labels: NDArray[Any]) -> list[str]:
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
            labels = labels.argmax(1)
        if labels.shape != (len(self.array),):
            raise BenchError(
                f"{self.path} has {len(self.array)} images but labels shaped {labels.shape}."
            )
        if labels.dtype.kind in "US":
            return labels.astype(str).tolist()
        if labels.dtype.kind not in "biuf" or not ((labels >= 0) & (labels % 1 == 0)).all():
            raise BenchError(f"{self.path}: labels must be names, or whole numbers from 0 up.")
        return labels.astype(np.int64).astype(str).tolist()

    def _holds_bytes(self) -> bool:
        if self.array.dtype.kind in "iuf":
            low, high = self.array.min(), self.array.max()
            if low >= 0 and high <= 1 and self.array.dtype.kind == "f":
                return False
            # A low maximum suggests another scale (0-16, say), unless the type says bytes.
            on_byte_scale = 1 < high <= 255 if self.array.dtype == np.uint8 else 127 < high <= 255
            if low >= 0 and on_byte_scale and not any((i % 1).any() for i in self.array):
                return True
            found = f"{self.array.dtype} values from {low:g} to {high:g}"
        else:
            found = f"{self.array.dtype} values"
        raise BenchError(
            f"{self.path} holds {found}. Save pixels without normalising them: "
            "as uint8 from 0 to 255, or as floats from 0 to 1."
        )

    def image(self, index: int) -> NDArray[Any]:
        return np.array(self.array[index], dtype=np.uint8 if self.is_bytes else np.float32)

    def has_colour(self) -> bool:
        return bool(self.array.shape[3] == 3)

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(self.array.shape).encode())
        for index in range(len(self.array)):
            digest.update(self.image(index).tobytes())
        return digest.hexdigest()
