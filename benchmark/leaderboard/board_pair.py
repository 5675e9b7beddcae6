"""One dataset's boards from two runs, with their models and threats matched up."""

from benchmark.leaderboard.board import Board
from benchmark.store.runs import Section


class BoardPair:
    def __init__(self, old: Board, new: Board, paired: bool) -> None:
        """`paired`: both hold per-image outcomes on the same images."""
        self.old, self.new, self.paired = old, new, paired
        self.same_data = old.section.data == new.section.data
        self.was, self.now = ({e.name: e for e in board.section.entries} for board in (old, new))
        self.names = [name for name in self.now if name in self.was]
        self.ranks = [_own_ranks(board) for board in (old, new)]
        self.threats = _matching_threats(old.section, new.section)


def _own_ranks(board: Board) -> dict[str, int | None]:
    rows = board.rows.to_dict("records")
    rank = {(row["name"], row["baseline"]): row["rank"] for row in rows}
    return {entry.name: rank[entry.name, entry.baseline] for entry in board.section.entries}


def _matching_threats(old: Section, new: Section) -> dict[str, str]:
    """For each new threat, the old one with the same meaning, else the one with the same name."""
    matches = {}
    for name, threat in new.threats.items():
        alike = [earlier for earlier, other in old.threats.items() if other.key == threat.key]
        if alike or name in old.threats:
            matches[name] = alike[0] if alike and name not in alike else name
    return matches
