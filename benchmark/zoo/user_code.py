"""Importing a user's model file with its neighbours, apart from every other model's."""

import ast
import importlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

from benchmark.messages.culprit import CODE_FOLDER_PREFIX, line_in_model, one_line, runs_model_code
from benchmark.messages.errors import BenchError, suggestion

ALWAYS_THERE = {*sys.stdlib_module_names, "benchmark", "torch", "numpy", "__main__"}


@contextmanager
def importable(folder: Path) -> Iterator[dict[str, bytes]]:
    """Put `folder` first on the import path. Afterwards the dict holds the files imported from it.

    Those modules are then forgotten, since the next model may bring its own `layers.py`.
    """
    local = {path.stem for path in folder.iterdir() if _is_source(path)}
    local -= ALWAYS_THERE

    def take_local_modules() -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] in local]
        return {name: sys.modules.pop(name) for name in names}

    hidden = take_local_modules()
    imported: dict[str, bytes] = {}
    search_path = list(sys.path)  # the user's code may add to it too
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):  # results own standard output
            yield imported
    finally:
        sys.dont_write_bytecode = no_bytecode
        sys.path[:] = search_path
        for name, module in take_local_modules().items():
            path = Path(getattr(module, "__file__", None) or "")
            if path.suffix == ".py" and path.is_relative_to(folder):
                imported[path.relative_to(folder).as_posix()] = path.read_bytes()
            elif path.name:  # an installed package that shares its name with a plain folder
                sys.modules[name] = module
        sys.modules.update(hidden)


def outside_imports(code: Mapping[str, bytes]) -> tuple[str, ...]:
    """The packages that these files, having just run, took from elsewhere."""
    named = set()
    for node in (node for text in code.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            named |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            named.add(node.module.partition(".")[0])
    copied = {name.partition("/")[0].removesuffix(".py") for name in code}
    packages = sorted((named & sys.modules.keys()) - copied - ALWAYS_THERE)
    for package in packages:
        if not any(finder.find_spec(package, None) for finder in sys.meta_path):
            raise BenchError(
                f"The model imports '{package}' by changing sys.path, which would break once it is "
                "copied. Install that package, or put it beside the model file."
            )
    return tuple(packages)


def _is_source(path: Path) -> bool:
    return path.suffix == ".py" or (path.is_dir() and any(path.glob("*.py")))


@contextmanager
def unpacked(code: Mapping[str, bytes]) -> Iterator[Path]:
    """Make stored files importable from a temporary folder: what was hashed is what runs."""
    with tempfile.TemporaryDirectory(prefix=CODE_FOLDER_PREFIX) as scratch:
        for name, text in code.items():
            path = Path(scratch) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        with importable(Path(scratch)):
            yield Path(scratch)


@runs_model_code
def find_callable(spec: str, folder: Path) -> Any:
    """What `file.py:name` (in `folder`) or `package.module:name` refers to."""
    where, _, attribute = spec.rpartition(":")
    try:
        if where.endswith(".py"):
            # By location, so that a file named like a loaded module (`code.py`) is still found.
            name = Path(where).stem
            name = name if name.isidentifier() and name not in sys.modules else "bench_user_model"
            found = importlib.util.spec_from_file_location(name, folder / where)
            assert found and found.loader
            module = sys.modules[name] = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        else:
            module = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        in_package = isinstance(error, ImportError) and where.endswith(".py")
        hint = " If the file is part of a package, write package.module:callable." * in_package
        line = line_in_model(error) or ""
        at = (
            f", at {line}" if ".py, line" in line else ""
        )  # else the importer found or read no file
        raise BenchError(f"Cannot import {where}{at}: {one_line(error)}{hint}") from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        names = [name for name, value in vars(module).items() if callable(value)]
        raise BenchError(f"{where} has no '{attribute}'. {suggestion(attribute, names)}") from None


def locate(spec: str) -> tuple[str, Path | None]:
    """The spec as a card holds it, and the folder to copy from (none for an installed package)."""
    where, _, attribute = spec.rpartition(":")
    if where.endswith(".py"):
        path = Path(where).expanduser().resolve()
        if not path.is_file():
            raise BenchError(f"The model file {where} does not exist.")
        return f"{path.name}:{attribute}", path.parent
    top = Path.cwd() / where.partition(".")[0]
    return spec, Path.cwd() if top.with_suffix(".py").is_file() or top.is_dir() else None
