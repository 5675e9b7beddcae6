"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009) through torchvision, which checks their MD5 sums."""

import http.client
import shutil
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.datasets.images import ArrayImages
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError

SILENCE_SECONDS = 10


@dataclass(frozen=True)
class Download:
    name: str
    folder: str  # that the archive unpacks to
    filename: str
    url: str
    md5: str
    size: str

    @property
    def in_cache(self) -> Path:
        return _cache() / self.folder

    def unpacked(self, archive: Path | None) -> Path:
        """Unpack into the cache, downloading if need be. Only a whole copy gets the final name."""
        from filelock import FileLock
        from torchvision.datasets.utils import check_md5, extract_archive

        cache = _cache()
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / ".lock"), tempfile.TemporaryDirectory(dir=cache) as scratch:
            if not self.in_cache.exists():
                origin = archive or self.url
                archive = archive or self._download(Path(scratch) / self.filename)
                if not check_md5(archive, self.md5):
                    raise BenchError(
                        f"{origin} did not give a whole {self.filename}: its MD5 sum differs. "
                        "Download it again, and pass it with --data."
                    )
                extract_archive(archive, scratch)
                (Path(scratch) / self.folder).rename(self.in_cache)
        return self.in_cache

    def _download(self, target: Path) -> Path:
        say(f"Downloading {self.name} (about {self.size}), once.")
        try:
            # Not torchvision's downloader, which waits for ever on a silent server.
            reply = urllib.request.urlopen(self.url, timeout=SILENCE_SECONDS)
            with reply, target.open("wb") as file:
                shutil.copyfileobj(reply, file)
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(
                f"Cannot download {self.name} from {self.url}: {error}. Pass --data (or set "
                f"BENCH_DATA) with the folder that holds {self.folder}."
            ) from None
        return target


def open_cifar(class_name: str, data: Path | None, train: bool) -> ArrayImages:
    import torchvision.datasets

    source = getattr(torchvision.datasets, class_name)
    folder = _find_batches(source, data)
    try:
        # torchvision joins root and base_folder; this lets the folder carry any name.
        opened = type(class_name, (source,), {"base_folder": folder.name})(folder.parent, train)
    except RuntimeError:
        raise BenchError(
            f"The {class_name} files in {folder} are incomplete or damaged. "
            "Delete that folder, or point --data at a whole copy."
        ) from None
    return ArrayImages(opened.data, opened.targets)


def is_at_hand(name: str, data: Path | None) -> bool:
    """Whether opening this dataset would download nothing."""
    folder = {"cifar10": "cifar-10-batches-py", "cifar100": "cifar-100-python"}.get(name)
    return not folder or data is not None or (_cache() / folder).exists()


def _cache() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("rnae-bench")


def _find_batches(source: Any, data: Path | None) -> Path:
    if data is None:
        return _cached(source, None)
    if data.is_file():
        return _cached(source, data)
    for folder in (data / source.base_folder, data):
        if (folder / source.test_list[0][0]).is_file():
            return folder.resolve()
    if (data / source.filename).is_file():
        return _cached(source, data / source.filename)
    raise BenchError(
        f"{source.__name__} is not in {data}. Point --data (or BENCH_DATA) at the folder that "
        f"holds {source.base_folder}, or at {source.filename}."
    )


def _cached(source: Any, archive: Path | None) -> Path:
    names = (source.__name__, source.base_folder, source.filename)
    return Download(*names, source.url, source.tgz_md5, "170 MB").unpacked(archive)
