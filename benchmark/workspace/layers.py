"""The user's folder of models and results, laid over the read-only one that ships."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from benchmark.messages.errors import BenchError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the shipped files inside the package; a checkout has them beside it.
SHIPPED_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
# Lists the shipped files, to tell them from the user's own when the checkout is the workspace.
SHIPPED_LIST = "results/shipped.txt"


class Workspace:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get("BENCH_WORKSPACE") or ".").expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise BenchError(f"The workspace {self.root} is not a folder.")

    @cached_property
    def _shipped(self) -> dict[str, set[str]]:
        folders: dict[str, set[str]] = {}
        for line in (SHIPPED_ROOT / SHIPPED_LIST).read_text(encoding="utf-8").split():
            folder, _, name = line.rpartition("/")
            folders.setdefault(folder, set()).add(name)
        return folders

    def ships(self, folder: str, name: str) -> bool:
        return name in self._shipped.get(folder, ())

    def files(self, folder: str, suffix: str) -> list[Path]:
        """The files in one folder of both layers: the shipped ones, then the user's own."""
        shipped = [SHIPPED_ROOT / folder / name for name in sorted(self._shipped.get(folder, ()))]
        own = sorted((self.root / folder).glob("[!.]*"))
        return [path for path in dict.fromkeys(shipped + own) if path.name.endswith(suffix)]

    def find(self, relative: str) -> Path:
        """The user's file of this name if there is one, else the shipped one."""
        own, path = self.root / relative, PurePosixPath(relative)
        if not own.exists() and self.ships(str(path.parent), path.name):
            return SHIPPED_ROOT / relative
        return own

    @contextmanager
    def holding(self, purpose: str) -> Iterator[None]:
        """Let `is_held` know of this work. Any number of processes may do it at once."""
        name = f"{purpose}-{uuid.uuid4().hex}"
        try:
            with ExitStack() as held:
                with self.locked():
                    held.enter_context(self.locked(name))
                yield
        finally:
            with suppress(OSError):
                (self.root / ".bench" / f"{name}.lock").unlink()

    def is_held(self, purpose: str) -> bool:
        try:
            for lock in (self.root / ".bench").glob(f"{purpose}-*.lock"):
                with self.locked(lock.stem, wait=False):
                    pass
        except BenchError:
            return True
        return False

    @contextmanager
    def locked(self, purpose: str = "names", *, wait: bool = True) -> Iterator[None]:
        """Keep other processes out. The system frees the lock if this one is killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.root / ".bench" / f"{purpose}.lock")
        try:
            Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=wait)
        except Timeout:
            raise BenchError(f"Another process is at work on {purpose}. Let it finish.") from None
        except OSError as error:
            raise BenchError(f"Cannot write to {self.root}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()
