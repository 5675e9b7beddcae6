"""A protocol: named threats, and the one to rank by."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from benchmark.messages.errors import BenchError, look_up, suggestion
from benchmark.threats.methods import CALLABLE_PREFIX, is_own
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.records import Name, Record

PROTOCOLS = Path(__file__).with_name("protocols")
MEAN = "mean"  # to rank by the mean over all threats, unless one has this name
METRICS = ("rnae", "nae", "accuracy")
_LEVEL_WORDS = ("eps", "epsilon", "sigma", "amount", "level")
CUSTOM = "custom"  # what boards call a protocol that was passed as a dict


class Protocol(Record):
    KIND = "protocol"

    format: int = 1
    rank_by: str | None = None  # default: the first threat
    images: int | None = Field(default=None, ge=1, strict=True)
    threats: dict[Name, dict[str, Any]] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _valid_for_every_dataset(self) -> Self:
        for name, table in self.threats.items():
            try:
                for dataset in ["", *_levels_for(table)]:
                    _threat(name, table, dataset)
            except (BenchError, ValueError) as error:
                cause = re.sub(r"stages\.\d+(: |\.)", "", str(error).removeprefix("Bad threat: "))
                raise ValueError(f"threats.{name}: {cause}") from None
        try:
            split_rank_by(self.ranking, self.threats)
        except BenchError as error:
            raise ValueError(f"rank_by: {error}") from None
        return self

    @property
    def ranking(self) -> str:
        return self.rank_by or next(iter(self.threats))

    def only(self, names: Iterable[str]) -> Protocol:
        """If the ranking threat is left out, the first of these takes its place."""
        kept = {name: look_up("threat", name, self.threats) for name in names}
        ranked = self.ranking.partition(":")[0] in (*kept, MEAN)
        threats = {name: table for name, table in self.threats.items() if name in kept}
        rank_by = self.ranking if ranked else next(iter(kept))
        return self.model_copy(update={"threats": threats, "rank_by": rank_by})

    def for_dataset(self, dataset: str) -> dict[str, Threat]:
        return {name: _threat(name, table, dataset) for name, table in self.threats.items()}


def read_protocol(name: str | Path | Mapping[str, Any]) -> tuple[str, Protocol]:
    """The protocol and the name that boards show: a file keeps its suffix, to differ from ours."""
    if isinstance(name, Mapping):
        return CUSTOM, Protocol.checked(name)
    return Path(name).name, Protocol.built_in_or_file(name, PROTOCOLS)


def is_built_in(name: object) -> bool:
    return name in [path.stem for path in PROTOCOLS.glob("*.toml")]


@cache
def built_in_threats(dataset: str) -> set[str]:
    """The keys of the threats in our own protocols."""
    protocols = map(Protocol.read, PROTOCOLS.glob("*.toml"))
    return {threat.key for each in protocols for threat in each.for_dataset(dataset).values()}


def split_rank_by(rank_by: str, threats: Iterable[str]) -> tuple[str, str]:
    threat, _, metric = rank_by.partition(":")
    if threat not in (*threats, MEAN):
        raise BenchError(f"There is no threat '{threat}' to rank by. {suggestion(threat, threats)}")
    if metric and metric not in METRICS:
        raise BenchError(f"Unknown metric '{metric}'. Choose from: {', '.join(METRICS)}.")
    return threat, metric or "rnae"


def _levels_for(table: Mapping[str, Any]) -> Mapping[str, Any]:
    by_dataset = table.get("levels_for", {})
    if not isinstance(by_dataset, Mapping):
        raise ValueError('levels_for must be a table, as in levels_for.digits = ["8/255"]')
    return by_dataset


def _threat(name: str, table: Mapping[str, Any], dataset: str) -> Threat:
    rest = {key: value for key, value in table.items() if key != "levels_for"}
    # A user's function may well have a setting called sigma.
    free = "levels" in rest and _is_own(rest.get("method"))
    slip = next((word for word in _LEVEL_WORDS if word in rest and not free), None)
    levels = _levels_for(table).get(dataset, rest.pop("levels", None))
    fields = {"levels": rest.pop(slip) if slip else levels, "repeats": rest.pop("repeats", 1)}
    fields["target"], restarts = rest.pop("target", None), None
    if "worst_of" in rest:
        stages, restarts = rest.pop("worst_of"), rest.pop("restarts", None)
        if rest or not isinstance(stages, list):
            raise ValueError("worst_of is a list of methods, each with its own settings inside")
    else:
        stages = [{"method": name} | rest]
    fields["stages"] = [_stage(stage) for stage in stages]
    if restarts is not None:
        random = [stage for stage in fields["stages"] if Stage.checked(stage).can_restart]
        for stage in random or fields["stages"]:  # if there is none, the first says so
            stage.setdefault("restarts", restarts)
    if fields["levels"] is None:
        Stage.checked(fields["stages"][0] if stages else {})  # a misspelt key says more
        raise ValueError("levels: this key is missing; add it")
    threat = Threat.checked(fields)
    if slip:
        raise ValueError(f"'{slip}' is not a key; write levels = {list(threat.levels)}")
    return threat


def _stage(written: Any) -> dict[str, Any]:
    settings = dict(written) if isinstance(written, Mapping) else {"method": written}
    if "target" in settings:
        raise ValueError("target belongs beside worst_of, since all its attacks share it")
    fields = {key: settings.pop(key) for key in ("method", "restarts") if key in settings}
    if _is_own(method := fields.get("method")):
        fields["kind"] = settings.pop("kind", None)
    if callable(method):
        name = getattr(getattr(method, "func", method), "__name__", type(method).__name__)
        fields |= {"method": CALLABLE_PREFIX + name, "function": method}
    return {"method": None, **fields, "settings": settings}


def _is_own(method: object) -> bool:
    return callable(method) or (isinstance(method, str) and is_own(method))
