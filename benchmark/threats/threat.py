"""A threat: levels, and one method or the worst case of several attacks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from benchmark.threats.levels import Scale, level_label, level_value
from benchmark.threats.methods import (
    COMMON_CORRUPTIONS,
    CURVE,
    MARGIN,
    METHODS,
    NORMS,
    REVISIONS,
    Method,
    complete_settings,
    find_method,
    is_own,
)
from benchmark.workspace.hashing import fingerprint
from benchmark.workspace.records import Record

MAX_LEVELS = 32
RANDOM_TARGET = "random"


class Stage(Record):
    KIND = "threat"

    method: str
    settings: dict[str, Any] = {}
    restarts: int | None = Field(default=None, ge=1, le=1000, strict=True)  # runs in all
    # Of a user's function: "corruption" if it is no attack, the hash of its code, and the code,
    # which goes wherever the threat does but is never stored.
    kind: str | None = None
    code: str | None = None
    function: Any = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, fields: Any) -> Any:
        if isinstance(fields, Mapping) and isinstance(fields.get("method"), str):
            keys = ["method", "levels", "levels_for", "repeats", "restarts", "target", "worst_of"]
            given, kind = dict(fields.get("settings", {})), fields.get("kind")
            settings = complete_settings(fields["method"], given, keys, kind)
            return {**fields, "settings": settings, "kind": None if kind == "attack" else kind}
        return fields

    @field_validator("restarts")
    @classmethod
    def _one_run_is_the_default(cls, restarts: int | None) -> int | None:
        return None if restarts == 1 else restarts

    @model_validator(mode="after")
    def _restarts_can_differ(self) -> Self:
        if self.restarts and not self.traits.is_attack:
            raise ValueError("restarts are for attacks. For the mean of more draws, write repeats")
        if self.restarts and not self.can_restart:
            raise ValueError(
                f"{self.method} has no random start here, so every restart would be the same"
            )
        return self

    @property
    def traits(self) -> Method:
        return find_method(self.method, self.kind)

    @property
    def is_own(self) -> bool:
        return is_own(self.method)

    @property
    def can_restart(self) -> bool:
        return self.traits.is_random and self.settings.get("random_start", True)

    @property
    def is_read_from_files(self) -> bool:
        return self.method in COMMON_CORRUPTIONS

    @property
    def is_self_contained(self) -> bool:
        """Whether a run's manifest holds all that it takes to run this again."""
        return not self.is_read_from_files and not self.is_own

    @property
    def source(self) -> str | None:
        return None if self.is_own else self.settings.get("source")

    @property
    def scale(self) -> Scale:
        return self.traits.scale or NORMS[self.settings["norm"]]


class Threat(Record):
    KIND = "threat"

    levels: tuple[str, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    repeats: int = Field(default=1, ge=1, le=100, strict=True)
    stages: tuple[Stage, ...] = Field(min_length=1, max_length=16)
    target: int | str | None = None  # a class, or "random"

    @field_validator("target", mode="before")
    @classmethod
    def _names_a_class(cls, target: Any) -> Any:
        if target is None or isinstance(target, str) or (type(target) is int and target >= 0):
            return target
        raise ValueError(f'write a class\'s number or name, or "{RANDOM_TARGET}", not {target!r}')

    @field_validator("levels", mode="before")
    @classmethod
    def _rising_labels(cls, levels: Any) -> Any:
        levels = levels if isinstance(levels, list | tuple) else [levels]
        if len(levels) > MAX_LEVELS:
            raise ValueError(f"{len(levels)} levels are over the limit of {MAX_LEVELS}")
        if len({level_value(level) for level in levels}) < len(levels):
            raise ValueError("a level is listed twice")
        return [level_label(level) for level in sorted(levels, key=level_value)]

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if len(self.stages) > 1 and not all(
            stage.scale is self.scale and stage.traits.is_attack for stage in self.stages
        ):
            raise ValueError("worst_of takes only attacks, all under one norm")
        for level in self.levels:
            self.scale.check(level)
        return self

    @model_validator(mode="after")
    def _suits_its_methods(self) -> Self:
        for stage in self.stages:
            if stage.method == CURVE and (len(self.stages) > 1 or stage.restarts):
                raise ValueError(f"{CURVE} runs alone and once. Use {MARGIN}")
            if self.target is not None and not stage.traits.takes_target:
                able = ", ".join(name for name, method in METHODS.items() if method.takes_target)
                raise ValueError(f"{stage.method} takes no target. These do: {able}")
        return self

    @property
    def values(self) -> list[float]:
        return [level_value(level) for level in self.levels]

    @property
    def scale(self) -> Scale:
        return self.stages[0].scale

    @property
    def is_attack(self) -> bool:
        return self.stages[0].traits.is_attack

    @property
    def trusts_gradients(self) -> bool:
        """Whether a model that hides its gradient would pass for robust."""
        return self.is_attack and all(s.traits.needs_gradient for s in self.stages)

    @property
    def sources(self) -> list[str]:
        """The models on which examples are made for transfer."""
        return list(dict.fromkeys(stage.source for stage in self.stages if stage.source))

    @property
    def revisions(self) -> list[int]:
        return [REVISIONS[stage.method] for stage in self.stages if stage.method in REVISIONS]

    def as_margin(self, method: str = MARGIN) -> Threat:
        """`pgd-margin` or its curve, at this attack's levels and under its norm."""
        norm = next(name for name, scale in NORMS.items() if scale is self.scale)
        return Threat(levels=self.levels, stages=(Stage(method=method, settings={"norm": norm}),))

    def at(self, levels: Sequence[object]) -> Threat:
        return Threat.checked({**dict(self), "levels": list(levels)})

    @property
    def key(self) -> str:
        """What the threat means, however it was named or spelt."""
        return self._fingerprint(set())

    @property
    def seed_key(self) -> str:
        """The same for any number of restarts, so that more of them only add to the first."""
        return self._fingerprint({"restarts"})

    def _fingerprint(self, without: set[str]) -> str:
        stages = [
            s.model_dump(mode="json", exclude_none=True, exclude=without) for s in self.stages
        ]
        target = [] if self.target is None else [self.target]
        return fingerprint(self.values, self.repeats, stages, *target)
