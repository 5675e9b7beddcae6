"""A board as tables for a paper: mean and spread, and bold only where a lead is real."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.contrasts import Measure
from benchmark.leaderboard.leads import leads
from benchmark.leaderboard.rows import Row
from benchmark.report import wording
from benchmark.report.board_tables import row_notes, success_tables, with_interval
from benchmark.report.findings import finding
from benchmark.report.standings import standing_tables
from benchmark.report.tables import Table, percent

_BESIDE_RATIOS, _ALONE = 3, 5  # the threats that fit across a page, beside RNAE and without it


def paper_tables(board: Board) -> Iterator[Table]:
    for baseline, rows in board.groups():
        yield from group_tables(board, baseline, rows)
        yield from success_tables(board, rows)
    yield from standing_tables(board)


def group_tables(board: Board, baseline: str, rows: list[Row]) -> Iterator[Table]:
    ranking = board.ranking[0]
    columns = [ranking, *(name for name in board.columns if name != ranking)]
    beside = len(columns) if len(columns) <= _BESIDE_RATIOS else 1
    yield _ranking_table(board, baseline, rows, columns[:beside])
    for part in batched(columns[beside:], _ALONE, strict=False):
        table = _accuracy_table(board, rows, part)
        yield replace(table, title=_caption(board, rows, part, []))


def _accuracy_table(board: Board, rows: list[Row], columns: Sequence[str]) -> Table:
    header = [wording.unit(board), "clean", *(_heading(board, name) for name in columns)]
    keys = ["clean", *(f"{name}:accuracy" for name in columns)]
    cells = [
        [row["name"] + "†" * (not row["rank"]), *(_with_spread(row, key) for key in keys)]
        for row in rows
    ]
    contests: dict[int, tuple[str, Measure]] = {1: (board.ranking[0], "clean_gap")}
    contests |= {2 + at: (name, "gap") for at, name in enumerate(columns)}
    notes = ["† Not ranked."] * any(not row["rank"] for row in rows)
    return Table("", header, cells, notes, bold=_bold(board, rows, contests))


def _ranking_table(board: Board, baseline: str, rows: list[Row], columns: list[str]) -> Table:
    table, (ranking, metric) = _accuracy_table(board, rows, columns), board.ranking
    ratios: list[Measure] = ["nae", "rnae"] if board.has_mce or metric == "nae" else ["rnae"]
    contests = {len(table.header) + 2 * at: (ranking, ratio) for at, ratio in enumerate(ratios)}
    for ratio in ratios:
        table.header.extend([wording.measure_name(board, ranking, ratio), "interval"])
        for cells, row in zip(table.rows, rows, strict=True):
            cells += with_interval(row, ranking, ratio)
    terms = [
        f"RNAE is the accuracy lost under {'each threat' if board.ranked[1:] else ranking}, "
        f"divided by that which {baseline} loses; lower is better.",
        *wording.mean_term(board),
        *[wording.NAE] * (metric == "nae"),
    ]
    return replace(
        table,
        title=_caption(board, rows, columns, terms),
        notes=table.notes + row_notes(board, rows) + board.notes,
        lead=finding(board, baseline, rows),
        bold=table.bold | _bold(board, rows, contests),
    )


def _bold(
    board: Board, rows: list[Row], contests: Mapping[int, tuple[str, Measure]]
) -> frozenset[tuple[int, int]]:
    winners = {at: _winner(board, rows, *contest) for at, contest in contests.items()}
    return frozenset((row, at) for at, row in winners.items() if row is not None)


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


def _caption(board: Board, rows: list[Row], columns: Sequence[str], terms: list[str]) -> str:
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
    parts += terms
    if board.is_printed:
        parts.append("Copied from Guo et al. (2023), not measured.")
    else:
        parts.append(wording.interval_term(board, board.comparisons))
        parts.append("Bold marks a lead over every other row that is significant at that level.")
    return " ".join(parts).removesuffix(".")
