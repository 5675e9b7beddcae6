"""Write the tables and the plots in the docs from results/. With --check, only name stale ones."""

import io
import re
import sys

from PIL import Image

from benchmark.leaderboard.board import make_boards
from benchmark.report.families import families_output
from benchmark.report.markup import to_markdown
from benchmark.report.tables import Table, percent
from benchmark.store.runs import ZOO, read_run
from benchmark.workspace.hashing import fingerprint
from benchmark.workspace.layers import SHIPPED_ROOT, Workspace
from benchmark.zoo.catalog import read_zoo
from study import plots, tables
from study.evidence import THREATS, evidence_from, read_errors

SEEDS = "seeds"


def zoo_table(workspace):
    cards = [model.card for model in read_zoo(workspace).values() if model.shipped]
    rows = [
        [
            c.name,
            c.dataset,
            c.origin.recipe["name"],
            c.baseline,
            percent(c.origin.clean_accuracy, ".2f"),
        ]
        for c in cards
    ]
    return Table("", ["model", "dataset", "recipe", "baseline", "clean, %"], rows)


def with_tables(page, by_marker):
    """Each table goes between `<!-- marker -->` and `<!-- /marker -->`."""
    for marker, table in by_marker.items():
        untitled = Table("", table.header, table.rows)
        markdown = to_markdown(untitled)
        before, _, after = re.split(f"<!-- /?{marker} -->\n", page)
        page = f"{before}<!-- {marker} -->\n{markdown}<!-- /{marker} -->\n{after}"
    return page


def stale_files():
    """{name: new content}"""
    workspace = Workspace(SHIPPED_ROOT)
    ours = evidence_from(read_errors(workspace, [ZOO, SEEDS], "compact"))
    printed = evidence_from(read_errors(workspace, ["published"]))
    board, _ = families_output(make_boards(workspace, read_run(workspace, SEEDS))).tables()
    pages = {
        "README.md": {"board": board},
        "docs/training.md": {"zoo": zoo_table(workspace)},
        "docs/study.md": {
            "claims": tables.claims_table(ours),
            "overall": tables.overall_table(ours),
            "seeds": tables.seeds_table(ours),
            "power": tables.power_table(ours, printed),
            **{threat: tables.threat_table(ours, printed, threat) for threat in THREATS},
        },
    }
    stale = {}
    for name, by_marker in pages.items():
        old = (SHIPPED_ROOT / name).read_text(encoding="utf-8")
        if (new := with_tables(old, by_marker)) != old:
            stale[name] = new.encode()

    # A plot's bytes change with matplotlib's version, so it carries a hash of what it shows.
    panels, name = plots.plotted(ours, printed), "docs/rnae.png"
    with Image.open(SHIPPED_ROOT / name) as old_plot:
        if old_plot.info.get("Comment") != fingerprint(panels):
            content = io.BytesIO()
            plots.draw(panels).savefig(content, dpi=160, metadata={"Comment": fingerprint(panels)})
            stale[name] = content.getvalue()
    return stale


if __name__ == "__main__":
    stale = stale_files()
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(stale)}. Run python tools/render_docs.py")
    for name, content in stale.items():
        (SHIPPED_ROOT / name).write_bytes(content)
