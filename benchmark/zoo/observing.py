"""Which of the user's files some code opens, as Python's audit hooks report it."""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from benchmark.messages.culprit import is_installed

_NOT_THE_USERS = ("/proc", "/sys", "/dev", "/etc", "/usr/share", str(Path(__file__).parents[1]))


@dataclass
class Observation:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    uses_cwd: bool = False

    @property
    def files(self) -> set[Path]:
        return {path for path in self.read - self.written if path.is_file()}

    def note(self, name: str) -> None:
        path = _absolute(name)
        if path.parent.name == "__pycache__" and path.name.count(".") > 1:
            path = Path(importlib.util.source_from_cache(str(path)))
        foreign = is_installed(path) or any(map(path.is_relative_to, _NOT_THE_USERS))
        if path.is_file() and not foreign:
            self.read.add(path)
            self.uses_cwd |= not Path(name).is_absolute()


_observations: list[Observation] = []


@contextmanager
def observing() -> Iterator[Observation]:
    _add_hook()
    _observations.append(Observation())
    try:
        yield _observations[-1]
    finally:
        _observations.pop()


@functools.cache  # a hook cannot be taken off again
def _add_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _observations or event != "open" or isinstance(arguments[0], int):
        return
    name, flags = os.fsdecode(arguments[0]), arguments[2]
    if flags & (os.O_WRONLY | os.O_RDWR):
        for observation in _observations:
            observation.written.add(_absolute(name))
            observation.uses_cwd |= not Path(name).is_absolute()
    elif not _a_library_is_being_imported(sys._getframe(1)):
        for observation in _observations:
            observation.note(name)


def _absolute(name: str) -> Path:
    """Links are not followed: the code will look for the file under this name again."""
    return Path(os.path.normpath(Path(name).absolute()))


def _a_library_is_being_imported(frame: FrameType | None) -> bool:
    """Then the file is one of its own settings or caches."""
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith("<") and not is_installed(Path(file)):
            return False
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
