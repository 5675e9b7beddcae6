"""A run's place among RobustBench's entries, as a table and in the JSON document."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.standing import CREDIT, THEIR_IMAGES, Placed, Standing, standings
from benchmark.report.tables import Table, percent, span

_SHOWN = 3  # of our models


def _of_models(board: Board) -> Iterator[Standing]:
    """Their entries are checkpoints, so ours are too."""
    return standings(replace(board, by_family=False) if board.by_family else board)


def standing_tables(board: Board) -> Iterator[Table]:
    for standing in _of_models(board):
        ours, theirs = standing.ours[:_SHOWN], standing.published
        near = {0, *(at for model in ours for at in (model.place - 2, model.place - 1))}
        shown = [*ours, *(entry for at, entry in enumerate(theirs) if at in near)]
        shown.sort(key=lambda each: -each.accuracy)
        best, worst = standing.places_within(ours[0])
        room = f", or {best} to {worst} within its interval" if best != worst else ""
        notes = [
            f"Published figures are copied, not measured here: {CREDIT}. They are the best known "
            f"on all {THEIR_IMAGES:,} test images; ours are on {board.images:,}.",
            "Places count the published entries only. Intervals are binomial (Wilson), and are "
            "not paired or corrected.",
        ]
        if not standing.same_method:
            notes.append("Their attack is AutoAttack, which `--protocol robustbench` runs too.")
        if standing.ours[_SHOWN:]:
            notes.append(f"These are our best {_SHOWN}; `--format json` has all.")
        yield Table(
            f"RobustBench, {board.section.dataset}, {standing.setting}, beside {standing.column}",
            ["place", "model", "clean", "robust", "95% interval", "measured"],
            [_cells(each) for each in shown],
            notes,
            lead=f"Beside RobustBench's {len(theirs)} entries, {ours[0].name} would take place "
            f"{ours[0].place}{room}.",
            key_columns=2,
        )


def _cells(each: Placed) -> list[str]:
    accuracies = [percent(each.clean), percent(each.accuracy)]
    interval = span(100 * each.low, 100 * each.high, ".1f")
    return [
        str(each.place),
        each.name,
        *accuracies,
        interval,
        "here" if each.measured_here else "not here",
    ]


def standing_documents(board: Board) -> list[dict[str, Any]]:
    return [
        {
            "setting": standing.setting,
            "threat": standing.column,
            "credit": CREDIT,
            "models": [asdict(each) for each in standing.ours],
            "published": [asdict(each) for each in standing.published],
        }
        for standing in _of_models(board)
    ]
