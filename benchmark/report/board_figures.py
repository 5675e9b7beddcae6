"""Which plots a board gets, with their file names and captions."""

from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.transfer import matching_transfer, transfer_matrix
from benchmark.report import figures, wording
from benchmark.report.listings import transfer_notes, transfer_title
from benchmark.store.runs import TRANSFER
from benchmark.workspace.layers import Workspace

_MOST_FORESTS = 6  # with more threats, only the ranking one gets a plot of RNAE


class Captioned(NamedTuple):
    name: str
    caption: str
    figure: Figure


def board_figures(workspace: Workspace, board: Board) -> Iterator[Captioned]:
    dataset = board.section.dataset
    if board.run.protocol != TRANSFER:
        columns = list(dict.fromkeys([board.ranking[0], *board.columns]))
        for at, column in enumerate(columns):
            if figures.forest_rows(board) and (at == 0 or len(columns) <= _MOST_FORESTS):
                plot = figures.forest_plot(board, column)
                yield Captioned(f"{dataset}-{column}-rnae", _forest_caption(board, column), plot)
            if column in board.section.threats:
                bands = "" if board.is_printed else ", with 95% bands that are not corrected"
                caption = f"Accuracy under {wording.threat_phrase(board, column)}{bands}."
                plot = figures.level_plot(board, column)
                yield Captioned(f"{dataset}-{column}-accuracy", caption, plot)
        if figures.families_with_epochs(board):
            caption = (
                "Accuracy over training, clean and under "
                f"{wording.threat_phrase(board, columns[0])}. "
                "Bands run from the lowest seed to the highest."
            )
            yield Captioned(f"{dataset}-training", caption, figures.training_plot(board))
    if transfer := matching_transfer(workspace, board):
        matrix = transfer_matrix(transfer)
        caption = " ".join([f"{transfer_title(matrix)}.", *transfer_notes(matrix)])
        yield Captioned(f"{dataset}-transfer", caption, figures.heat_map(matrix))


def _forest_caption(board: Board, column: str) -> str:
    parts = [
        f"Accuracy lost under {wording.threat_phrase(board, column)}, relative to the baseline."
    ]
    if not board.is_printed:
        parts.append(f"Bars: {wording.correction(board, board.comparisons)}.")
    if len(figures.forest_rows(board)) >= figures.MOST_ROWS:
        parts.append(f"It shows the board's first {figures.MOST_ROWS} rows.")
    return " ".join(parts)
