"""Boards as a result: tables for people, and a frame and a JSON document for programs."""

from typing import Any

import pandas as pd

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.rows import Row
from benchmark.messages.errors import BenchError, look_up
from benchmark.report.board_tables import board_tables
from benchmark.report.findings import finding
from benchmark.report.latex import to_latex
from benchmark.report.output import Output
from benchmark.report.paper import paper_tables
from benchmark.report.provenance import repeat_command
from benchmark.report.standings import standing_documents
from benchmark.store.runs import Entry
from benchmark.threats.protocol import MEAN

_STORED_ONLY = {"format", "provenance", "baselines"}
_BOUNDS = ("", "_low", "_high")
_SCORES = [f"{measure}{bound}" for measure in ("rnae", "nae", "gap") for bound in _BOUNDS]
_SCORES += ["verdict", "detectable", "detectable_gap"]
_MCE = {
    f"{name}{bound}": f"{MEAN}:{measure}{bound}"
    for name, measure in (("mce", "nae"), ("relative_mce", "rnae"))
    for bound in _BOUNDS
}


def grouped(boards: list[Board], by: str | None) -> list[Board]:
    """As people are shown them. By default, families wherever one has several seeds."""
    if by is None:
        return [board.headline for board in boards]
    if not look_up("grouping", by, {"model": False, "family": True}):
        return boards
    if not any(board.families.exist for board in boards):
        raise BenchError(
            "No model of this run comes from `bench train`, or was registered with --family and "
            "--seed, so there are no families."
        )
    return [board.family_board for board in boards]


def boards_output(boards: list[Board], *, details: bool = False, by: str | None = None) -> Output:
    """Programs get single models unless they ask, so that no key depends on what a run holds."""
    for_programs = grouped(boards, by or "model")
    shown = for_programs if details else grouped(boards, by)

    def paper() -> str:
        return "\n".join(to_latex(table) for board in shown for table in paper_tables(board))

    return Output(
        tables=lambda: [table for board in shown for table in board_tables(board, details=details)],
        frame=lambda: boards_frame(for_programs),
        document=lambda: {"boards": [_document(board) for board in for_programs]},
        latex=None if details else paper,
    )


def boards_frame(boards: list[Board]) -> pd.DataFrame:
    frames = []
    for board in boards:
        about = {"dataset": board.section.dataset, "protocol": board.run.protocol}
        about_rows = pd.DataFrame(about | {"images": board.images}, index=board.rows.index)
        named = {name: board.rows[key] for name, key in _MCE.items() if board.has_mce}
        correction = pd.DataFrame(named | _correction(board), board.rows.index)
        frames.append(pd.concat([about_rows, board.rows, correction], axis=1))
    frame = pd.concat(frames, ignore_index=True).copy()
    return frame.assign(notes=frame.pop("notes").map(" ".join))


def _correction(board: Board) -> dict[str, Any]:
    return {"comparisons": board.comparisons, "corrected": board.corrected}


def score_document(board: Board, row: Row, column: str) -> dict[str, Any]:
    needed = row[f"{column}:{board.scorer.needed}"]
    score = {"mean_accuracy": row[f"{column}:accuracy"]}
    score |= {key: row[f"{column}:{key}"] for key in _SCORES + ["accuracy_sd"] * board.by_family}
    score |= {board.scorer.needed: int(needed) if needed > 0 else None}
    if threat := board.section.threats.get(column):
        for key, prefix in (("accuracy", column), ("success", f"{column}:success")):
            if f"{prefix}:{threat.levels[0]}" in row:
                score[key] = {level: row[f"{prefix}:{level}"] for level in threat.levels}
    return score


def _row_document(board: Board, row: Row) -> dict[str, Any]:
    keys = ("name", "baseline", "baseline_kind", "rank", "clean", "notes")
    scores = {column: score_document(board, row, column) for column in board.columns}
    document = {key: row[key] for key in keys}
    document["threats"] = {name: scores.pop(name) for name in board.section.threats}
    document |= scores | {name: row[key] for name, key in _MCE.items() if board.has_mce}
    members = board.competitors[row["name"]].members
    if not board.by_family:
        return document | _checks(members[0])
    names = [entry.name for entry in members]
    return document | {"seeds": row["seeds"], "clean_sd": row["clean_sd"], "members": names}


def _checks(entry: Entry) -> dict[str, Any]:
    return {
        "checks": entry.checks and entry.checks.model_dump(exclude=_STORED_ONLY),
        "weak_attacks": {name: each.plain() for name, each in entry.weak_attacks.items()},
        "error": entry.shown_error,
    }


def _document(board: Board) -> dict[str, Any]:
    section = board.section
    return {
        "dataset": section.dataset,
        "protocol": board.run.protocol,
        "images": board.images,
        "rank_by": board.rank_by,
        "run": board.run.name,
        "seed": board.run.seed,
        "measured_units": section.measured_units,
        "reused_units": section.reused_units,
        **_correction(board),
        "findings": [finding(board, *group) for group in board.groups()],
        "command": repeat_command(board),
        "notes": board.notes,
        "families" if board.by_family else "models": [
            _row_document(board, row) for row in board.records
        ],
        "robustbench": standing_documents(board),
    }
