"""The transfer matrix: a run with one threat per source model, read as source by target."""

import pandas as pd

from benchmark.leaderboard.board import Board, make_board
from benchmark.leaderboard.rules import findings
from benchmark.store.runs import TRANSFER, read_run, run_names
from benchmark.workspace.layers import Workspace


def matching_transfer(workspace: Workspace, board: Board) -> Board | None:
    """The board itself if it is a transfer's; else the run `transfer`, if it has these models."""
    if board.run.protocol == TRANSFER:
        return board
    if (
        TRANSFER in run_names(workspace)
        and (run := read_run(workspace, TRANSFER)).protocol == TRANSFER
    ):
        section = run.sections[0]
        shown = {(entry.name, entry.identity) for entry in board.section.entries}
        sources = {threat.sources[0] for threat in section.threats.values()}
        held = {(entry.name, entry.identity) for entry in section.entries if entry.name in sources}
        if section.data == board.section.data and held <= shown:
            return make_board(workspace, run, section)
    return None


def transfer_matrix(board: Board) -> pd.DataFrame:
    """Each target's (column's) accuracy on the examples made on each source (row)."""
    sources = {threat.sources[0]: name for name, threat in board.section.threats.items()}
    rows = board.rows.drop_duplicates("name").set_index("name").loc[list(sources)]
    matrix = pd.DataFrame({source: rows[f"{name}:accuracy"] for source, name in sources.items()}).T
    matrix.attrs["level"] = next(iter(board.section.threats.values())).levels[0]
    matrix.attrs["images"] = board.images
    matrix.attrs["failed_checks"] = {
        entry.name: "; ".join(finding.reason for finding in findings(entry))
        for entry in board.section.entries
        if entry.name in sources and findings(entry)
    }
    return matrix.rename_axis(index="source", columns="target")
