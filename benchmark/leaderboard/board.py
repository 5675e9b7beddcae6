"""A run's section as a ranked board."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmark.leaderboard import rules
from benchmark.leaderboard.bootstrap import FEWEST_IMAGES, estimate
from benchmark.leaderboard.ranking import Contender, places
from benchmark.leaderboard.rates import Errors, Key, section_errors
from benchmark.leaderboard.saturation import saturation_note
from benchmark.messages.errors import look_up
from benchmark.store.runs import Entry, Run, Section
from benchmark.threats.protocol import split_rank_by
from benchmark.workspace.layers import Workspace

RATIOS = ("rnae", "rnae_low", "rnae_high", "nae", "nae_low", "nae_high")


@dataclass(frozen=True)
class Board:
    run: Run
    section: Section
    images: int
    rank_by: str
    # One row per model and group, best first. A threat's columns are named like `pgd:rnae`.
    rows: pd.DataFrame
    errors: dict[Key, Errors]
    notes: list[str]

    @property
    def ranking(self) -> tuple[str, str]:
        return split_rank_by(self.rank_by, self.section.threats)

    def groups(self) -> list[tuple[str, list[dict[Any, Any]]]]:
        grouped = self.rows.groupby("baseline", sort=False)
        return [(str(baseline), rows.to_dict("records")) for baseline, rows in grouped]


def make_boards(
    workspace: Workspace, run: Run, *, rank_by: str | None = None, baseline: str | None = None
) -> list[Board]:
    """`baseline` re-ranks the boards that hold it, and leaves the others as they are."""
    if baseline:
        look_up("baseline", baseline, {e.name: e for s in run.sections for e in s.entries})
    return [
        make_board(workspace, run, section, rank_by=rank_by, baseline=baseline)
        for section in run.sections
    ]


def make_board(
    workspace: Workspace,
    run: Run,
    section: Section,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    images: int | None = None,
) -> Board:
    rank_by, images = rank_by or run.rank_by, images or section.images
    split_rank_by(rank_by, section.threats)
    errors = section_errors(workspace, section, images)
    return rank_section(run, section, errors, images, rank_by, baseline)


def rank_section(
    run: Run,
    section: Section,
    errors: dict[Key, Errors],
    images: int,
    rank_by: str,
    baseline: str | None = None,
) -> Board:
    threat, metric = split_rank_by(rank_by, section.threats)
    entries = {entry.name: entry for entry in section.entries}
    groups: dict[str, list[Entry]] = {}
    for entry in section.entries:
        groups.setdefault(baseline if baseline in entries else entry.baseline, []).append(entry)
    rows = []
    for name, members in sorted(groups.items()):
        head = entries.get(name) or Entry(name=name, baseline=name, error="missing")
        # A baseline that has a baseline of its own stands in both groups.
        guest = [head] if name in entries and all(m is not head for m in members) else []
        group = [_row(section, errors, entry, head, threat, metric) for entry in guest + members]
        placed = places([contender for _, contender in group])
        for row, _ in group:
            row["rank"], note = placed[row["name"]]
            rows.append(row | {"notes": row["notes"] + ([note] if note else [])})
    frame = pd.DataFrame(rows).astype({"rank": "Int64"})
    frame["key"] = -frame.groupby("baseline")["name"].transform("size")  # large groups first
    frame = frame.sort_values(["key", "baseline", "rank", "name"]).drop(columns="key")
    notes = _board_notes(section, groups, errors, images, threat, metric)
    return Board(run, section, images, rank_by, frame.reset_index(drop=True), errors, notes)


def _score(errors: dict[Key, Errors], model: str, baseline: str, threat: str) -> dict[str, Any]:
    mine, theirs = errors.get((model, threat)), errors.get((baseline, threat))
    ratios = [math.nan] * len(RATIOS)
    if mine and theirs:
        ratios = [*estimate(mine.rnae(theirs)), *estimate(mine.nae(theirs))]
    accuracy = float(np.mean(mine.accuracy)) if mine else math.nan
    return {"accuracy": accuracy, **dict(zip(RATIOS, ratios, strict=True))}


def _row(
    section: Section,
    errors: dict[Key, Errors],
    entry: Entry,
    head: Entry,
    ranking: str,
    metric: str,
) -> tuple[dict[str, Any], Contender]:
    ranked = section.threats[ranking]
    notes = rules.check_notes(entry, ranked, section.dataset) + rules.weak_attack_notes(entry)
    measured = errors.get((entry.name, ranking))
    matched = entry is head or not (entry.card and head.card) or entry.card.matches(head.card)
    row: dict[str, Any] = {
        "rank": None,
        "name": entry.name,
        "baseline": head.name,
        "baseline_kind": "matched" if matched else "reference",
        "clean": measured.clean_accuracy if measured else math.nan,
    }
    for name, threat in section.threats.items():
        score = _score(errors, entry.name, head.name, name)
        verdict = rules.verdict(score)
        inflated = {"better": entry, "worse": head}.get(verdict)  # whose lead masking could explain
        if not (rules.is_sound(entry, threat) and rules.is_sound(head, threat)) or (
            threat.is_attack and inflated and rules.is_masked(inflated)
        ):
            verdict = "unsure"
        if verdict == "mixed":
            notes.append(rules.why_mixed(name, score))
        levels = errors[entry.name, name].accuracy if measured else [math.nan] * len(threat.levels)
        cells = {**dict(zip(threat.levels, levels, strict=True)), **score, "verdict": verdict}
        row |= {f"{name}:{column}": value for column, value in cells.items()}

    score = _score(errors, entry.name, head.name, ranking)
    key = rules.rank_key(score, metric)
    if not rules.is_sound(entry, ranked):
        key = math.nan
    elif metric != "accuracy" and not rules.is_sound(head, ranked):
        key = math.nan
        notes.append("Unranked, because the baseline has no rank. Choose another with --baseline.")
    elif math.isnan(key) and entry is head:
        notes.append(
            f"The baseline has no accuracy drop under {ranking}, so RNAE is undefined. "
            f"Use --rank-by {ranking}:accuracy, or higher levels."
        )
    elif metric == "rnae" and key == score["nae"] != score["rnae"]:
        notes.append("Placed by NAE, because the model makes more errors than its baseline.")
    draws = (
        np.stack([measured.clean, measured.threatened]) if measured and metric == "rnae" else None
    )
    masked = ranked.is_attack and rules.is_masked(entry)
    return row | {"notes": notes}, Contender(entry.name, key, draws, masked)


def _board_notes(
    section: Section,
    groups: dict[str, list[Entry]],
    errors: dict[Key, Errors],
    images: int,
    ranking: str,
    metric: str,
) -> list[str]:
    notes = []
    for (baseline, members), (name, threat) in product(groups.items(), section.threats.items()):
        names = {baseline, *(member.name for member in members)}
        sound = [e.name for e in section.entries if e.name in names and rules.is_sound(e, threat)]
        note = saturation_note(
            name,
            threat,
            [errors[model, name] for model in sound],
            section.classes,
            ranks_by_ratio=name == ranking and metric == "rnae",
        )
        if note:
            notes.append(note if len(groups) == 1 else f"Against {baseline}: {note}")
    if any(entry.printed for entry in section.entries):
        notes.append("The study's printed accuracies: no per-image data, so no intervals.")
    elif images < FEWEST_IMAGES:
        notes.append(f"Fewer than {FEWEST_IMAGES} images, so no intervals.")
    else:
        notes.append(
            "Verdicts are about these checkpoints, not their architectures: "
            "another training seed moves RNAE too."
        )
    return notes


def boards_frame(boards: list[Board]) -> pd.DataFrame:
    frames = []
    for board in boards:
        about = {"dataset": board.section.dataset, "protocol": board.run.protocol}
        about_rows = pd.DataFrame(about | {"images": board.images}, index=board.rows.index)
        frames.append(pd.concat([about_rows, board.rows], axis=1))
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(notes=frame.pop("notes").map(" ".join))
