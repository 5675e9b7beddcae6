"""Write the tables and the plot in the docs from results/. With --check, only name stale ones."""

import hashlib
import io
import re
import sys
import tomllib
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from benchmark import api
from study import tables
from study.evidence import SEEDS, THEIR_THREATS, Evidence

ROOT = Path(__file__).resolve().parents[1]
PLOT, PLOT_COLUMNS = "docs/rnae.png", 3


def zoo_table():
    def recipe(name):
        card = tomllib.loads((ROOT / "models" / f"{name}.toml").read_text(encoding="utf-8"))
        return card["origin"]["recipe"]["name"]

    rows = [
        [m.name, m.dataset, recipe(m.name), m.baseline, f"{100 * m.clean:.2f}"]
        for m in api.models(workspace=ROOT).itertuples()
        if m.shipped
    ]
    return tables.markdown(["model", "dataset", "recipe", "baseline", "clean, %"], rows)


def board_block(evidence):
    """The finding and the table, as `bench leaderboard seeds --format markdown` prints them."""
    finding, _, table, *_ = evidence.seeds.text("markdown").split("\n\n")
    return f"{finding}\n\n{table}\n"


def with_blocks(page, by_marker):
    """Each block goes between `<!-- marker -->` and `<!-- /marker -->`."""
    for marker, block in by_marker.items():
        before, _, after = re.split(f"<!-- /?{marker} -->\n", page)
        page = f"{before}<!-- {marker} -->\n{block}<!-- /{marker} -->\n{after}"
    return page


def plot(comment):
    """The report's plots of RNAE, side by side."""
    panels = []
    for name, figure in api.figures(SEEDS, workspace=ROOT).items():
        if name.endswith("-rnae"):
            figure.savefig(content := io.BytesIO(), format="png", dpi=160)
            panels.append(Image.open(content))
    columns = 2 if len(panels) == 4 else PLOT_COLUMNS
    width, height = panels[0].size
    sheet = Image.new("RGB", (width * columns, height * -(-len(panels) // columns)), "white")
    for at, panel in enumerate(panels):
        sheet.paste(panel, (width * (at % columns), height * (at // columns)))
    info = PngInfo()
    info.add_text("Comment", comment)
    sheet.save(content := io.BytesIO(), "png", pnginfo=info, optimize=True)
    return content.getvalue()


def stale_files():
    """{name: new content}"""
    evidence = Evidence(ROOT)
    pages = {
        "README.md": {"board": board_block(evidence)},
        "docs/training.md": {"zoo": zoo_table()},
        "docs/study.md": {
            "summary": tables.summary(evidence),
            "claims": tables.claims_table(evidence),
            "overall": tables.overall_table(evidence),
            "ruled-out": tables.ruled_out_table(evidence),
            "power": tables.power_table(evidence),
            **{threat: tables.threat_table(evidence, threat) for threat in THEIR_THREATS},
        },
    }
    stale = {}
    for name, by_marker in pages.items():
        old = (ROOT / name).read_text(encoding="utf-8")
        if (new := with_blocks(old, by_marker)) != old:
            stale[name] = new.encode()

    # A plot's bytes change with matplotlib's version, so it carries a hash of what it shows.
    shown = evidence.seeds.frame().filter(regex="^name$|:rnae").round(3).to_csv(lineterminator="\n")
    digest = hashlib.sha256(shown.encode()).hexdigest()
    with Image.open(ROOT / PLOT) as old_plot:
        if old_plot.info.get("Comment") != digest:
            stale[PLOT] = plot(digest)
    return stale


if __name__ == "__main__":
    stale = stale_files()
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(stale)}. Run python tools/render_docs.py")
    for name, content in stale.items():
        (ROOT / name).write_bytes(content)
