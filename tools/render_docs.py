"""Write the tables and the plot in the docs from results/. With --check, only report stale ones."""

import re
import sys

from benchmark.leaderboard.board import make_boards
from benchmark.report.boards import summary_table
from benchmark.report.figures import figure_bytes, forest_plot
from benchmark.report.formats import Output, Table, percent
from benchmark.store.runs import ZOO, read_run
from benchmark.workspace import SHIPPED_ROOT, Workspace
from benchmark.zoo.catalog import read_zoo

BASELINE = "resnet18"


def markdown(table: Table) -> str:
    untitled = Table("", table.header, table.rows)
    return Output(lambda: [untitled], list, list).text("markdown")


def render(check: bool) -> list[str]:
    workspace = Workspace(SHIPPED_ROOT)
    (board,) = make_boards(workspace, read_run(workspace, ZOO))
    rows = dict(board.groups())[BASELINE]
    cards = [model.card for model in read_zoo(workspace).values() if model.shipped]
    zoo = [
        [
            c.name,
            c.dataset,
            c.origin.recipe["name"],
            c.baseline,
            percent(c.origin.clean_accuracy, ".2f"),
        ]
        for c in cards
    ]
    blocks = {
        "README.md": ("board", summary_table(board, BASELINE, rows, [])),
        "docs/training.md": (
            "zoo",
            Table("", ["model", "dataset", "recipe", "baseline", "clean, %"], zoo),
        ),
    }
    stale = []
    for name, (marker, table) in blocks.items():
        path = SHIPPED_ROOT / name
        old = path.read_text(encoding="utf-8")
        before, _, after = re.split(f"<!-- /?{marker} -->\n", old)
        new = f"{before}<!-- {marker} -->\n{markdown(table)}<!-- /{marker} -->\n{after}"
        if new != old:
            stale.append(name)
            if not check:
                path.write_text(new, encoding="utf-8")
    if not check:
        plot = figure_bytes(forest_plot(board, BASELINE, rows), "png")
        (SHIPPED_ROOT / "docs/rnae.png").write_bytes(plot)
    return stale


if __name__ == "__main__":
    checking = "--check" in sys.argv
    if (changed := render(checking)) and checking:
        sys.exit(f"Stale: {', '.join(changed)}. Run python tools/render_docs.py")
