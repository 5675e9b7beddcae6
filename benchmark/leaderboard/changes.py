"""How each model's numbers changed between two runs, and whether by more than chance."""

import math
from collections.abc import Iterator
from typing import Any

from benchmark.leaderboard import rules
from benchmark.leaderboard.board_pair import BoardPair
from benchmark.leaderboard.bootstrap import Draws, estimate

NOT_COMPARABLE = "not comparable"
_MEASURE = ("a", "b", "change", "low", "high", "verdict")
COLUMNS = [
    *("dataset", "name", "threat", "rank_a", "rank_b"),
    *(f"{measure}_{part}" for measure in ("accuracy", "rnae") for part in _MEASURE),
    "regression",
]


def model_changes(pair: BoardPair) -> Iterator[dict[str, Any]]:
    for name in pair.names:
        ranks = {"rank_a": pair.ranks[0][name], "rank_b": pair.ranks[1][name]}
        about = {"dataset": pair.new.section.dataset, "name": name, **ranks}
        yield about | _clean(pair, name)
        for threat, earlier in pair.threats.items():
            yield about | _under(pair, name, earlier, threat)


def _clean(pair: BoardPair, name: str) -> dict[str, Any]:
    old, new = (board.errors.get((name, board.ranked[0])) for board in (pair.old, pair.new))
    draws = [1 - errors.clean if errors else None for errors in (old, new)]
    accuracy = _change(pair, "accuracy", draws[0], draws[1], pair.same_data)
    broke = bool(old and not new)
    row = {"threat": "clean", "regression": broke or accuracy["accuracy_verdict"] == "worse"}
    return row | accuracy | _change(pair, "rnae", None, None, False)


def _under(pair: BoardPair, name: str, earlier: str, threat: str) -> dict[str, Any]:
    was, now = pair.was[name], pair.now[name]
    before, after = pair.old.section.threats[earlier], pair.new.section.threats[threat]
    alike = pair.same_data and before.key == after.key
    sound = rules.is_sound(was, before), rules.is_sound(now, after)
    sides = ((pair.old, was, earlier), (pair.new, now, threat))
    accuracy, rnae, baselines_sound = [], [], True
    for board, entry, column in sides:
        mine, theirs = (board.errors.get((of, column)) for of in (name, entry.baseline))
        accuracy.append(1 - mine.threatened if mine else None)
        rnae.append(mine.rnae(theirs) if mine and theirs else None)
        head = (pair.was if board is pair.old else pair.now).get(entry.baseline)
        baselines_sound &= head is not None and rules.is_sound(head, after)
    comparable = alike and all(sound)
    same_baseline = baselines_sound and was.baseline == now.baseline
    row = _change(pair, "accuracy", accuracy[0], accuracy[1], comparable)
    row |= _change(pair, "rnae", rnae[0], rnae[1], comparable and same_baseline)
    # An unchanged model has not regressed just because its baseline improved.
    worse_rnae = row["rnae_verdict"] == "worse" and was.identity != now.identity
    regression = row["accuracy_verdict"] == "worse" or worse_rnae or sound == (True, False)
    return row | {"threat": threat, "regression": regression}


def _change(
    pair: BoardPair, measure: str, old: Draws | None, new: Draws | None, comparable: bool
) -> dict[str, Any]:
    a, b = (math.nan if draws is None else float(draws[0]) for draws in (old, new))
    change, low, high, verdict = math.nan, math.nan, math.nan, NOT_COMPARABLE
    if comparable and old is not None and new is not None and not math.isnan(a + b):
        change, low, high = estimate(new - old if pair.paired else new[:1] - old[:1])
        verdict = rules.side(-high, -low, 0) if measure == "accuracy" else rules.side(low, high, 0)
    values = (a, b, change, low, high, verdict)
    return {f"{measure}_{part}": value for part, value in zip(_MEASURE, values, strict=True)}


def rank_agreement(pair: BoardPair) -> Iterator[dict[str, Any]]:
    from scipy.stats import kendalltau

    groups: dict[str, list[tuple[int, int]]] = {}
    for name in pair.names:
        old, new = (ranks[name] for ranks in pair.ranks)
        if pair.was[name].baseline == pair.now[name].baseline and old and new:
            groups.setdefault(pair.now[name].baseline, []).append((old, new))
    for baseline, ranks in groups.items():
        if len(ranks) > 1:
            yield {
                "dataset": pair.new.section.dataset,
                "baseline": baseline,
                "models": len(ranks),
                "kendall_tau": float(kendalltau(*zip(*ranks, strict=True)).statistic),
            }
