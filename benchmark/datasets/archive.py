"""Reading an .npz, one image at a time."""

import hashlib
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.messages.errors import BenchError

MAX_ARRAY_BYTES = 256 * 2**30
ROUNDING = 1e-3  # by which pixels that were normalised and restored may miss [0, 1]
IMAGE_KEYS = ("images", "x_test", "test_images", "x", "data", "image", "arr_0")
LABEL_KEYS = ("labels", "y_test", "test_labels", "y", "targets", "target", "label", "arr_1")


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
            if low >= -ROUNDING and high <= 1 + ROUNDING and self.array.dtype.kind == "f":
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
        if self.is_bytes:
            return np.array(self.array[index], dtype=np.uint8)
        return np.array(self.array[index], dtype=np.float32).clip(0, 1)

    def has_colour(self) -> bool:
        return bool(self.array.shape[3] == 3)

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(self.array.shape).encode())
        for index in range(len(self.array)):
            digest.update(self.image(index).tobytes())
        return digest.hexdigest()
