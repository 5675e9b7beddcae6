"""A board as tables: its summary, and every level of every threat."""

import math
from collections.abc import Iterator

from benchmark.leaderboard.board import Board
from benchmark.leaderboard.bootstrap import POWER
from benchmark.leaderboard.rows import Row
from benchmark.report.findings import finding, needs, power_notes
from benchmark.report.standings import standing_tables
from benchmark.report.tables import Table, number, percent, span
from benchmark.report.wording import (
    MARKS,
    board_title,
    legend,
    listed,
    measure_name,
    robust_heading,
    shown_verdict,
    threat_phrase,
    unit,
    why_not_robust,
)

POWER_TERMS = [
    f"detectable: the smallest change in RNAE that this run shows with {POWER:.0%} power. "
    "needs: what it would take to confirm the difference seen."
]


def board_tables(board: Board, *, details: bool = False) -> Iterator[Table]:
    for baseline, rows in board.groups():
        if details:
            yield Table("", lead=finding(board, baseline, rows))
            yield from level_tables(board, baseline, rows)
            if notes := row_notes(board, rows):
                yield Table("", notes=notes)
        else:
            yield summary_table(board, baseline, rows)
            yield from success_tables(board, rows)
    notes = [
        *legend(board, details=details),
        *POWER_TERMS * (details and not board.is_printed),
        *board_notes(board),
    ]
    if board.by_family and board.families.have_seeds:
        notes.append("`--by model` shows the single models.")
    elif board.by_family:
        notes.append("One seed each, so no intervals. Train more with `bench train --seeds`.")
    yield Table("", notes=notes)
    yield from standing_tables(board)


def board_notes(board: Board) -> list[str]:
    return [*filter(None, [cross_check_note(board)]), *board.notes]


def row_notes(board: Board, rows: list[Row]) -> list[str]:
    notes = [f"{row['name']}: {note}" for row in rows for note in row["notes"]]
    unmatched = [row["name"] for row in rows if row["baseline_kind"] == "reference"]
    # A lab that registers its own families has chosen what to compare.
    if unmatched := [
        name for name in unmatched if not _both_named(board, name, rows[0]["baseline"])
    ]:
        notes.append(
            f"{rows[0]['baseline']} is only a reference for {listed(unmatched)}: "
            "the depth, width, stem or recipe may differ, and that alone moves RNAE."
        )
    return notes


def _both_named(board: Board, *names: str) -> bool:
    cards = (board.competitors[name].first.card for name in names)
    return all(card and card.family for card in cards)


def summary_table(board: Board, baseline: str, rows: list[Row]) -> Table:
    column, metric = board.ranking
    others = [name for name in board.columns if name != column]
    rnae, nae = (measure_name(board, column, ratio) for ratio in ("rnae", "nae"))
    header = [*_lead_headings(board), robust_heading(board, column)]
    header += [rnae if "mCE" in rnae else f"{column} {rnae}", "95% interval", "verdict"]
    if shows_nae := metric == "nae" or column not in board.section.threats:
        header += [nae, f"{nae} interval"]
    cells = [
        [
            *_lead(board, row),
            percent(row[f"{column}:accuracy"]),
            *with_interval(row, column, "rnae"),
            shown_verdict(row, column),
            *(with_interval(row, column, "nae") if shows_nae else ()),
            *(_marked(row, other) for other in others),
        ]
        for row in rows
    ]
    return Table(
        f"{board_title(board)}, against {baseline}",
        [*header, *others],
        cells,
        power_notes(board, rows) + row_notes(board, rows),
        lead=finding(board, baseline, rows),
        key_columns=2,
        side_columns=len(others),
    )


def level_tables(board: Board, baseline: str, rows: list[Row]) -> Iterator[Table]:
    for column in board.columns:
        threat = board.section.threats.get(column)
        levels = threat.levels if threat else ("accuracy",)
        cells = [
            [
                *_lead(board, row),
                *(percent(row[f"{column}:{level}"]) for level in levels),
                number(row[f"{column}:nae"], ".3f"),
                *with_interval(row, column, "rnae"),
                shown_verdict(row, column),
            ]
            for row in rows
        ]
        ratios = [measure_name(board, column, ratio) for ratio in ("nae", "rnae")]
        header = [*_lead_headings(board), *levels, *ratios, "95% interval", "verdict"]
        if has_power := any(row[f"{column}:detectable"] > 0 for row in rows):
            header += ["detectable", "needs"]
            for line, row in zip(cells, rows, strict=True):
                detectable = row[f"{column}:detectable"]
                line += [f"{detectable:.3f}" if detectable > 0 else "", needs(board, row, column)]
        about = f"{board.section.dataset}, {board.images:,} images, {threat_phrase(board, column)}"
        yield Table(
            f"{about}, against {baseline}", header, cells, key_columns=2, side_columns=2 * has_power
        )
    yield from success_tables(board, rows)


def success_tables(board: Board, rows: list[Row]) -> Iterator[Table]:
    for name, threat in board.section.threats.items():
        if f"{name}:success:{threat.levels[0]}" in board.rows:
            yield Table(
                f"Success rate of {threat_phrase(board, name)}",
                [unit(board), *threat.levels],
                [
                    [row["name"], *(percent(row[f"{name}:success:{at}"]) for at in threat.levels)]
                    for row in rows
                ],
                ["Images (%) that end in the attack's target class, of those of another class."],
                key_columns=1,
            )


def _lead_headings(board: Board) -> list[str]:
    return ["#", unit(board), *["seeds"] * board.by_family, "clean"]


def _lead(board: Board, row: Row) -> list[str]:
    seeds = [str(row["seeds"])] if board.by_family else []
    return [str(row["rank"] or "-"), row["name"], *seeds, percent(row["clean"])]


def with_interval(row: Row, column: str, ratio: str) -> list[str]:
    value, low, high = (row[f"{column}:{ratio}{part}"] for part in ("", "_low", "_high"))
    return [number(value, ".3f"), "" if row["name"] == row["baseline"] else span(low, high)]


def _marked(row: Row, column: str) -> str:
    mark = MARKS.get(shown_verdict(row, column), "")
    return number(row[f"{column}:rnae"], ".3f") + mark * (not math.isnan(row[f"{column}:rnae_low"]))


def cross_check_note(board: Board) -> str | None:
    """Not beside a weak attack, which it would seem to endorse: ART only checks our own PGD."""
    entries = board.section.entries
    checked = [entry.checks for entry in entries if entry.checks and entry.checks.cross_check]
    attacks = [name for name, threat in board.section.threats.items() if threat.is_attack]
    if not (checked and attacks) or any(why_not_robust(board, name) for name in attacks):
        return None
    agree = sum(all(finding.check != "art" for finding in checks.findings) for checks in checked)
    return f"A second attack library, ART, agrees for {agree} of {len(checked)} models."
