"""AttackState, and who may be ranked where."""

import math
from collections.abc import Mapping
from typing import Any

from benchmark.evaluation.results import Finding
from benchmark.store.runs import Entry
from benchmark.threats.threat import Threat

type Score = Mapping[str, Any]  # one model under one threat: rnae, nae, their bounds, mean accuracy


def side(low: float, high: float, neutral: float) -> str:
    """For a measure where lower is better. A missing interval is unsure."""
    return "better" if high < neutral else "worse" if low > neutral else "unsure"


def verdict(score: Score) -> str:
    by_rnae = side(score["rnae_low"], score["rnae_high"], 1)
    by_nae = side(score["nae_low"], score["nae_high"], 1)
    return "mixed" if {by_rnae, by_nae} == {"better", "worse"} else by_rnae


def why_mixed(threat: str, score: Score) -> str:
    if score["rnae"] < 1:
        cause = (
            "loses less than its baseline only because it has less to lose, and makes more errors"
        )
    else:
        cause = "loses more than its baseline, but starts higher and still makes fewer errors"
    return f"Mixed under {threat}: it {cause} (NAE {score['nae']:.3f})."


def findings(entry: Entry) -> tuple[Finding, ...]:
    return entry.checks.findings if entry.checks else ()


def is_masked(entry: Entry) -> bool:
    return any(finding.is_masking for finding in findings(entry))


def is_sound(entry: Entry, threat: Threat) -> bool:
    """Whether the model's numbers under this threat can be ranked."""
    return not entry.error and all(
        finding.is_masking and not threat.trusts_gradients for finding in findings(entry)
    )


def check_notes(entry: Entry, ranking: Threat, dataset: str) -> list[str]:
    """What the checks found, and how to get numbers that can be trusted."""
    if entry.error:
        return [f"Not measured: {entry.error}"]
    if not (found := findings(entry)):
        return []
    reasons = "; ".join(finding.reason for finding in found)
    again = f"`bench run --models {entry.name} --dataset {dataset}"
    if found[0].check in ("random", "batch"):
        return [
            f"Unranked: {reasons}. Turn off noise, dropout and batch statistics in its eval mode, "
            f"then measure it with {again}`."
        ]
    if not is_masked(entry):
        return [f"Unranked: {reasons}. The two should agree, so please report this as a bug."]
    if is_sound(entry, ranking) and ranking.is_attack:
        return [
            f"Never ranked above its baseline, as its accuracy is only an upper bound: {reasons}."
        ]
    lead = "Its accuracy under attack is too high" if is_sound(entry, ranking) else "Unranked"
    return [f"{lead}: {reasons}. Measure it with {again} --protocol strong`."]


def rank_key(score: Score, baseline: Score, metric: str, held_back: bool) -> float:
    """Lower ranks higher; NaN is not ranked. A model that is held back stays below its baseline."""

    def value(of: Score) -> float:
        return float(-of["accuracy"] if metric == "accuracy" else of[metric])

    key = value(score)
    # With no interval, any excess of errors counts.
    errs_more = (score["nae"] if math.isnan(score["nae_low"]) else score["nae_low"]) > 1
    if metric == "rnae" and errs_more and key <= 1:
        return float(score["nae"])
    return (
        math.nextafter(value(baseline), math.inf) if held_back and key <= value(baseline) else key
    )
