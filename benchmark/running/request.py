"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmark.messages.errors import BenchError
from benchmark.threats.protocol import Protocol, read_protocol
from benchmark.workspace.layers import Workspace
from benchmark.zoo.models import Model


@dataclass(frozen=True, kw_only=True)
class Request:
    workspace: Workspace
    models: str | Sequence[str]
    protocol: str | Path | tuple[str, Protocol] = "standard"
    in_memory: Sequence[Model] = ()
    dataset: str | Path | None = None
    images: int | None = None
    data: str | Path | None = None
    seed: int = 0
    baseline: str | None = None
    rank_by: str | None = None
    fresh: bool = False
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

    @cached_property
    def named_protocol(self) -> tuple[str, Protocol]:
        return self.protocol if isinstance(self.protocol, tuple) else read_protocol(self.protocol)
