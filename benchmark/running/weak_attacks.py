"""Whether a user's attack leaves far more than `pgd-margin` does, on the same images."""

from benchmark.evaluation.results import Yardstick
from benchmark.store.outcomes import read_series
from benchmark.store.runs import Series, WeakAttack
from benchmark.threats.threat import Threat
from benchmark.workspace.layers import Workspace

# Far more is the first gap, or the second if it also doubles the accuracy.
WIDE_GAP, DOUBLING_GAP = 0.10, 0.05


def weak_attack(
    workspace: Workspace, threat: Threat, series: Series, yardstick: Yardstick
) -> WeakAttack | None:
    """At the level with the widest such gap."""
    outcomes = read_series(workspace, series.key, series.files[:1], yardstick.images)
    by_level = zip(threat.levels, outcomes.correct.mean((0, 2)), yardstick.accuracy, strict=True)
    weak = [
        WeakAttack(level=level, images=yardstick.images, accuracy=left, under_margin=least)
        for level, left, least in by_level
        if round(left - least, 9) > min(WIDE_GAP, max(DOUBLING_GAP, least))
    ]
    return max(weak, key=lambda each: each.accuracy - each.under_margin, default=None)
