"""Where a user's code runs: with its own modules, import path and current folder.

It keeps one model's code from another's. It is no defence against hostile code.
"""

import importlib
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Self

from torch import nn

from benchmark.messages.culprit import CODE_FOLDER_PREFIX, is_installed
from benchmark.zoo.cards import CodeLayout
from benchmark.zoo.models import LIBRARIES
from benchmark.zoo.process_state import Patch, recording_patches

ALWAYS_THERE = {*sys.stdlib_module_names, "benchmark", "torch", "numpy", "__main__"}
_NEVER_THE_USERS = ALWAYS_THERE | {*LIBRARIES}
_one_at_a_time = threading.RLock()


class Sandbox:
    def __init__(self, home: Path, cwd: Path | None, root: Path | None = None) -> None:
        """`home` comes first on the import path, and `cwd` last. `root` holds both, in a copy."""
        self.home, self.cwd, self.root = home, cwd, root
        self.modules: dict[str, Any] = {}
        self.patches: list[Patch] = []
        self._folders = tuple(f"{each}{os.sep}" for each in (home, cwd, root) if each)
        self._shared_path = list(sys.path)
        self._path = [str(home), *sys.path, *([str(cwd)] if cwd else [])]
        beside = [path for path in home.iterdir() if path.suffix == ".py" or _is_package(path)]
        self._own_names = {path.stem for path in beside} - ALWAYS_THERE

    @classmethod
    def of_copy(cls, code: Mapping[str, bytes], layout: CodeLayout | None) -> Self:
        """In a temporary folder, so that what was hashed is what runs."""
        root = Path(tempfile.mkdtemp(prefix=CODE_FOLDER_PREFIX)).resolve()
        home = root / layout.home if layout else root
        cwd = root / layout.cwd if layout and layout.cwd else None
        for folder in (home, cwd or root, *((root / name).parent for name in code)):
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in code.items():
            (root / name).write_bytes(content)
        sandbox = cls(home, cwd, root)
        weakref.finalize(sandbox, shutil.rmtree, root, ignore_errors=True)
        return sandbox

    @contextmanager
    def importing(self) -> Iterator[None]:
        """As `entered`, for code that may patch libraries. The patches hold only in the sandbox."""
        with self.entered(), recording_patches(self.patches):
            importlib.invalidate_caches()
            yield

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _one_at_a_time, ExitStack() as stack:
            for name, value in (
                ("path", self._path),
                ("argv", [""]),  # a file that parses options at import must not get ours
                ("dont_write_bytecode", True),
            ):
                stack.callback(setattr, sys, name, getattr(sys, name))
                setattr(sys, name, value)
            stack.enter_context(self._own_modules())
            stack.enter_context(redirect_stdout(sys.stderr))  # results own standard output
            stack.enter_context(chdir(self.cwd or "."))  # which also undoes the code's own chdir
            for patch in self.patches:
                patch.apply()
                stack.callback(patch.undo)
            yield

    def surround(self, network: nn.Module) -> None:
        """Have every forward pass of the network, and of its copies, run in the sandbox."""
        open_calls: list[ExitStack] = []

        def enter(*_: object) -> None:
            call = ExitStack()
            call.enter_context(self.entered())
            open_calls.append(call)

        network.register_forward_pre_hook(enter, prepend=True)
        network.register_forward_hook(lambda *_: open_calls.pop().close(), always_call=True)

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        """The next model may bring its own `layers.py`, and the caller may have imported one."""
        hidden = {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in self._own_names
            or name in self.modules
            or self._lies_within(name, module)
        }
        known = set(sys.modules)
        sys.modules.update(self.modules)
        try:
            yield
        finally:
            for name in sys.modules.keys() - known:
                module = sys.modules[name]
                if self._lies_within(name, module) or _is_stray(name, module, self._shared_path):
                    self.modules[name] = sys.modules.pop(name)
            sys.modules.update(hidden)

    def _lies_within(self, name: str, module: object) -> bool:
        place = place_of(module)
        return place.startswith(self._folders) and _may_be_the_users(name, place)


def place_of(module: object) -> str:
    """Its file, or the folder of a package that has none. Runs no code of a lazy module."""
    held = getattr(module, "__dict__", {})
    folders = getattr(held.get("__path__"), "_path", None) or [""]
    return str(held.get("__file__") or folders[0])


def _may_be_the_users(name: str, place: str) -> bool:
    return name.partition(".")[0] not in _NEVER_THE_USERS and not is_installed(Path(place))


def _is_stray(name: str, module: object, shared_path: list[str]) -> bool:
    """Whether it was found only because the user's code added to the import path."""
    top = name.partition(".")[0]
    if not (place := place_of(module)) or not _may_be_the_users(name, place):
        return False
    return not any(
        finder.find_spec(top, shared_path if finder is PathFinder else None)
        for finder in sys.meta_path
    )


def _is_package(path: Path) -> bool:
    return (path / "__init__.py").is_file()
