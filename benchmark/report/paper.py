"""A board as tables for a paper: mean and spread, and bold only where a lead is real."""

from collections.abc import Iterator

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.contrasts import Measure
from benchmark.leaderboard.leads import leads
from benchmark.leaderboard.rows import Row
from benchmark.report import wording
from benchmark.report.board_tables import row_notes, success_tables, with_interval
from benchmark.report.findings import finding
from benchmark.report.standings import standing_tables
from benchmark.report.tables import Table, percent

_MOST_THREATS = 4  # with more, only the ranking one fits on a page


def paper_tables(board: Board) -> Iterator[Table]:
    for baseline, rows in board.groups():
        yield paper_table(board, baseline, rows)
        yield from success_tables(board, rows)
    yield from standing_tables(board)


def paper_table(board: Board, baseline: str, rows: list[Row]) -> Table:
    ranking = board.ranking[0]
    others = [name for name in board.columns if name != ranking]
    columns = [ranking, *(others if len(others) < _MOST_THREATS else ())]
    ratios: list[Measure] = (
        ["nae", "rnae"] if board.has_mce or board.ranking[1] == "nae" else ["rnae"]
    )
    header = [wording.unit(board), "clean", *(_heading(board, name) for name in columns)]
    for ratio in ratios:
        header += [wording.measure_name(board, ranking, ratio), "interval"]
    cells = [
        [
            row["name"],
            _with_spread(row, "clean"),
            *(_with_spread(row, f"{name}:accuracy") for name in columns),
            *(cell for ratio in ratios for cell in with_interval(row, ranking, ratio)),
        ]
        for row in rows
    ]
    for line, row in zip(cells, rows, strict=True):
        line[0] += "" if row["rank"] else "†"
    contests: dict[int, tuple[str, Measure]] = {1: (ranking, "clean_gap")}
    contests |= {2 + at: (name, "gap") for at, name in enumerate(columns)}
    contests |= {2 + len(columns) + 2 * at: (ranking, ratio) for at, ratio in enumerate(ratios)}
    winners = {at: _winner(board, rows, *contest) for at, contest in contests.items()}
    bold = frozenset((row, at) for at, row in winners.items() if row is not None)
    notes = ["† Not ranked."] * any(not row["rank"] for row in rows) + row_notes(board, rows)
    notes += board.notes
    caption = _caption(board, baseline, rows, columns)
    return Table(caption, header, cells, notes, lead=finding(board, baseline, rows), bold=bold)


def _heading(board: Board, column: str) -> str:
    threat = board.section.threats.get(column)
    return f"{column} {wording.level_range(threat)}" if threat else "mean accuracy"


def _with_spread(row: Row, key: str) -> str:
    spread = row.get(f"{key}_sd", -1)
    return percent(row[key]) + (f" ± {percent(spread)}" if spread >= 0 else "")


def _winner(board: Board, rows: list[Row], column: str, measure: Measure) -> int | None:
    """The row whose lead over every other ranked one is real."""
    key = {"clean_gap": "clean", "gap": f"{column}:accuracy"}.get(measure)
    ranked = [row for row in rows if row["rank"]]
    ranked.sort(key=lambda row: -row[key] if key else row[f"{column}:{measure}"])
    names = [row["name"] for row in ranked]
    if not (names and leads(board, names[0], names[1:], column, measure)):
        return None
    return [row["name"] for row in rows].index(names[0])


def _caption(board: Board, baseline: str, rows: list[Row], columns: list[str]) -> str:
    threats = [wording.threat_phrase(board, name) for name in columns]
    parts = [
        f"Accuracy (%) on {board.images:,} test images of {board.section.dataset}: clean, and "
        f"averaged over the levels of {wording.listed(threats)}."
    ]
    if board.by_family:
        counts = {row["seeds"] for row in rows}
        each = ", ".join(f"{row['name']} {row['seeds']}" for row in rows)
        seeds = f"{counts.pop()} training seeds" if len(counts) == 1 else f"training seeds ({each})"
        parts.append(f"Mean ± standard deviation over {seeds}.")
    parts.append(
        f"RNAE is the accuracy lost under {'each threat' if board.ranked[1:] else columns[0]}, "
        f"divided by that which {baseline} loses; lower is better."
    )
    parts += wording.mean_term(board) + [wording.NAE] * (board.ranking[1] == "nae")
    if not board.is_printed:
        parts.append(wording.interval_term(board, board.comparisons))
        parts.append("Bold marks a lead over every other row that is significant at that level.")
    return " ".join(parts).removesuffix(".")
