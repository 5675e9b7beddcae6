"""How the plots look and are saved. One figure serves the page and a paper's column."""

import io
import re
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

COLUMN = 3.4  # inches
FONT = 7  # points
INK, GRID = "#1d232a", "#9aa1a9"
COLOURS = {"better": "#007a5e", "worse": "#c8411b", "mixed": "#8a6400", "unsure": "#5f6771"}
COLOURS["unknown"] = COLOURS["unsure"]
# Shapes and dashes repeat what the colours say, so that a figure can be read in grey.
MARKERS = {"better": "<", "worse": ">", "mixed": "D", "unsure": "o", "unknown": "x"}
_SERIES = ("#0072b2", "#d55e00", "#009e73", "#b0508a", "#b07d00", "#3d9bd1", "#7a5cc7")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
LOOKS: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "linestyle": _DASHES[at % len(_DASHES)]}
    for at, (colour, marker) in enumerate(zip((INK, *_SERIES), "os^Dv<>P", strict=True))
]
_CSS_NAMES = {INK: "ink", GRID: "grid"} | {colour: name for name, colour in COLOURS.items()}
_CSS_NAMES |= {colour: f"series{at}" for at, colour in enumerate(_SERIES)}
STYLE: Any = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "text.usetex": False,
    "svg.hashsalt": "bench",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": FONT,
    "axes.titlesize": FONT + 1,
    "axes.titley": 1.0,  # spares a slow search for room
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "legend.frameon": False,
    "savefig.bbox": None,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
}
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class Plot(Figure):
    """It shows itself in a notebook, though pyplot has never heard of it."""

    def _repr_svg_(self) -> str:
        return figure_bytes(self, "svg").decode()


def text_inches(texts: list[str]) -> float:
    """The width of the widest."""
    font = FontProperties(family="DejaVu Sans", size=FONT)
    longest = sorted(texts, key=len)[-3:]
    widths = (text_to_path.get_text_width_height_descent(t, font, False)[0] for t in longest)
    return max(widths, default=0) / 72


def one_panel(height: float, left: float, bottom: float, top: float = 0.25) -> tuple[Plot, Axes]:
    """In inches. Margins are given, since matplotlib's own layout would take most of the time."""
    width, whole = max(COLUMN, left + 1.7), bottom + height + top
    figure = Plot((width, whole))
    axes = figure.add_axes(
        (left / width, bottom / whole, 1 - (left + 0.18) / width, height / whole)
    )
    return figure, axes


def figure_bytes(figure: Figure, form: str) -> bytes:
    content = io.BytesIO()
    with mpl.rc_context(STYLE):
        figure.savefig(
            content, format=form, dpi=300, metadata=_NO_DATE[form], transparent=form == "svg"
        )
    return content.getvalue()


def inline_svg(svg: bytes, prefix: str) -> str:
    """For a page that holds several: with ids of its own, and colours that CSS can change."""

    def themed(found: re.Match[str]) -> str:
        return f"var(--{_CSS_NAMES[found[0]]})" if found[0] in _CSS_NAMES else found[0]

    def rewritten(tag: re.Match[str]) -> str:
        unique = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag[0])
        return re.sub(r"(?<=: )#[0-9a-f]{6}", themed, unique)

    text = svg.decode()
    text = re.sub(r"(?s)<metadata>.*?</metadata>", "", text[text.index("<svg") :], count=1)
    return re.sub(r"<[^>]+>", rewritten, text)
