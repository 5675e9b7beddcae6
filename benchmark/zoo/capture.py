"""Finding every file that a user's code needs, by watching it run: in place, then from a copy."""

import ast
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.messages.culprit import is_installed
from benchmark.messages.errors import BenchError
from benchmark.zoo.cards import CodeLayout
from benchmark.zoo.observing import Observation, observing
from benchmark.zoo.sandbox import ALWAYS_THERE, Sandbox, place_of

MAX_COPIED_BYTES = 2**30
PLACEHOLDER = ".bench-folder"  # keeps, in the copy, a folder that the code writes to


@dataclass(frozen=True)
class Captured:
    code: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    layout: CodeLayout | None = None
    depends_on: tuple[str, ...] = ()  # packages
    reads: tuple[str, ...] = ()  # files that it opens by their absolute path, so not from a copy


def capture[T](
    home: Path, build: Callable[[Sandbox], T], use: Callable[[T], object], arguments: object = ()
) -> tuple[Captured, T]:
    """Returns what `build` made in place too. Both functions are called inside the sandbox.

    Files that `arguments` name count as opened, since compiled code opens files unseen.
    """
    cwd, imported = Path.cwd(), set(sys.modules)
    in_place = Sandbox(home, cwd)
    made, seen, opens_when_used = _watch(in_place, build, use)
    nodes = [node for path in seen.files if path.suffix == ".py" for node in _nodes(path)]
    logs = {p.with_name(PLACEHOLDER) for p in seen.written if {home, cwd} & {*p.parent.parents}}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    # Only if the copy fails is every file that the code names taken along.
    for named in (arguments, [arguments, constants]):
        _note_named(seen, in_place, named)
        files = _within_the_limit(seen.files)
        anchors = [home, cwd if seen.uses_cwd or not all(_below(home, files)) else home]
        trial, root = _copied(files | logs, *anchors)
        copy = Sandbox.of_copy(trial.code, trial.layout)
        try:
            _, seen_again, _ = _watch(copy, build, use)
            _note_named(seen_again, copy, named)
            break
        except BenchError as error:
            if named is not arguments:
                raise BenchError(
                    "The code runs in place, but not from a copy of the files that it opens, up to "
                    f"1 GiB. Pass the path of what it lacks as an argument. {error}"
                ) from error
    assert copy.root
    kept = {path for path in files if copy.root / path.relative_to(root) in seen_again.files}
    outside = {path for path in seen_again.files if not path.is_relative_to(copy.root)}
    needs_cwd = seen_again.uses_cwd or not all(_below(home, kept))
    final, _ = _copied(kept | logs, home, anchors[1] if needs_cwd else None)

    late = (ast.walk(node) for node in nodes if isinstance(node, ast.FunctionDef))
    own = {"", *(name.partition(".")[0] for name in in_place.modules)}
    lazy = opens_when_used or any(own & _imports(list(inside)) for inside in late)
    editable = {name.partition(".")[0] for name in sys.modules.keys() - imported if _is_loose(name)}
    packages = (_imports(nodes) & sys.modules.keys() | editable) - own - ALWAYS_THERE
    assert final.layout
    layout = final.layout.model_copy(update={"needed_when_run": lazy})
    reads = sorted(map(str, outside | seen.files - kept))
    return Captured(final.code, layout, tuple(sorted(packages)), tuple(reads)), made


def _watch[T](
    sandbox: Sandbox, build: Callable[[Sandbox], T], use: Callable[[T], object]
) -> tuple[T, Observation, bool]:
    with observing() as seen, sandbox.importing():
        made = build(sandbox)
        with observing() as in_use:
            use(made)
    for module in sandbox.modules.values():
        seen.note(place_of(module))
    return made, seen, bool(in_use.files)


def _note_named(seen: Observation, sandbox: Sandbox, named: object) -> None:
    with chdir(sandbox.cwd or sandbox.home):
        for text in _texts(named):
            seen.note(text if Path(text).is_file() else str(sandbox.home / text))


def _copied(files: Collection[Path], home: Path, cwd: Path | None) -> tuple[Captured, Path]:
    """The files keep their places towards each other. Also gives the folder that holds them all."""
    root = Path(os.path.commonpath([home, cwd or home, *(path.parent for path in files)]))
    code = {path.relative_to(root).as_posix(): _content(path) for path in sorted(files)}
    layout = CodeLayout(
        home=home.relative_to(root).as_posix(),
        cwd=cwd.relative_to(root).as_posix() if cwd else None,
    )
    return Captured(code, layout), root


def _content(path: Path) -> bytes:
    return b"" if path.name == PLACEHOLDER else path.read_bytes()


def _within_the_limit(files: set[Path]) -> set[Path]:
    room, kept = MAX_COPIED_BYTES, set()
    for path in sorted(files, key=lambda path: path.stat().st_size):
        if (room := room - path.stat().st_size) >= 0:
            kept.add(path)
    return kept


def _below(folder: Path, files: Collection[Path]) -> Iterator[bool]:
    return (path.is_relative_to(folder) for path in files)


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError:  # it was read, and not run
        return []


def _imports(nodes: list[ast.AST]) -> set[str]:
    """Top-level names. A relative import has the empty one."""
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    froms = (node for node in nodes if isinstance(node, ast.ImportFrom))
    names += ["" if node.level else node.module or "" for node in froms]
    return {name.partition(".")[0] for name in names}


def _is_loose(name: str) -> bool:
    place = Path(place_of(sys.modules[name]))
    return place.is_absolute() and place.is_file() and not is_installed(place)
