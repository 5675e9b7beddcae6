"""The tables of docs/study.md."""

import numpy as np

from benchmark.leaderboard.seed_study import MOST_SEEDS
from benchmark.report.tables import Table, percent
from study.claims import claims, corrected_side, verdict
from study.evidence import (
    MODELS,
    MODULES,
    NOISES,
    PGDS,
    RISK,
    SEEDED_DEPTH,
    THREATS,
    architecture,
    lead,
)


def _accuracies(evidence, depth, module, threat):
    seeds = evidence.errors[architecture(depth, module), threat]
    clean, *levels = np.mean([[each.clean_accuracy, *each.accuracy] for each in seeds], 0)
    return f"{percent(clean)}; {', '.join(map(percent, levels))}"


def _point(evidence, depth, module, threat):
    return float(evidence.by_seed(architecture(depth, module), threat)[:, 0].mean())


def threat_table(ours, printed, threat):
    beside = threat != "pgd"  # the study has no such attack
    rows = []
    for depth, module in MODELS:
        row = [architecture(depth, module)]
        for source in (printed, ours) if beside else (ours,):
            cell = (source, depth, module, threat)
            row += [_accuracies(*cell), f"{_point(*cell):.3f}"]
        estimate = ours.rnae(architecture(depth, module), threat)
        interval = "{:.3f}-{:.3f}".format(*estimate.interval(RISK))
        rows.append(row + ([interval, corrected_side(estimate)] if module else ["", "baseline"]))
    theirs = ["study's accuracy", "study's RNAE"] * beside
    return Table("", ["model", *theirs, "our accuracy", "our RNAE", "interval", "verdict"], rows)


def claims_table(ours):
    def judged(parts):
        return f"{verdict(parts)} ({parts.count(True)}, {parts.count(False)}, {parts.count(None)})"

    by_attack = [claims(ours, pgd) for pgd in PGDS]
    rows = [
        [str(number), claim, *(judged(each[claim]) for each in by_attack)]
        for number, claim in enumerate(by_attack[0], 1)
    ]
    return Table("", ["#", "claim", *(f"with {pgd}" for pgd in PGDS)], rows)


def overall_table(ours):
    def cell(rival, pgd):
        estimate = lead(ours, "sk", rival, (pgd, *NOISES))
        return "{:+.3f} ({:+.3f} to {:+.3f})".format(estimate.value, *estimate.interval(RISK))

    rows = [[m.upper(), *(cell(m, pgd) for pgd in PGDS)] for m in MODULES if m != "sk"]
    return Table("", ["SK minus", *(f"with {pgd}" for pgd in PGDS)], rows)


def seeds_table(ours):
    rows = []
    for threat in THREATS:
        seeds, modules, p = ours.variance_parts(threat)
        apart = ours.seeds_told_apart(threat)
        cells = [f"{seeds:.3f}", f"{modules:.3f}", f"{p:.2g}", f"{sum(apart)} of {len(apart)}"]
        rows.append([threat, *cells])
    header = ["threat", "seed effect", "module effect", "p", "same-architecture pairs told apart"]
    return Table("", header, rows)


def power_table(ours, printed):
    def needed(threat, effect):
        return f"{effect:.3f}: {ours.seeds_needed(threat, effect) or f'over {MOST_SEEDS:,}'}"

    rows = []
    for threat in THREATS:
        seeds = len(ours.losses(architecture(SEEDED_DEPTH), threat))
        seen = [f"{ours.smallest_effect(threat, count):.3f}" for count in (seeds, 1)]
        theirs = "pgd-paper" if threat == "pgd" else threat
        gains = [1 - _point(printed, *model, theirs) for model in MODELS if model[1]]
        claimed = np.quantile([gain for gain in gains if gain > 0], [1, 0.5, 0])
        rows.append([threat, *seen, *(needed(threat, effect) for effect in claimed)])
    header = ["threat", "visible at depth 18", "visible at 34 and 50"]
    header += [f"{size} claimed gain: seeds" for size in ("largest", "median", "smallest")]
    return Table("", header, rows)
