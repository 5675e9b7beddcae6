"""The one error type for a user's mistake. Any other exception is our bug."""

import difflib
import importlib
from collections.abc import Iterable, Mapping
from typing import Any


class BenchError(Exception):
    """A short message that names the cause and the fix."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them if none is near."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return f"Did you mean '{nearest[0]}'?"
    more = ", ..." if len(names) > 12 else ""
    return f"Choose from: {', '.join(names[:12])}{more}." if names else "There are none yet."


def look_up[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise BenchError(f"Unknown {kind} '{name}'. {suggestion(name, table)}")
    return table[name]


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise BenchError(
            f"This needs the package '{module}'. In the checkout, run: pip install '.[{extra}]'"
        ) from None
