"""RNAE by architecture: each seed, the family's interval, and the study's value."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchmark.report.figures import COLOURS, MARKERS, STYLE
from study.claims import corrected_side
from study.evidence import MODELS, RISK, THREATS, architecture

SEED = {"marker": "|", "color": "black", "markersize": 7, "linestyle": ""}
STUDY = {"marker": "x", "color": "#3a5fcd", "markersize": 5, "linestyle": ""}


def plotted(ours, printed):
    """{threat: rows of plain values}, which is all that the plot shows."""

    def row(depth, module, threat):
        name = architecture(depth, module)
        estimate = ours.rnae(name, threat)
        theirs = printed.by_seed(name, threat)[:, 0] if threat != "pgd" else []
        numbers = {
            "value": [estimate.value],
            "interval": estimate.interval(RISK) if module else [1, 1],
            "seeds": ours.by_seed(name, threat)[:, 0],
            "study": theirs if module else [],
        }
        rounded = {key: [round(float(x), 4) for x in values] for key, values in numbers.items()}
        return rounded | {"name": name, "verdict": corrected_side(estimate)}

    return {threat: [row(*model, threat) for model in MODELS] for threat in THREATS}


@mpl.rc_context(STYLE)
def draw(panels):
    names = [row["name"] for row in panels[THREATS[0]]]
    figure = Figure((10, 1.4 + 0.26 * len(names)), layout="constrained")
    for axes, threat in zip(figure.subplots(1, len(THREATS), sharey=True), THREATS, strict=True):
        axes.axvline(1, color="#999999", linewidth=0.8)
        for at, row in enumerate(panels[threat]):
            colour = COLOURS[row["verdict"]]
            axes.hlines(at, *row["interval"], color=colour, linewidth=1.6)
            axes.plot(row["value"], [at], MARKERS[row["verdict"]], color=colour, markersize=5)
            for key, look in (("seeds", SEED), ("study", STUDY)):
                axes.plot(row[key], [at] * len(row[key]), **look)
        axes.set(title=threat, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    figure.supxlabel(
        "RNAE against the plain ResNet (lower is better). "
        "Intervals cover seeds and images, and are corrected for the number of comparisons.",
        size=9,
    )
    sides = ("better", "worse", "unsure")
    keys = [Line2D([], [], color=COLOURS[v], marker=MARKERS[v], label=v) for v in sides]
    keys += [Line2D([], [], label="one seed", **SEED), Line2D([], [], label="the study", **STUDY)]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure
