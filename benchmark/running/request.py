"""What a run is asked to do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.datasets.catalog import Dataset
from benchmark.messages.errors import BenchError
from benchmark.threats.protocol import Protocol, read_protocol, split_rank_by
from benchmark.workspace.layers import Workspace
from benchmark.zoo.models import Model

AUTO = "auto"


@dataclass(frozen=True, kw_only=True)
class Request:
    workspace: Workspace
    models: str | Sequence[str]
    protocol: str | Path | Mapping[str, Any] | tuple[str, Protocol] = "standard"
    levels: str | Sequence[object] | None = None  # of the ranking threat, or "auto"
    only: str | Sequence[str] | None = None
    in_memory: Sequence[Model] = ()
    dataset: str | Path | Dataset | None = None
    images: int | None = None
    data: str | Path | None = None
    seed: int = 0
    baseline: str | None = None
    rank_by: str | None = None
    fresh: bool = False
    dry_run: bool = False
    save_examples: str | Path | None = None
    name: str | None = None
    replace: bool = False
    device: str | None = None
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for option, value in (("--images", self.images), ("--workers", self.workers)):
            if value is not None and value < 1:
                raise BenchError(f"{option} must be 1 or more, not {value}.")
        for option, items in (("--levels", self.levels), ("--only", self.only)):
            if items is not None and not listed(items):
                raise BenchError(f"{option} is empty. Give a list with commas between its items.")

    @cached_property
    def named_protocol(self) -> tuple[str, Protocol]:
        given = self.protocol
        name, protocol = given if isinstance(given, tuple) else read_protocol(given)
        return name, protocol if self.only is None else protocol.only(listed(self.only))

    @property
    def ranking(self) -> str:
        return self.rank_by or self.named_protocol[1].ranking

    @property
    def ranking_threat(self) -> str:
        """The first threat stands for a mean over all."""
        threats = self.named_protocol[1].threats
        name = split_rank_by(self.ranking, threats)[0]
        return name if name in threats else next(iter(threats))

    @property
    def named_levels(self) -> list[str]:
        return [] if self.levels is None or listed(self.levels) == [AUTO] else listed(self.levels)


def listed(items: object) -> list[str]:
    """From text with commas, from a sequence, or from one number."""
    parts = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    words = (word.strip() for part in parts for word in str(part).split(","))
    return [word for word in words if word]
