"""A board's result in plain sentences: who leads, by how much, and whether that is real."""

import math
from collections.abc import Sequence

from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.bootstrap import POWER
from benchmark.leaderboard.contrasts import Measure
from benchmark.leaderboard.families import Competitor
from benchmark.leaderboard.leads import leads
from benchmark.leaderboard.rows import Row
from benchmark.leaderboard.seed_variance import MOST_SEEDS
from benchmark.report.tables import counted, gap_span, percent
from benchmark.report.wording import measure_name, threat_phrase, unit, why_not_robust

_NAMED = 5  # rows that a note names
_HOPELESS_IMAGES = 1_000_000
_MEASURES: dict[str, Measure] = {"rnae": "rnae", "nae": "nae", "accuracy": "gap"}


def finding(board: Board, baseline: str, rows: list[Row]) -> str:
    return _standing(board, baseline, rows) + caveat(board)


def caveat(board: Board) -> str:
    why = why_not_robust(board, board.ranking[0])
    return f" But {why}, so this is no measure of robustness." if why else ""


def _standing(board: Board, baseline: str, rows: list[Row]) -> str:
    column, metric = board.ranking
    under = f"Under {threat_phrase(board, column)}"
    ranked = [row for row in rows if row["rank"]]
    head = next((row for row in rows if row["name"] == baseline), None)
    if not ranked:
        return f"{under}, no {unit(board)} has a rank against {baseline}. The notes say why."
    best, keeps = ranked[0], _keeps(board, ranked[0])
    if len(ranked) == 1:
        return f"{under}, {best['name']} {keeps}. Nothing else is ranked with it."
    first = "shares first place" if ranked[1]["rank"] == best["rank"] else "ranks first"
    if not (head and head["rank"]):
        return f"{under}, {best['name']} {first} and {keeps}. Its baseline has no rank."
    if best is head:
        rival = ranked[1]
        lead = f"the baseline {baseline} {first}: it {keeps}, "
        lead += gap_phrase(-rival[f"{column}:gap"], f"{rival['name']} in second")
        return f"{under}, {lead}. {judgement(board, rival)}."
    lead = f"{best['name']} {first}: it {keeps}, "
    lead += gap_phrase(best[f"{column}:gap"], f"the baseline {baseline}")
    judged = judgement(board, best)
    measure = _MEASURES[metric]
    if _side(board, best, measure) == "better" and ranked[1] is not head:
        real = leads(board, best["name"], [ranked[1]["name"]], column, measure)
        judged += (
            f"; its lead over {ranked[1]['name']} {'is real too' if real else 'could be chance'}"
        )
    return f"{under}, {lead}. {judged}."


def _keeps(board: Board, row: Row) -> str:
    column = board.ranking[0]
    several = len(board.ranked) > 1 or len(board.section.threats[board.ranked[0]].levels) > 1
    return f"keeps {percent(row[f'{column}:accuracy'])}% {'mean ' * several}accuracy"


def gap_phrase(gap: float, other: str) -> str:
    if not (points := round(100 * gap, 1)):
        return f"about as much as {other}"
    return f"{abs(points)} points {'more' if points > 0 else 'less'} than {other}"


def _side(board: Board, row: Row, measure: str) -> str:
    """Like a verdict, for any measure. A lead that a failed check could explain is `suspect`."""
    column = board.ranking[0]
    low, high = row[f"{column}:{measure}_low"], row[f"{column}:{measure}_high"]
    side = rules.side(-high, -low, 0) if measure == "gap" else rules.side(low, high, 1)
    if side == "unsure":
        return side
    names = [row["name"], row["baseline"]][:: 1 if side == "better" else -1]
    leader, other = (board.competitors.get(name) or _alone(board, name) for name in names)
    return side if board.scorer.may_lead(leader, other, column) else "suspect"


def _alone(board: Board, name: str) -> Competitor:
    return Competitor.alone(next(e for e in board.section.entries if e.name == name))


def judgement(board: Board, row: Row) -> str:
    """Of a row's gap in accuracy to its baseline, and of the ratio that it is ranked by."""
    column, metric = board.ranking
    verdict = row[f"{column}:verdict"]
    if verdict == "unknown":
        return "With a single training seed on one side, it is unknown whether that is real"
    if board.is_printed:
        return "The figures are copied from the study, with no intervals, so that could be chance"
    if math.isnan(row[f"{column}:gap_low"]):
        return "There is no interval, so that could be chance"
    measure = _MEASURES[metric]
    if math.isnan(row[f"{column}:{measure}_low"]):
        measure = "gap"
    gap, ratio = _side(board, row, "gap"), _side(board, row, measure)
    value, low, high = (row[f"{column}:{measure}{part}"] for part in ("", "_low", "_high"))
    name = measure_name(board, column, metric)
    evidence = f"{name} {value:.3f}, interval {low:z.3f} to {high:.3f}"
    if measure == "gap":
        evidence = f"{row['name']} {100 * value:+z.1f} points, interval {gap_span(low, high)}"
    scope = "across training seeds" if board.by_family else "for these checkpoints"
    loses = f"{row['name']} loses {'less' if ratio == 'better' else 'more'} of its clean accuracy"
    if "suspect" in (gap, ratio):
        said = "A failed check could explain that"
    elif verdict == "mixed" and measure == "rnae" and gap == "unsure":
        said = f"The evidence is mixed: that gap could be chance, yet {loses}"
    elif gap == ratio:
        said = "That could be chance" if gap == "unsure" else f"The difference is real {scope}"
    elif ratio == "unsure":
        said = f"That gap is real {scope}, but the difference in {name} could be chance"
    elif measure == "nae":
        said = f"The difference is real {scope}"
    elif gap == "unsure":
        said = f"That gap could be chance, but {scope}, {loses}"
    else:
        said = f"The evidence is mixed: that gap is real {scope}, yet {loses}"
    said = f"{said} ({evidence})"
    if measure != "rnae" and ratio in ("better", "worse") and verdict != ratio:
        said += f". The verdict rests on {measure_name(board, column, 'rnae')}, and is {verdict}"
    return said


def needs(board: Board, row: Row, column: str) -> str:
    """What it would take to settle an unsure verdict, if the difference is as it seems."""
    if row[f"{column}:verdict"] != "unsure" or not row[f"{column}:detectable"] > 0:
        return ""
    count = row[f"{column}:{board.scorer.needed}"]
    if board.by_family:
        return f"{MOST_SEEDS:,}+ seeds" if math.isnan(count) else counted(int(count), "seed")
    if not count <= _HOPELESS_IMAGES:
        return f"{_HOPELESS_IMAGES:,}+ images"
    step = 10 ** max(0, len(str(int(count))) - 2)
    return counted(step * math.ceil(count / step), "image")


def power_notes(board: Board, rows: Sequence[Row]) -> list[str]:
    column = board.ranking[0]
    judged = sorted(
        (row[f"{column}:detectable"], row[f"{column}:detectable_gap"])
        for row in rows
        if row[f"{column}:detectable"] > 0
    )
    if not judged:
        return []
    rnae, gap = judged[len(judged) // 2]
    note = (
        f"Smallest detectable difference ({POWER:.0%} power): about {rnae:.3f} in "
        f"{measure_name(board, column, 'rnae')}, or {percent(gap)} points."
    )
    if wanted := [(row["name"], n) for row in rows if (n := needs(board, row, column))]:
        (first, amount), *rest = wanted[:_NAMED]
        others = "".join(f", {name} {n.split()[0]}" for name, n in rest)
        more = f" --details has {len(wanted) - _NAMED} more." if wanted[_NAMED:] else ""
        note += f" To confirm its difference, {first} would need {amount}{others}.{more}"
    return [note]
