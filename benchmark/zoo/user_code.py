"""Finding the callable that `file.py:name` or `package.module:name` refers to."""

import importlib
import importlib.util
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from benchmark.messages.culprit import line_in_model, one_line, runs_model_code
from benchmark.messages.errors import BenchError, suggestion


@runs_model_code
def find_callable(spec: str, folder: Path) -> Any:
    """Call it inside a sandbox whose home is `folder`."""
    where, _, attribute = spec.rpartition(":")
    try:
        if where.endswith(".py"):
            # By location, so that a file named like a loaded module (`code.py`) is still found.
            name = Path(where).stem
            is_free = name not in sys.modules and name not in sys.stdlib_module_names
            name = name if name.isidentifier() and is_free else "bench_user_model"
            found = importlib.util.spec_from_file_location(name, folder / where)
            assert found and found.loader
            module = sys.modules[name] = importlib.util.module_from_spec(found)
            found.loader.exec_module(module)
        else:
            module = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        line = line_in_model(error) or ""
        at = f", at {line}" if ".py, line" in line else ""  # else no file was found or read
        hint = ' Put the script under `if __name__ == "__main__":`.' * isinstance(error, SystemExit)
        raise BenchError(f"Cannot import {where}{at}: {one_line(error)}{hint}") from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        names = [name for name, value in vars(module).items() if callable(value)]
        raise BenchError(f"{where} has no '{attribute}'. {suggestion(attribute, names)}") from None


def locate(spec: str) -> tuple[str, Path]:
    """The spec as a card holds it, and the folder from which it is imported."""
    where, _, attribute = spec.rpartition(":")
    if not where.endswith(".py"):
        return spec, Path.cwd()
    path = Path(where).expanduser().resolve()
    if not path.is_file():
        raise BenchError(f"The file {where} does not exist.")
    dots = re.findall(rb"^\s*from\s+(\.+)", path.read_bytes(), re.MULTILINE)
    if not dots:
        return f"{path.name}:{attribute}", path.parent
    # Relative imports need the file to be imported as part of its package.
    home = path.parents[min(len(max(dots)), len(path.parents) - 1)]
    while (home / "__init__.py").is_file():
        home = home.parent
    return f"{'.'.join(path.relative_to(home).with_suffix('').parts)}:{attribute}", home
