"""What changed between two runs, and which of the changes are more than chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board, make_board
from benchmark.leaderboard.bootstrap import Draws, estimate
from benchmark.store.runs import Entry, Run, Section
from benchmark.workspace import Workspace

NOT_COMPARABLE = "not comparable"
_MEASURE = ("a", "b", "change", "low", "high", "verdict")
COLUMNS = [
    *("dataset", "name", "threat", "rank_a", "rank_b"),
    *(f"{measure}_{part}" for measure in ("accuracy", "rnae") for part in _MEASURE),
    "regression",
]


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    differences: list[str]
    added: list[str]
    removed: list[str]
    agreement: list[dict[str, Any]]  # dataset, baseline, models, kendall_tau
    changes: pd.DataFrame  # one row per model and threat; `clean` is listed as a threat

    @property
    def regressions(self) -> list[str]:
        rows = self.changes[self.changes["regression"].astype(bool)]
        return [
            f"{name} ({threat})" for name, threat in zip(rows["name"], rows["threat"], strict=True)
        ]

    @property
    def can_show_regression(self) -> bool:
        threats = self.changes[self.changes["threat"] != "clean"]
        return bool(threats["accuracy_low"].notna().any())


def compare_runs(workspace: Workspace, a: Run, b: Run) -> Comparison:
    differences = [
        f"{what}: {x} against {y}."
        for what, x, y in (
            ("Protocol", a.protocol, b.protocol),
            ("Ranked by", a.rank_by, b.rank_by),
            ("Seed", a.seed, b.seed),
        )
        if x != y
    ]
    first, second = ({section.dataset: section for section in run.sections} for run in (a, b))
    rows: list[dict[str, Any]] = []
    agreement: list[dict[str, Any]] = []
    for dataset in sorted(first.keys() | second.keys()):
        if dataset not in first or dataset not in second:
            differences.append(f"Only {a.name if dataset in first else b.name} has {dataset}.")
            continue
        old, new = first[dataset], second[dataset]
        paired = old.data == new.data and not any(e.printed for e in old.entries + new.entries)
        shared = min(old.images, new.images) if paired else None
        pair = _Pair(
            make_board(workspace, a, old, images=shared),
            make_board(workspace, b, new, images=shared),
            paired,
        )
        differences += [f"{dataset}: {line}" for line in pair.differences()]
        rows += pair.changes()
        agreement += pair.agreement()
    names_a, names_b = ({e.name for s in run.sections for e in s.entries} for run in (a, b))
    changes = pd.DataFrame(rows, columns=COLUMNS).astype({"rank_a": "Int64", "rank_b": "Int64"})
    added, removed = sorted(names_b - names_a), sorted(names_a - names_b)
    return Comparison(a.name, b.name, differences, added, removed, agreement, changes)


class _Pair:
    """One dataset's boards from both runs."""

    def __init__(self, old: Board, new: Board, paired: bool) -> None:
        self.old, self.new, self.paired = old, new, paired
        self.same_data = old.section.data == new.section.data
        self.was, self.now = ({e.name: e for e in board.section.entries} for board in (old, new))
        self.names = [name for name in self.now if name in self.was]
        self.ranks = [_own_ranks(board) for board in (old, new)]
        self.threats = _matching_threats(old.section, new.section)

    def differences(self) -> Iterator[str]:
        old, new = self.old.section, self.new.section
        if not self.same_data:
            yield "the images or labels differ, so nothing is comparable."
        elif not self.paired:
            yield "a printed table has no per-image data, so changes have no intervals."
        if old.images != new.images:
            shared = f"; both are cut to the first {self.new.images:,}" if self.paired else ""
            yield f"{old.images:,} images against {new.images:,}{shared}."
        for name, earlier in self.threats.items():
            if old.threats[earlier].key != new.threats[name].key:
                yield f"the levels or settings of {name} differ, so it is not comparable."
            elif earlier != name:
                yield f"{name} was called {earlier}."
        for run, only in (
            (self.old.run, old.threats.keys() - self.threats.values()),
            (self.new.run, new.threats.keys() - self.threats.keys()),
        ):
            if only:
                yield f"only {run.name} has {', '.join(sorted(only))}; not comparable."
        causes: dict[str, list[str]] = {}
        for name in self.names:
            for cause in _model_differences(self.was[name], self.now[name]):
                causes.setdefault(cause, []).append(name)
        for cause, names in causes.items():
            yield f"{cause}: {', '.join(names)}."

    def changes(self) -> Iterator[dict[str, Any]]:
        for name in self.names:
            ranks = {"rank_a": self.ranks[0][name], "rank_b": self.ranks[1][name]}
            about = {"dataset": self.new.section.dataset, "name": name, **ranks}
            yield about | self._clean(name)
            for threat, earlier in self.threats.items():
                yield about | self._under(name, earlier, threat)

    def _clean(self, name: str) -> dict[str, Any]:
        old, new = (board.errors.get((name, board.ranking[0])) for board in (self.old, self.new))
        draws = [1 - errors.clean if errors else None for errors in (old, new)]
        accuracy = self._change("accuracy", draws[0], draws[1], self.same_data)
        broke = bool(old and not new)
        row = {"threat": "clean", "regression": broke or accuracy["accuracy_verdict"] == "worse"}
        return row | accuracy | self._change("rnae", None, None, False)

    def _under(self, name: str, earlier: str, threat: str) -> dict[str, Any]:
        was, now = self.was[name], self.now[name]
        before, after = self.old.section.threats[earlier], self.new.section.threats[threat]
        alike = self.same_data and before.key == after.key
        sound = rules.is_sound(was, before), rules.is_sound(now, after)
        sides = ((self.old, was, earlier), (self.new, now, threat))
        accuracy, rnae, baselines_sound = [], [], True
        for board, entry, column in sides:
            mine, theirs = (board.errors.get((of, column)) for of in (name, entry.baseline))
            accuracy.append(1 - mine.threatened if mine else None)
            rnae.append(mine.rnae(theirs) if mine and theirs else None)
            head = (self.was if board is self.old else self.now).get(entry.baseline)
            baselines_sound &= head is not None and rules.is_sound(head, after)
        comparable = alike and all(sound)
        same_baseline = baselines_sound and was.baseline == now.baseline
        row = self._change("accuracy", accuracy[0], accuracy[1], comparable)
        row |= self._change("rnae", rnae[0], rnae[1], comparable and same_baseline)
        # An unchanged model has not regressed just because its baseline improved.
        worse_rnae = row["rnae_verdict"] == "worse" and was.identity != now.identity
        regression = row["accuracy_verdict"] == "worse" or worse_rnae or sound == (True, False)
        return row | {"threat": threat, "regression": regression}

    def _change(
        self, measure: str, old: Draws | None, new: Draws | None, comparable: bool
    ) -> dict[str, Any]:
        a, b = (math.nan if draws is None else float(draws[0]) for draws in (old, new))
        change, low, high, verdict = math.nan, math.nan, math.nan, NOT_COMPARABLE
        if comparable and old is not None and new is not None and not math.isnan(a + b):
            change, low, high = estimate(new - old if self.paired else new[:1] - old[:1])
            verdict = (
                rules.side(-high, -low, 0) if measure == "accuracy" else rules.side(low, high, 0)
            )
        values = (a, b, change, low, high, verdict)
        return {f"{measure}_{part}": value for part, value in zip(_MEASURE, values, strict=True)}

    def agreement(self) -> Iterator[dict[str, Any]]:
        from scipy.stats import kendalltau

        groups: dict[str, list[tuple[int, int]]] = {}
        for name in self.names:
            old, new = (ranks[name] for ranks in self.ranks)
            if self.was[name].baseline == self.now[name].baseline and old and new:
                groups.setdefault(self.now[name].baseline, []).append((old, new))
        for baseline, ranks in groups.items():
            if len(ranks) > 1:
                yield {
                    "dataset": self.new.section.dataset,
                    "baseline": baseline,
                    "models": len(ranks),
                    "kendall_tau": float(kendalltau(*zip(*ranks, strict=True)).statistic),
                }


def _own_ranks(board: Board) -> dict[str, int | None]:
    rows = board.rows.to_dict("records")
    rank = {(row["name"], row["baseline"]): row["rank"] for row in rows}
    return {entry.name: rank[entry.name, entry.baseline] for entry in board.section.entries}


def _matching_threats(old: Section, new: Section) -> dict[str, str]:
    """For each new threat, the old one with the same meaning, else the one with the same name."""
    matches = {}
    for name, threat in new.threats.items():
        alike = [earlier for earlier, other in old.threats.items() if other.key == threat.key]
        if alike or name in old.threats:
            matches[name] = alike[0] if alike and name not in alike else name
    return matches


def _model_differences(was: Entry, now: Entry) -> Iterator[str]:
    if was.baseline != now.baseline:
        yield "another baseline, so RNAE is not comparable"
    if not (was.card and now.card):
        if was.card or now.card:
            yield "other weights (the study's own)"
    elif was.error or now.error:
        yield "not measured in one of the runs"
    elif was.card.sha256 != now.card.sha256:
        yield "other weights"
    elif was.card.normalization != now.card.normalization:
        yield "other normalisation"
    elif was.identity != now.identity:
        yield (
            "other code or arguments" if now.card.sha256 else "a module in memory, which may differ"
        )
