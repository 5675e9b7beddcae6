"""Boards as tables and as the JSON document."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from benchmark.leaderboard.board import RATIOS, Board, boards_frame
from benchmark.report.output import Output
from benchmark.report.tables import MISSING, Table, number, percent

type Row = Mapping[str, Any]
_MARKS = {"better": "+", "worse": "!", "mixed": "~", "unsure": "?"}
_STORED_ONLY = {"format", "provenance", "baselines"}


def boards_output(boards: list[Board], *, details: bool = False) -> Output:
    return Output(
        tables=lambda: [
            table for board in boards for table in board_tables(board, details=details)
        ],
        frame=lambda: boards_frame(boards),
        document=lambda: {"boards": [_document(board) for board in boards]},
    )


def board_title(board: Board) -> str:
    threat, metric = board.ranking
    return (
        f"{board.section.dataset}, {board.images:,} images, protocol {board.run.protocol}, "
        f"ranked by {threat} {metric if metric == 'accuracy' else metric.upper()}"
    )


def board_tables(board: Board, *, details: bool = False) -> Iterator[Table]:
    for baseline, rows in board.groups():
        notes = _row_notes(rows)
        if details:
            *most, last = board.section.threats
            yield from (threat_table(board, baseline, rows, name, []) for name in most)
            yield threat_table(board, baseline, rows, last, notes)
        else:
            yield summary_table(board, baseline, rows, notes)
    checked = filter(None, [cross_check_note(board)])
    yield Table("", notes=[legend(board, marks=not details), *checked, *board.notes])


def legend(board: Board, *, marks: bool = True) -> str:
    text = "Accuracy in %. RNAE and NAE: lower is more robust, and the baseline scores 1."
    if marks and len(board.section.threats) > 1:
        text += " Other threats show RNAE: + better, ! worse, ~ mixed, ? unsure."
    return text


def _row_notes(rows: list[dict[str, Any]]) -> list[str]:
    notes = [f"{row['name']}: {note}" for row in rows for note in row["notes"]]
    if unmatched := [row["name"] for row in rows if row["baseline_kind"] == "reference"]:
        notes.append(
            f"{rows[0]['baseline']} is only a reference for {', '.join(unmatched)}: "
            "the depth, width, stem or recipe may differ, and that alone moves RNAE."
        )
    return notes


def summary_table(
    board: Board, baseline: str, rows: list[dict[str, Any]], notes: list[str]
) -> Table:
    threat, metric = board.ranking
    ratio = "nae" if metric == "nae" else "rnae"
    others = [name for name in board.section.threats if name != threat]
    accuracy = [f"{threat} accuracy"] if metric == "accuracy" else []
    header = ["#", "model", "clean", *accuracy, f"{threat} {ratio.upper()}", "95% interval"]
    cells = [
        [
            *_lead(row),
            *(percent(row[f"{threat}:accuracy"]) for _ in accuracy),
            *_judged(row, threat, ratio),
            *(_marked(row, other) for other in others),
        ]
        for row in rows
    ]
    title = f"{board_title(board)}, against {baseline}"
    return Table(title, [*header, "verdict", *others], cells, notes, side_columns=len(others))


def threat_table(
    board: Board, baseline: str, rows: list[dict[str, Any]], threat: str, notes: list[str]
) -> Table:
    levels = board.section.threats[threat].levels
    cells = [
        [
            *_lead(row),
            *(percent(row[f"{threat}:{level}"]) for level in levels),
            number(row[f"{threat}:nae"], ".3f"),
            *_judged(row, threat, "rnae"),
        ]
        for row in rows
    ]
    title = f"{board.section.dataset}, {board.images:,} images, {threat}, against {baseline}"
    header = ["#", "model", "clean", *levels, "NAE", "RNAE", "95% interval", "verdict"]
    return Table(title, header, cells, notes)


def _lead(row: Row) -> list[str]:
    return [str(row["rank"] or "-"), row["name"], percent(row["clean"])]


def _judged(row: Row, threat: str, ratio: str) -> list[str]:
    value, low, high = (row[f"{threat}:{ratio}{part}"] for part in ("", "_low", "_high"))
    if row["name"] == row["baseline"]:
        return [number(value, ".3f"), "", "baseline"]
    interval = MISSING if math.isnan(low) else f"{low:.3f}-{high:.3f}"
    return [number(value, ".3f"), interval, row[f"{threat}:verdict"]]


def _marked(row: Row, threat: str) -> str:
    value = number(row[f"{threat}:rnae"], ".3f")
    unjudged = row["name"] == row["baseline"] or math.isnan(row[f"{threat}:rnae_low"])
    return value + ("" if unjudged else _MARKS[row[f"{threat}:verdict"]])


def cross_check_note(board: Board) -> str | None:
    """Not beside a weak attack, which it would seem to endorse: ART only checks our own PGD."""
    entries = board.section.entries
    checked = [entry.checks for entry in entries if entry.checks and entry.checks.cross_check]
    if not checked or any(entry.weak_attacks for entry in entries):
        return None
    agree = sum(all(finding.check != "art" for finding in checks.findings) for checks in checked)
    return f"ART cross-check: agrees for {agree} of {len(checked)} models."


def _document(board: Board) -> dict[str, Any]:
    section = board.section
    entries = {entry.name: entry for entry in section.entries}
    models = []
    for row in board.rows.to_dict("records"):
        entry = entries[row["name"]]
        threats = {
            name: {
                "accuracy": {level: row[f"{name}:{level}"] for level in threat.levels},
                **{key: row[f"{name}:{key}"] for key in (*RATIOS, "verdict")},
            }
            for name, threat in section.threats.items()
        }
        keys = ("name", "baseline", "baseline_kind", "rank", "clean", "notes")
        checks = entry.checks and entry.checks.model_dump(exclude=_STORED_ONLY)
        weak = {name: each.plain() for name, each in entry.weak_attacks.items()}
        models.append(
            {key: row[key] for key in keys}
            | {
                "threats": threats,
                "checks": checks,
                "weak_attacks": weak,
                "error": entry.shown_error,
            }
        )
    return {
        "dataset": section.dataset,
        "protocol": board.run.protocol,
        "images": board.images,
        "rank_by": board.rank_by,
        "run": board.run.name,
        "seed": board.run.seed,
        "measured_units": section.measured_units,
        "reused_units": section.reused_units,
        "notes": board.notes,
        "models": models,
    }
