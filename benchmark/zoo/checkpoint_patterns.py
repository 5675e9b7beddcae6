"""Finding a study's checkpoints by a pattern such as runs/{family}/seed{seed}.pt."""

import glob
import re
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.messages.errors import BenchError, suggestion

PLACEHOLDERS = {"family": r"[^/]+?", "seed": r"\d+", "epoch": r"\d+"}
MOST_MATCHES = 10_000


class Checkpoint(NamedTuple):
    file: str
    family: str | None = None
    seed: int | None = None
    epoch: int | None = None

    @property
    def name(self) -> str:
        marks = [("s", self.seed), ("e", self.epoch)]
        return "-".join([str(self.family), *(f"{m}{n}" for m, n in marks if n is not None)])

    def filled_in(self, text: Any) -> Any:
        """So that each family can have its own architecture."""
        return text.replace("{family}", self.family or "") if isinstance(text, str) else text


def is_pattern(file: str) -> bool:
    return bool(re.search(r"\{\w+\}|\*", file)) and not Path(file).expanduser().exists()


def find_checkpoints(pattern: Checkpoint) -> list[Checkpoint]:
    """`pattern` also holds what its file does not say. By family and seed, last epoch first."""
    text = Path(pattern.file).expanduser().as_posix()
    wildcards, regex, named = "", "", set()
    for at, part in enumerate(re.split(r"(\{\w+\}|\*+)", text)):
        if not at % 2:
            wildcards, regex = wildcards + glob.escape(part), regex + re.escape(part)
            continue
        wildcards += "*"
        if (key := part.strip("{}")) in PLACEHOLDERS:
            regex += f"(?P={key})" if key in named else f"(?P<{key}>{PLACEHOLDERS[key]})"
            named.add(key)
        elif "*" in part:
            regex += "[^/]*?"
        else:
            raise BenchError(f"Unknown placeholder {part}. {suggestion(key, PLACEHOLDERS)}")
    for key in (key for key in named if getattr(pattern, key) is not None):
        raise BenchError(f"The pattern has {{{key}}}, so leave out --{key}.")
    if "family" not in named and not pattern.family:
        raise BenchError("Put {family} in the pattern, or name the family with --family.")

    found = []
    for file in glob.iglob(wildcards):  # noqa: PTH207, as the pattern may be absolute
        if match := re.fullmatch(regex, Path(file).as_posix()):
            parts: dict[str, Any] = {
                k: int(v) for k, v in match.groupdict().items() if k != "family"
            }
            family = pattern.family or re.sub(r"[^\w.+-]+", "-", match["family"]).strip(".+-")
            found.append(pattern._replace(file=file, family=family, **parts))
        if len(found) > MOST_MATCHES:
            raise BenchError(f"{pattern.file} matches over {MOST_MATCHES:,} files. Narrow it.")
    if not found:
        raise BenchError(f"No file matches {pattern.file}. {{seed}} and {{epoch}} match digits.")
    by_name: dict[str, Checkpoint] = {}
    for each in found:
        if (other := by_name.setdefault(each.name, each)) is not each:
            raise BenchError(
                f"{other.file} and {each.file} would both be named {each.name}. "
                "Tell them apart with {family}, {seed} or {epoch}."
            )
    return sorted(found, key=lambda each: (each.family, each.seed or 0, -(each.epoch or 0)))
