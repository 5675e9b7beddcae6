"""Picking names with `all`, a comma list or globs."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from benchmark.messages.errors import BenchError, suggestion


def select(kind: str, patterns: str | Sequence[str], names: Iterable[str]) -> list[str]:
    known = list(names)
    parts = patterns.split(",") if isinstance(patterns, str) else patterns
    chosen: list[str] = []
    for pattern in filter(None, map(str.strip, parts)):
        found = [name for name in known if pattern == "all" or fnmatchcase(name, pattern)]
        if not found:
            raise BenchError(f"Unknown {kind} '{pattern}'. {suggestion(pattern, known)}")
        chosen += found
    if not chosen:
        raise BenchError(f"Name at least one {kind}.")
    return list(dict.fromkeys(chosen))
