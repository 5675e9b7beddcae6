"""A threat: levels, and one method or the worst case of several attacks."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from benchmark.threats.levels import Scale, level_label, level_value
from benchmark.threats.methods import MARGIN, NORMS, REVISIONS, complete_settings, find_method
from benchmark.workspace.hashing import fingerprint
from benchmark.workspace.records import Record

MAX_LEVELS = 32


class Stage(Record):
    KIND = "threat"

    method: str
    settings: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, fields: Any) -> Any:
        if isinstance(fields, Mapping) and isinstance(fields.get("method"), str):
            keys = ["method", "levels", "levels_for", "repeats", "worst_of"]
            settings = complete_settings(fields["method"], dict(fields.get("settings", {})), keys)
            return {**fields, "settings": settings}
        return fields

    @property
    def source(self) -> str | None:
        return self.settings.get("source")

    @property
    def scale(self) -> Scale:
        return find_method(self.method).scale or NORMS[self.settings["norm"]]


class Threat(Record):
    KIND = "threat"

    levels: tuple[str, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    repeats: int = Field(default=1, ge=1, le=100, strict=True)
    stages: tuple[Stage, ...] = Field(min_length=1, max_length=16)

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
            stage.scale is self.scale and find_method(stage.method).is_attack
            for stage in self.stages
        ):
            raise ValueError("worst_of takes only attacks, all under one norm")
        for level in self.levels:
            self.scale.check(level)
        return self

    @property
    def values(self) -> list[float]:
        return [level_value(level) for level in self.levels]

    @property
    def scale(self) -> Scale:
        return self.stages[0].scale

    @property
    def is_attack(self) -> bool:
        return find_method(self.stages[0].method).is_attack

    @property
    def trusts_gradients(self) -> bool:
        """Whether a model that hides its gradient would pass for robust."""
        return self.is_attack and all(find_method(s.method).needs_gradient for s in self.stages)

    @property
    def sources(self) -> list[str]:
        """The models on which examples are made for transfer."""
        return list(dict.fromkeys(stage.source for stage in self.stages if stage.source))

    @property
    def revisions(self) -> list[int]:
        return [REVISIONS[stage.method] for stage in self.stages if stage.method in REVISIONS]

    def as_margin(self) -> Threat:
        """`pgd-margin` at this attack's levels, and under its norm."""
        norm = next(name for name, scale in NORMS.items() if scale is self.scale)
        return Threat(levels=self.levels, stages=(Stage(method=MARGIN, settings={"norm": norm}),))

    @property
    def key(self) -> str:
        """What the threat means, however it was named or spelt."""
        return fingerprint(self.values, self.repeats, [stage.plain() for stage in self.stages])
