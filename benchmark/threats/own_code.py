"""A user's function with every file that it needs, found by reading its code and running none.

So a run whose outcomes are all stored still loads no torch.
"""

import ast
import importlib.util
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

from benchmark.messages.culprit import is_installed
from benchmark.messages.errors import BenchError
from benchmark.threats.methods import CALLABLE_PREFIX
from benchmark.threats.threat import Stage
from benchmark.workspace.hashing import bytes_sha256, file_sha256, fingerprint
from benchmark.zoo.user_code import locate

MOST_BYTES = 2**28  # the files travel with every task
ELSEWHERE = ".named"  # holds the copies of files that lie outside the function's folder


@dataclass(frozen=True)
class OwnFunction:
    source: str | Callable[..., Any]  # `file.py:name` within the files, or the function itself
    settings: dict[str, Any]  # as the function gets them
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    packages: frozenset[Path] = frozenset()  # files of editable packages: hashed, but not copied
    is_hashed_whole: bool = False  # a closure or a tensor may change without changing the hash


def with_own_code(stage: Stage, folder: Path) -> Stage:
    """A path is relative to `folder`, or else to the current one."""
    shown = _mapped(stage.settings, _shown)
    if callable(stage.function):
        function = OwnFunction(stage.function, stage.settings)
        code = fingerprint(_described(stage.function))[:24]
        return stage.model_copy(update={"settings": shown, "code": code, "function": function})
    if stage.method.startswith(CALLABLE_PREFIX):
        raise BenchError(f'Write method = "file.py:function", not "{stage.method}".')
    where, _, name = stage.method.rpartition(":")
    path = _found(where, folder) or Path(where)
    spec, home = locate(f"{path}:{name}")
    files, plain = _Files(home, folder), list[bool]()
    files.add_code(path.resolve())
    settings = _mapped(stage.settings, files.add_named)
    _mapped(stage.settings, lambda value: plain.append(_is_plain(value)))
    hashes = {name: bytes_sha256(content) for name, content in files.content.items()}
    loose = sorted(map(file_sha256, files.packages))
    code = fingerprint(hashes, loose, _mapped(settings, lambda v: v if _is_plain(v) else None))
    is_whole = all(plain) and not files.reads_environment
    function = OwnFunction(spec, settings, files.content, frozenset(files.packages), is_whole)
    fields = {"method": f"{path.name}:{name}", "code": code[:24], "function": function}
    return stage.model_copy(update=fields | {"settings": shown})


class _Files:
    def __init__(self, home: Path, protocol_folder: Path) -> None:
        self.home, self.protocol_folder = home, protocol_folder
        self.content: dict[str, bytes] = {}
        self.packages: set[Path] = set()
        self.reads_environment = False

    def add_code(self, path: Path) -> None:
        """With the neighbours that it imports anywhere, and those that its strings name."""
        if (name := path.relative_to(self.home).as_posix()) in self.content:
            return
        self._add(name, path)
        try:
            nodes = list(ast.walk(ast.parse(self.content[name])))
        except SyntaxError as error:
            raise BenchError(f"Cannot read {name}, line {error.lineno}: {error.msg}.") from None
        for node in nodes:
            word = getattr(node, "attr", None) or getattr(node, "id", None)
            self.reads_environment |= word in ("environ", "getenv")
            for start, module in _imported(node, path, self.home):
                self._add_module(start, module.split("."))
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            for start in (path.parent, self.home) if is_text else ():
                named = start / str(getattr(node, "value", ""))
                if named.is_file() and self._is_inside(named):
                    add = self.add_code if named.suffix == ".py" else self._add_beside
                    add(named)

    def add_named(self, value: Any) -> Any:
        """The setting, pointing at the copy if it names a file, or a folder with a slash."""
        if not isinstance(value, str | Path):
            return value
        text, path = str(value), _found(str(value), self.protocol_folder, self.home)
        if not path or not (path.is_file() or isinstance(value, Path) or "/" in text.strip(".")):
            return text
        beside = path == self.home / text and not Path(text).is_absolute() and self._is_inside(path)
        name = text if beside else f"{ELSEWHERE}/{len(self.content)}/{path.name}"
        for file in [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*"))):
            self._add((name / file.relative_to(path)).as_posix(), file)
        return name

    def _add_module(self, start: Path, parts: list[str]) -> None:
        if not self._is_inside(start):
            return
        for depth in range(len(parts) + 1):
            stem = start.joinpath(*parts[:depth])
            for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                if stem != self.home and path.is_file():
                    self.add_code(path)
        if start == self.home and not any(start.glob(f"{parts[0]}.py")):
            self.packages |= {
                p for p in _editable(parts[0]) if not p.is_relative_to(start / parts[0])
            }

    def _add_beside(self, path: Path) -> None:
        self._add(path.relative_to(self.home).as_posix(), path)

    def _add(self, name: str, path: Path) -> None:
        if path.stat().st_size + sum(map(len, self.content.values())) > MOST_BYTES:
            raise BenchError(f"With {path}, the function's files are over the limit of 256 MiB.")
        self.content[name] = path.read_bytes()

    def _is_inside(self, path: Path) -> bool:
        return path.is_relative_to(self.home) and ".." not in path.parts


def _imported(node: ast.AST, file: Path, home: Path) -> Iterator[tuple[Path, str]]:
    """Each dotted name that may be a module, with the folder that it starts from."""
    if isinstance(node, ast.Import):
        yield from ((home, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
        start = file.parents[node.level - 1] if node.level else home
        for alias in node.names:
            yield start, ".".join(filter(None, (node.module, alias.name)))


def _editable(package: str) -> list[Path]:
    if package in ("benchmark", "__main__", *sys.stdlib_module_names):
        return []
    try:
        spec = importlib.util.find_spec(package)  # of a top-level name: runs no code
    except ValueError:  # a module that was made in memory
        return []
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    loose = [Path(place) for place in places if place and not is_installed(Path(place))]
    return [file for path in loose for file in ([path] if path.is_file() else path.rglob("*.py"))]


def _found(text: str, *folders: Path) -> Path | None:
    try:
        paths = (folder / Path(text).expanduser() for folder in (*folders, Path.cwd()))
        return next((path for path in paths if text and path.exists()), None)
    except OSError, RuntimeError:  # too long for a name, or a ~ of nobody's
        return None


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    return change(value)


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, str | int | float | Path)


def _shown(value: Any) -> Any:
    """As a run stores it: runs get shared, so a path loses its folders."""
    if isinstance(value, Path) or (isinstance(value, str) and value.startswith(("/", "~"))):
        return Path(value).name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if _is_plain(value) else f"<{type(value).__name__}>"


def _described(function: Any) -> list[object]:
    """The instructions and constants, which are the same wherever the code was typed."""
    if not isinstance(code := getattr(function, "__code__", function), CodeType):
        inner = getattr(function, "func", None) or type(function).__call__
        return _described(inner) if hasattr(inner, "__code__") else [type(function).__name__]
    constants = [
        _described(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if isinstance(each, frozenset)
        else repr(each)
        for each in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]
