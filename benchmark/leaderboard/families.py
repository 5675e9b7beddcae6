"""Ranking architectures, not checkpoints: cards that differ only by seed form a family."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.bootstrap import Draws
from benchmark.leaderboard.ranking import Contender, places
from benchmark.leaderboard.seed_variance import family_ratio, seed_spread
from benchmark.messages.errors import BenchError
from benchmark.store.runs import Entry
from benchmark.workspace.hashing import fingerprint


class Families:
    def __init__(self, board: Board) -> None:
        self.board = board
        ranking = board.section.threats[board.ranking[0]]
        grouped: dict[str, list[Entry]] = {}
        for entry in board.section.entries:
            trained = entry.card and entry.card.origin.recipe
            if trained and not rules.is_masked(entry) and rules.is_sound(entry, ranking):
                grouped.setdefault(_family_key(entry), []).append(entry)
        self.members = {_family_name(kin): _one_per_seed(kin) for kin in grouped.values()}
        family_of = {entry.name: _family_name(kin) for kin in grouped.values() for entry in kin}
        # A guest row repeats a baseline in the group that it heads; the card's own group counts.
        heads = board.rows.sort_values("name", key=lambda name: name != board.rows["baseline"])
        head_of = dict(zip(heads["name"], heads["baseline"], strict=True))
        self.baselines = {
            name: family_of[head_of[kin[0].name]]
            for name, kin in self.members.items()
            if head_of[kin[0].name] in family_of
        }
        self.place_notes: dict[str, str] = {}  # filled in by `frame`
        self.left_out = [
            entry.name
            for entry in board.section.entries
            if family_of.get(entry.name) not in self.baselines
        ]

    def frame(self) -> pd.DataFrame:
        """One row per family, best first. A threat's columns are named like `pgd:rnae`."""
        if not self.baselines:
            raise BenchError(
                f"No {self.board.section.dataset} model of this run comes from `bench train`, "
                "so there are no families."
            )
        rows = {name: self._row(name) for name in self.baselines}
        for baseline in dict.fromkeys(self.baselines.values()):
            group = [self._contender(row) for row in rows.values() if row["baseline"] == baseline]
            for name, (rank, note) in places(group).items():
                rows[name]["rank"] = rank
                self.place_notes |= {name: note} if note else {}
        frame = pd.DataFrame(rows.values()).astype({"rank": "Int64"})
        return frame.sort_values(["baseline", "rank", "name"], ignore_index=True)

    def _contender(self, row: dict[str, Any]) -> Contender:
        name, (ranking, metric) = row["name"], self.board.ranking
        key = rules.rank_key(self._score(name, row["baseline"], ranking), metric)
        errors = [self._draws(name, ranking, part).mean(0) for part in ("clean", "threatened")]
        return Contender(name, key, np.stack(errors) if metric == "rnae" else None)

    def _row(self, name: str) -> dict[str, Any]:
        baseline, ranking = self.baselines[name], self.board.ranking[0]
        row: dict[str, Any] = {"rank": None, "name": name, "baseline": baseline}
        row["seeds"] = len(self.members[name])
        row["clean"] = 1 - self._draws(name, ranking, "clean")[:, 0].mean()
        for threat in self.board.section.threats:
            score = self._score(name, baseline, threat)
            row |= {f"{threat}:{key}": value for key, value in score.items()}
            row[f"{threat}:verdict"] = rules.verdict(score)
        return row

    def _score(self, name: str, baseline: str, threat: str) -> Mapping[str, float]:
        score = {"accuracy": float(1 - self._draws(name, threat, "threatened")[:, 0].mean())}
        for measure, part in (("rnae", "added"), ("nae", "threatened")):
            pairs = {
                family: (self._draws(family, threat, part), self._draws(head, threat, part))
                for family, head in self.baselines.items()
                if family == name or self._recipe(family) == self._recipe(name)
            }
            mine, theirs = (self._draws(of, threat, part) for of in (name, baseline))
            estimate = family_ratio(mine, theirs, seed_spread(list(pairs.values())))
            value = estimate.value
            low, high = (value, value) if name == baseline else estimate.interval()
            score |= {measure: value, f"{measure}_low": low, f"{measure}_high": high}
        return score

    def _draws(self, family: str, threat: str, part: str) -> Draws:
        errors = (self.board.errors[entry.name, threat] for entry in self.members[family])
        return np.array([getattr(each, part) for each in errors])

    def _recipe(self, family: str) -> object:
        card = self.members[family][0].card
        return card and card.origin.recipe


def _family_key(entry: Entry) -> str:
    assert entry.card
    parts = {"dataset", "architecture", "arguments", "normalization", "code"}
    return fingerprint(entry.card.model_dump(include=parts), entry.card.origin.recipe)


def _one_per_seed(kin: list[Entry]) -> list[Entry]:
    """A seed trained twice is one sample; counted as two it would shrink the variance."""
    return list({entry.card.origin.seed: entry for entry in kin if entry.card}.values())


def _family_name(kin: list[Entry]) -> str:
    """A lone model keeps its name. A family takes its shortest, with the seed as a star."""
    names = [entry.name for entry in kin]
    return names[0] if len(kin) == 1 else re.sub(r"-s\d+$", "-s*", min(names, key=len))
