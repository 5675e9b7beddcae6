"""The generated blocks of docs/study.md, as Markdown."""

import math

from study.claims import RIVALS, claims, verdict
from study.evidence import MODELS, MODULES, SEEDED_DEPTH, THEIR_ATTACK, THEIR_THREATS, architecture


def markdown(header, rows):
    rule = [
        "---:" if all(not row[at][:1].isalpha() for row in rows) else "---"
        for at in range(len(header))
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, rule, *rows])


def _interval(row, threat):
    low, high = row[f"{threat}:rnae_low"], row[f"{threat}:rnae_high"]
    return "" if math.isnan(low) or low == high else f"{low:.3f}-{high:.3f}"


def _seeded(evidence):
    return {m.upper(): evidence.ours.loc[architecture(SEEDED_DEPTH, m)] for m in MODULES}


def summary(evidence):
    """What the corrected board says of each threat."""
    seeded, lines = _seeded(evidence), []
    for threat in evidence.threats:
        by_verdict = {}
        for module, row in seeded.items():
            by_verdict.setdefault(row[f"{threat}:verdict"], []).append(module)
        cells = (", ".join(by_verdict.get(kind, ())) or "none" for kind in ("better", "worse"))
        rest = [m for kind in by_verdict.keys() - {"better", "worse"} for m in by_verdict[kind]]
        lines.append([threat, *cells, ", ".join(sorted(rest)) or "none"])
    counts = " to ".join(map(str, sorted({int(row["seeds"]) for row in seeded.values()})))
    return (
        f"At depth {SEEDED_DEPTH}, with {counts} training seeds each, on "
        f"{evidence.board['images']:,} test images, and corrected for "
        f"{evidence.board['comparisons']} comparisons:\n\n"
        + markdown(["threat", "more robust than plain", "less robust", "not settled"], lines)
    )


def claims_table(evidence):
    def judged(parts):
        return f"{verdict(parts)} ({parts.count(True)}, {parts.count(False)}, {parts.count(None)})"

    by_attack = [claims(evidence, attack) for attack in evidence.attacks]
    rows = [
        [str(number), claim, *(judged(each[claim]) for each in by_attack)]
        for number, claim in enumerate(by_attack[0], 1)
    ]
    return markdown(["#", "claim", *(f"with {attack}" for attack in evidence.attacks)], rows)


def overall_table(evidence):
    def cell(rival, attack):
        row = evidence.against_sk(rival, attack)
        return f"{row['mean:rnae']:.3f} ({_interval(row, 'mean')})"

    rows = [[m.upper(), *(cell(m, attack) for attack in evidence.attacks)] for m in RIVALS]
    return markdown(["against SK", *(f"with {attack}" for attack in evidence.attacks)], rows)


def ruled_out_table(evidence):
    """The favourable end of each interval, beside the study's gain where that lies beyond it."""

    def cell(module, row, threat):
        most = 1 - row[f"{threat}:rnae_low"]
        text = f"{most:z.1%}, {100 * row[f'{threat}:gap_high']:z.1f} points"
        if threat in THEIR_THREATS:
            name = architecture(SEEDED_DEPTH, module.lower())
            claimed = 1 - evidence.printed.loc[name, f"{threat}:rnae"]
            text += f" (study: {claimed:.1%})" if claimed > max(0, most) else ""
        return text

    rows = [
        [module, *(cell(module, row, threat) for threat in evidence.threats)]
        for module, row in _seeded(evidence).items()
    ]
    return markdown(["module", *evidence.threats], rows)


def power_table(evidence):
    seeded = evidence.ours.loc[[architecture(SEEDED_DEPTH, module) for module in MODULES]]
    rows = []
    for threat in evidence.threats:
        theirs = threat if threat in THEIR_THREATS else THEIR_ATTACK
        claimed = 1 - evidence.printed.loc[seeded.index, f"{theirs}:rnae"].min()
        spread = (seeded[f"{threat}:accuracy_sd"] ** 2).mean() ** 0.5
        detectable = f"{seeded[f'{threat}:detectable'].median():.1%}"
        rows.append([threat, f"{100 * spread:.1f}", detectable, f"{claimed:.1%}"])
    header = ["threat", "spread between seeds, points", "detectable gain", "study's largest gain"]
    return markdown(header, rows)


def threat_table(evidence, threat):
    def cells(row):
        clean, *levels = (
            f"{100 * row[key]:.1f}"
            for key in ["clean", *(f"{threat}:{level}" for level in evidence.levels(threat))]
        )
        return [f"{clean}; {', '.join(levels)}", f"{row[f'{threat}:rnae']:.3f}"]

    rows = []
    for depth, module in MODELS:
        name = architecture(depth, module)
        ours = evidence.ours.loc[name]
        judged = [_interval(ours, threat), ours[f"{threat}:verdict"] if module else "baseline"]
        rows.append([name, *cells(evidence.printed.loc[name]), *cells(ours), *judged])
    header = ["model", "study's accuracy", "study's RNAE", "our accuracy", "our RNAE"]
    return markdown([*header, "interval", "verdict"], rows)
