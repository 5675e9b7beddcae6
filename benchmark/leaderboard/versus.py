"""Any two models or families of a run, compared directly."""

from dataclasses import dataclass

from benchmark.leaderboard.board import Board, known_names
from benchmark.leaderboard.families import Competitor, Families
from benchmark.leaderboard.rows import Row
from benchmark.messages.errors import BenchError, suggestion
from benchmark.store.runs import Entry, read_run
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo


@dataclass(frozen=True)
class Versus:
    board: Board
    a: Competitor
    b: Competitor
    row: Row  # a's, as on a board with b as its baseline
    other: Row  # b's
    notes: list[str]


def versus(boards: list[Board], a: str, b: str, by: str | None) -> Versus:
    """By default a name means a family, unless both can only be taken as single models."""
    for name in (a, b):
        if name not in (known := known_names(boards)):
            raise BenchError(
                f"The run '{boards[0].run.name}' has no model or family '{name}'. "
                f"{suggestion(name, known)} --run chooses another run."
            )
    if not (board := next((each for each in boards if {a, b} <= known_names([each])), None)):
        raise BenchError(f"{a} and {b} were measured on different datasets.")
    models, families = board.competitors, board.families
    if by == "model":
        if family := next((name for name in (a, b) if name not in models), None):
            raise BenchError(f"{family} is a family. Name one of its models, or drop --by model.")
    else:
        named = [families.by_name.get(name) for name in (a, b)]
        seeded = all(named) and any(each.members[1:] for each in named if each)
        if by or seeded or not {a, b} <= models.keys():
            board = board.family_board
    mine, theirs = (
        (families.find(name) if by == "family" else None)
        or board.competitors.get(name)
        or models[name]
        for name in (a, b)
    )
    if {each.name for each in mine.members} & {each.name for each in theirs.members}:
        raise BenchError(f"{a} and {b} share a model. Name two different models or families.")
    if failed := next((each.first for each in (mine, theirs) if each.first.error), None):
        raise BenchError(f"{failed.name} was not measured: {failed.shown_error}")
    scorer = board.scorer_for(len(board.columns))
    row, other = (scorer.row(each, theirs)[0] for each in (mine, theirs))
    notes = [f"{each['name']}: {note}" for each in (row, other) for note in each["notes"]]
    return Versus(board, mine, theirs, row, other, notes)


def is_model_or_family(workspace: Workspace, name: str) -> bool:
    """In the workspace, or in its newest run."""
    entries = [entry for section in read_run(workspace).sections for entry in section.entries]
    entries += [
        Entry(name=model.name, baseline=model.name, card=model.card)
        for model in read_zoo(workspace).values()
    ]
    return Families(entries, []).find(name) is not None
