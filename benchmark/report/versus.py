"""Two models or families side by side, as a table, a frame and the JSON document."""

from typing import Any

import pandas as pd

from benchmark.leaderboard.bootstrap import POWER
from benchmark.leaderboard.versus import Versus
from benchmark.report import wording
from benchmark.report.board_tables import with_interval
from benchmark.report.boards import score_document
from benchmark.report.findings import caveat, gap_phrase, judgement, needs
from benchmark.report.output import Output
from benchmark.report.tables import Table, counted, gap_span, number, percent


def versus_output(pair: Versus) -> Output:
    board = pair.board
    about: dict[str, Any] = {"dataset": board.section.dataset, "images": board.images}
    about |= {"a": pair.a.name, "b": pair.b.name, "by": wording.unit(board)}
    about |= {"seeds_a": len(pair.a.members), "seeds_b": len(pair.b.members)}
    about |= {"clean_a": pair.row["clean"], "clean_b": pair.other["clean"]}
    about |= {"comparisons": len(board.columns), "corrected": board.corrected}
    scores = {column: _score(pair, column) for column in board.columns}
    rest = {"run": board.run.name, "finding": _finding(pair), "notes": pair.notes}

    def frame() -> pd.DataFrame:
        rows = [about | {"threat": column} | score for column, score in scores.items()]
        return pd.DataFrame(rows).drop(columns=["success_a", "success_b"], errors="ignore")

    return Output(lambda: [_table(pair)], frame, lambda: about | rest | {"threats": scores})


def _score(pair: Versus, column: str) -> dict[str, Any]:
    mine, theirs = (score_document(pair.board, row, column) for row in (pair.row, pair.other))
    both: dict[str, Any] = {}
    for key, name in (("mean_accuracy", "accuracy"), ("success", "success")):
        if key in mine:
            both |= {f"{name}_a": mine.pop(key), f"{name}_b": theirs[key]}
    return both | {key: value for key, value in mine.items() if not key.startswith("accuracy")}


def _finding(pair: Versus) -> str:
    column = pair.board.ranking[0]
    return (
        f"Under {wording.threat_phrase(pair.board, column)}, {pair.a.name} keeps "
        f"{percent(pair.row[f'{column}:accuracy'])}% accuracy, "
        f"{gap_phrase(pair.row[f'{column}:gap'], pair.b.name)}. {judgement(pair.board, pair.row)}."
        f"{caveat(pair.board)}"
    )


def _table(pair: Versus) -> Table:
    board, row = pair.board, pair.row
    cells = [
        [
            column,
            *(percent(each[f"{column}:accuracy"]) for each in (row, pair.other)),
            number(100 * row[f"{column}:gap"], "+z.1f"),
            gap_span(row[f"{column}:gap_low"], row[f"{column}:gap_high"]),
            *with_interval(row, column, "rnae"),
            wording.shown_verdict(row, column),
            percent(row[f"{column}:detectable_gap"]),
            number(row[f"{column}:detectable"], ".3f"),
            needs(board, row, column),
        ]
        for column in board.columns
    ]
    a, b = (
        f"{each.name} ({counted(len(each.members), 'seed')})" if board.by_family else each.name
        for each in (pair.a, pair.b)
    )
    threats = [wording.threat_phrase(board, name) for name in board.section.threats]
    notes = [
        f"Clean accuracy: A {percent(row['clean'])}%, B {percent(pair.other['clean'])}%. The table "
        f"has accuracy (%), averaged over the levels of {wording.listed(threats)}.",
        "RNAE: the accuracy that A loses, divided by what B loses. Below 1, A is more robust.",
        *wording.mean_term(board),
        wording.interval_term(board, len(board.columns)),
        "If you picked this pair from a board, go by the board: it corrects for all its rows.",
        *wording.verdict_term(board, [row], marks=False),
        f"detectable: the smallest difference that this run shows with {POWER:.0%} power. "
        "needs: what it would take to confirm the difference seen.",
    ]
    if not board.by_family:
        notes.append("This is about two checkpoints: another training seed moves RNAE too.")
    header = ["threat", "A", "B", "gap", "95% interval", "RNAE", "95% interval", "verdict"]
    return Table(
        f"{board.section.dataset}, {board.images:,} images. A is {a}, B is {b}",
        [*header, "detectable gap", "detectable RNAE", "needs"],
        cells,
        notes + pair.notes,
        lead=_finding(pair),
        key_columns=1,
        side_columns=3,
    )
