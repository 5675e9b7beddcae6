"""Boards by family, as tables and as the JSON document."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from benchmark.leaderboard.board import RATIOS, Board
from benchmark.leaderboard.families import Families
from benchmark.report.boards import legend, summary_table
from benchmark.report.output import Output
from benchmark.report.tables import Table


def families_output(boards: list[Board]) -> Output:
    ranked = [(families, families.frame()) for families in map(Families, boards)]
    return Output(
        tables=lambda: [table for pair in ranked for table in _tables(*pair)],
        frame=lambda: pd.concat(
            [frame.assign(dataset=families.board.section.dataset) for families, frame in ranked],
            ignore_index=True,
        ),
        document=lambda: {"boards": [_document(*pair) for pair in ranked]},
    )


def _notes(families: Families, frame: pd.DataFrame) -> list[str]:
    notes = ["Intervals cover both training seeds and test images."]
    lone = frame["name"][frame["seeds"] == 1].tolist()
    if len(lone) == len(frame):
        notes = ["One seed each, so no intervals. Train more with `bench train --seeds`."]
    elif lone:
        notes.append(
            f"One seed only: {', '.join(lone)}. "
            "The seed variance is borrowed from the families with the same recipe, if any."
        )
    if families.left_out:
        notes.append(
            "Left out, as they or their baselines are unranked or not from `bench train`: "
            f"{', '.join(families.left_out)}."
        )
    return notes + [f"{name}: {note}" for name, note in families.place_notes.items()]


def _tables(families: Families, frame: pd.DataFrame) -> Iterator[Table]:
    for baseline, group in frame.groupby("baseline"):
        rows = group.to_dict("records")
        table = summary_table(families.board, str(baseline), rows, [])
        cells = [
            [rank, name, str(row["seeds"]), *rest]
            for row, (rank, name, *rest) in zip(rows, table.rows, strict=True)
        ]
        yield replace(table, header=["#", "family", "seeds", *table.header[2:]], rows=cells)
    yield Table("", notes=[legend(families.board), *_notes(families, frame)])


def _document(families: Families, frame: pd.DataFrame) -> dict[str, Any]:
    board = families.board
    rows = [
        {key: row[key] for key in ("name", "baseline", "rank", "seeds", "clean")}
        | {"members": [entry.name for entry in families.members[row["name"]]]}
        | {
            "threats": {
                threat: {key: row[f"{threat}:{key}"] for key in (*RATIOS, "verdict")}
                for threat in board.section.threats
            }
        }
        for row in frame.to_dict("records")
    ]
    about = {"dataset": board.section.dataset, "protocol": board.run.protocol}
    about |= {"rank_by": board.rank_by}
    return about | {"images": board.images, "notes": _notes(families, frame), "families": rows}
