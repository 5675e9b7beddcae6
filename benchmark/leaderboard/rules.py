"""Verdicts, who may be ranked, and the notes that say why."""

import math
from collections.abc import Mapping
from typing import Any

from benchmark.evaluation.results import Finding
from benchmark.store.runs import Entry
from benchmark.threats.threat import Threat

type Score = Mapping[str, Any]  # one model under one threat: rnae, nae, their bounds, mean accuracy

SEED_IT = "Draw its noise from torch's own generator, or turn that off in eval mode."
FREEZE_IT = "Turn off batch statistics in eval mode."


def side(low: float, high: float, neutral: float) -> str:
    """For a measure where lower is better. A missing interval is unsure."""
    return "better" if high < neutral else "worse" if low > neutral else "unsure"


def verdict(score: Score, by_nae: str) -> str:
    """`by_nae` is the side of NAE's uncorrected interval: a warning needs no correction."""
    by_rnae = side(score["rnae_low"], score["rnae_high"], 1)
    return "mixed" if {by_rnae, by_nae} == {"better", "worse"} else by_rnae


def why_mixed(threat: str, score: Score) -> str:
    if score["rnae"] < 1:
        cause = (
            "loses less than its baseline only because it has less to lose, and makes more errors"
        )
    else:
        cause = "loses more than its baseline, but starts higher and still makes fewer errors"
    return f"Mixed under {threat}: the model {cause} (NAE {score['nae']:.3f})."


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
        return [f"Not measured: {entry.shown_error}"]
    if not (found := findings(entry)):
        return []
    reasons = "; ".join(finding.reason for finding in found)
    again = f"`bench run --models {entry.name} --dataset {dataset}"
    if found[0].check in ("random", "batch"):
        fix = SEED_IT if found[0].check == "random" else FREEZE_IT
        return [f"Unranked: {reasons}. {fix} Then measure it with {again}`."]
    if not is_masked(entry):
        return [f"Unranked: {reasons}. The two should agree, so please report this as a bug."]
    if is_sound(entry, ranking) and ranking.is_attack:
        return [
            "Ranked only below the models that pass the checks, since masked gradients can hide "
            f"examples from any attack: {reasons}."
        ]
    lead = "The accuracy under attack is too high" if is_sound(entry, ranking) else "Unranked"
    return [f"{lead}: {reasons}. Measure it with {again} --protocol strong`."]


def weak_attack_notes(entry: Entry) -> list[str]:
    return [
        f"{threat} is too weak to show robustness: at {weak.level} it leaves {weak.accuracy:.0%} "
        f"of the first {weak.images} images, where pgd-margin leaves {weak.under_margin:.0%}."
        for threat, weak in entry.weak_attacks.items()
    ]


def rank_key(score: Score, metric: str, nae_low: float) -> float:
    """Lower ranks higher; NaN is not ranked. `nae_low` is the uncorrected bound."""
    key = float(-score["accuracy"] if metric == "accuracy" else score[metric])
    # With no interval, any excess of errors counts.
    errs_more = (score["nae"] if math.isnan(nae_low) else nae_low) > 1
    return float(score["nae"]) if metric == "rnae" and errs_more and key <= 1 else key
