"""Whether the best of a group is really ahead of the others, and not only of its baseline."""

from collections.abc import Sequence

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.contrasts import Measure


def leads(board: Board, leader: str, others: Sequence[str], column: str, measure: Measure) -> bool:
    """At the board's own risk, which is more than picking the leader from the data calls for."""
    scorer, mine = board.scorer, board.competitors[leader]

    def is_behind(name: str) -> bool:
        theirs = board.competitors[name]
        if measure == "rnae":
            return bool(scorer.score(mine, theirs, column)[0]["verdict"] == "better")
        found = scorer.contrasts.estimate(measure, mine, theirs, board.columns[column])
        low, high = found.interval(scorer.contrasts.risk)
        return scorer.may_lead(mine, theirs, column) and (high < 1 if measure == "nae" else low > 0)

    return bool(others) and all(map(is_behind, others))
