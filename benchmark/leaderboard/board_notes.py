"""Notes about a whole board: wasted levels, missing intervals, and what its verdicts are about."""

from collections.abc import Iterator, Sequence
from itertools import product

from benchmark.leaderboard import rules
from benchmark.leaderboard.bootstrap import FEWEST_IMAGES
from benchmark.leaderboard.families import Competitor
from benchmark.leaderboard.rows import Scorer
from benchmark.leaderboard.saturation import saturation_note

type Lineup = Sequence[tuple[Competitor, Sequence[Competitor]]]

STUDY_DOI = "10.57237/j.se.2023.01.005"


def board_notes(scorer: Scorer, lineup: Lineup, *, advise_levels: bool) -> list[str]:
    notes = list(_saturation_notes(scorer, lineup)) if advise_levels else []
    entries = scorer.section.entries
    notes += _missing_intervals(scorer, lineup)
    if randomised := [entry.name for entry in entries if entry.checks and entry.checks.draws]:
        notes.append(
            f"Randomised: {', '.join(randomised)}. Accuracy is a mean over fresh random draws, "
            "which the attack did not see."
        )
    if any(entry.printed for entry in entries):
        notes.append(
            "These accuracies are copied, not measured: they are from Guo, Tang, Chen and Jia, "
            '"Adversarial Robustness Analysis of Attention Modules in Deep Neural Networks" '
            f"(2023), https://doi.org/{STUDY_DOI}. It has no per-image data, so no intervals."
        )
    elif scorer.contrasts.images < FEWEST_IMAGES:
        notes.append(f"Fewer than {FEWEST_IMAGES} images, so no intervals.")
    elif not scorer.by_family:
        notes.append(
            "Verdicts are about these checkpoints, not their architectures: "
            "another training seed moves RNAE too."
        )
    return notes


def _saturation_notes(scorer: Scorer, lineup: Lineup) -> Iterator[str]:
    section = scorer.section
    for (head, group), (name, threat) in product(lineup, section.threats.items()):
        sound = [e.name for each in group for e in each.members if rules.is_sound(e, threat)]
        note = saturation_note(
            name,
            threat,
            [scorer.contrasts.errors[model, name] for model in sound],
            section.classes,
            ranks_by_ratio=name == scorer.ranking and scorer.metric == "rnae",
        )
        if note:
            yield note if len(lineup) == 1 else f"Against {head.name}: {note}"


def _missing_intervals(scorer: Scorer, lineup: Lineup) -> Iterator[str]:
    for head, _ in lineup:
        drops = {t: scorer.contrasts.rates(head, (t,), "added") for t in scorer.section.threats}
        if slight := [t for t, drop in drops.items() if (drop.mean(1)[0, 1:] <= 0).any()]:
            mean = ", or for the mean," * (len(scorer.columns) > len(drops))
            yield (
                f"RNAE has no interval for {', '.join(slight)}{mean} since {head.name} may lose "
                "no accuracy there. Add images, raise the levels, or leave that out with --only."
            )
