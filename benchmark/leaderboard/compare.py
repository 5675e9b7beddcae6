"""Two runs side by side, and whether the later one passes as no regression."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmark.leaderboard.board import make_board
from benchmark.leaderboard.board_pair import BoardPair
from benchmark.leaderboard.changes import COLUMNS, model_changes, rank_agreement
from benchmark.leaderboard.differences import board_differences, run_differences
from benchmark.store.runs import Run
from benchmark.workspace.layers import Workspace


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    differences: list[str]
    added: list[str]
    removed: list[str]
    agreement: list[dict[str, Any]]  # dataset, baseline, models, kendall_tau
    changes: pd.DataFrame  # one row per model and threat; `clean` is listed as a threat
    bystanders: set[str]  # unchanged, and in the runs only as baselines or as shipped models

    @property
    def regressions(self) -> list[str]:
        rows = self.changes[self.changes["regression"].astype(bool)]
        return [
            f"{name} ({threat})" for name, threat in zip(rows["name"], rows["threat"], strict=True)
        ]

    @property
    def gate_failures(self) -> list[str]:
        if self.regressions:
            return [f"Regression in {', '.join(self.regressions)}."]
        threats = self.changes[self.changes["threat"] != "clean"]
        compared = set(threats["name"][threats["accuracy_low"].notna()])
        if not compared:
            return ["A regression cannot be ruled out: the runs share no model, threat and images."]
        if compared <= self.bystanders and (alone := self.removed + self.added):
            return [
                "A regression cannot be ruled out: only unchanged baselines and shipped models "
                f"were compared, and not {', '.join(alone)}. Keep a model's name across versions."
            ]
        return []


def compare_runs(workspace: Workspace, a: Run, b: Run) -> Comparison:
    differences = run_differences(a, b)
    first, second = ({section.dataset: section for section in run.sections} for run in (a, b))
    rows: list[dict[str, Any]] = []
    agreement: list[dict[str, Any]] = []
    bystanders: set[str] = set()
    for dataset in sorted(first.keys() | second.keys()):
        if dataset not in first or dataset not in second:
            differences.append(f"Only {a.name if dataset in first else b.name} has {dataset}.")
            continue
        old, new = first[dataset], second[dataset]
        paired = old.data == new.data and not any(e.printed for e in old.entries + new.entries)
        shared = min(old.images, new.images) if paired else None
        pair = BoardPair(
            make_board(workspace, a, old, images=shared),
            make_board(workspace, b, new, images=shared),
            paired,
        )
        differences += [f"{dataset}: {line}" for line in board_differences(pair)]
        rows += model_changes(pair)
        agreement += rank_agreement(pair)
        baselines = {e.baseline for e in old.entries + new.entries if e.baseline != e.name}
        bystanders |= {
            name
            for name in pair.names
            if pair.was[name].identity == pair.now[name].identity
            and (name in baselines or workspace.ships("models", f"{name}.toml"))
        }
    names_a, names_b = ({e.name for s in run.sections for e in s.entries} for run in (a, b))
    changes = pd.DataFrame(rows, columns=COLUMNS).astype({"rank_a": "Int64", "rank_b": "Int64"})
    added, removed = sorted(names_b - names_a), sorted(names_a - names_b)
    return Comparison(a.name, b.name, differences, added, removed, agreement, changes, bystanders)
