"""What a board ranks: single models, or families of models that differ only by seed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from benchmark.leaderboard import rules
from benchmark.store.runs import Entry
from benchmark.threats.threat import Threat
from benchmark.workspace.hashing import fingerprint

_MAKE = {"dataset", "family", "architecture", "arguments", "literals", "normalization", "code"}


@dataclass(frozen=True)
class Competitor:
    name: str
    members: tuple[Entry, ...]  # one for each seed, lowest first

    @classmethod
    def alone(cls, entry: Entry) -> Competitor:
        return cls(entry.name, (entry,))

    @property
    def first(self) -> Entry:
        return self.members[0]

    @property
    def recipe(self) -> dict[str, Any] | None:
        return self.first.card.origin.recipe if self.first.card else None


class Families:
    """A model with no family, or one that fails a check, stands alone under its own name."""

    def __init__(self, entries: Sequence[Entry], ranked: Sequence[Threat]) -> None:
        self.by_name: dict[str, Competitor] = {}
        self.checkpoints: dict[str, list[Entry]] = {}  # by family, with those of earlier epochs
        self.notes: list[str] = []
        self._of_model: dict[str, str] = {}
        grouped: dict[str, list[Entry]] = {}
        for entry in sorted(entries, key=_seed_and_epoch):
            grouped.setdefault(_family_key(entry) or f"alone {entry.name}", []).append(entry)
        self.exist = any(map(_family_key, entries))
        # A family that the user named has the first claim to that name.
        for kin in sorted(grouped.values(), key=lambda kin: not _given_name(kin[0])):
            self._add(kin, ranked)

    @property
    def have_seeds(self) -> bool:
        return any(family.members[1:] for family in self.by_name.values())

    def find(self, name: str) -> Competitor | None:
        """The family of this name, or else that of this model."""
        return self.by_name.get(name) or self.of_model(name)

    def of_model(self, name: str) -> Competitor | None:
        return self.by_name.get(self._of_model.get(name, ""))

    def _add(self, kin: list[Entry], ranked: Sequence[Threat]) -> None:
        last = _one_per_seed(kin)
        sound = [
            entry
            for entry in last
            if not rules.is_masked(entry) and all(rules.is_sound(entry, t) for t in ranked)
        ]
        failed = [entry for entry in last if all(entry is not other for other in sound)]
        names = [self._enter(_family_name(sound), sound)] if sound else []
        names += [self._enter(entry.name, [entry]) for entry in failed]
        self._of_model |= {entry.name: names[0] for entry in kin}
        self.checkpoints[names[0]] = kin
        if sound and failed:
            self.notes.append(
                f"{names[0]} leaves out {', '.join(entry.name for entry in failed)}, which failed "
                "a check or could not be measured."
            )
        if len(last) < len(kin):
            by_epoch = any(entry.card and entry.card.origin.epoch is not None for entry in kin)
            self.notes.append(
                "Each seed counts once, at its last epoch."
                if by_epoch
                else f"{names[0]} holds the same seed or weights twice; they count once."
            )

    def _enter(self, wanted: str, members: list[Entry]) -> str:
        names = (wanted if number == 1 else f"{wanted}.{number}" for number in count(1))
        name = next(name for name in names if name not in self.by_name)
        if name != wanted:
            self.notes.append(
                f"{name} ({', '.join(entry.name for entry in members)}) is apart from {wanted}, "
                "since their code, arguments, normalisation or recipe differ."
            )
        self.by_name[name] = Competitor(name, tuple(members))
        return name


def _given_name(entry: Entry) -> str | None:
    return entry.card.family if entry.card else None


def _seed_and_epoch(entry: Entry) -> tuple[int, int]:
    origin = entry.card and entry.card.origin
    return (origin.seed or 0, origin.epoch or 0) if origin else (0, 0)


def _family_key(entry: Entry) -> str | None:
    if not (card := entry.card):
        return None
    numbered = card.origin.seed is not None or card.origin.epoch is not None
    if not (card.origin.recipe or (card.family and numbered)):
        return None
    make: Mapping[str, Any] = card.model_dump(include=_MAKE)
    return fingerprint(make, card.origin.recipe, entry.code)


def _one_per_seed(kin: list[Entry]) -> list[Entry]:
    """A seed trained twice is one sample; counted as two it would shrink the variance."""
    best_last = sorted(kin, key=lambda entry: (*_seed_and_epoch(entry), -len(entry.name)))
    last = {_seed_and_epoch(entry)[0]: entry for entry in best_last}
    distinct: dict[str, Entry] = {}
    for entry in last.values():
        distinct.setdefault((entry.card and entry.card.sha256) or entry.name, entry)
    return list(distinct.values())


def _family_name(kin: list[Entry]) -> str:
    """A trained family takes its shortest model's name, with the seed as a star."""
    names = [entry.name for entry in kin]
    trained = names[0] if len(kin) == 1 else re.sub(r"-s\d+$", "-s*", min(names, key=len))
    return _given_name(kin[0]) or trained
