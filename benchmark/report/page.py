"""The HTML report: one file that needs no network."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from benchmark.datasets.built_in import BUILT_IN
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.transfer import matching_transfer, transfer_matrix
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.report.boards import board_tables
from benchmark.report.examples import make_gallery
from benchmark.report.figures import accuracy_plot, figure_bytes, forest_plot, heat_map
from benchmark.report.listings import transfer_notes, transfer_title
from benchmark.report.provenance import checks_table, provenance_tables
from benchmark.store.runs import TRANSFER
from benchmark.workspace.files import write_atomically
from benchmark.workspace.layers import Workspace

FIGURE_FORMATS = ("png", "svg", "pdf")


def write_report(
    workspace: Workspace,
    boards: list[Board],
    out: Path,
    *,
    figures: Path | None = None,
    data: str | Path | None = None,
    examples: bool | None = None,
) -> None:
    if out.suffix.lower() not in (".html", ".htm"):  # also keeps a slip from replacing a card
        raise BenchError(f"--out must end in .html, not {out}. --figures exports the plots.")
    sections = []
    for board in boards:
        plots = []
        for name, caption, figure in _figures(workspace, board):
            forms = {
                form: figure_bytes(figure, form)
                for form in (FIGURE_FORMATS if figures else ["svg"])
            }
            plots.append({"caption": caption, "svg": forms["svg"], "inches": figure.get_figwidth()})
            for form, content in forms.items() if figures else ():
                write_atomically(Path(figures or "", f"{name}.{form}"), content)
        is_ranking = board.run.protocol != TRANSFER
        section: dict[str, Any] = {
            "title": board.section.dataset,
            "summary": list(board_tables(board)) if is_ranking else [],
            "details": list(board_tables(board, details=True))[:-1],
            "plots": plots,
            "checks": checks_table(board),
            "provenance": list(provenance_tables(workspace, board)),
        }
        if is_ranking and (board.section.dataset in BUILT_IN if examples is None else examples):
            try:
                section["gallery"] = make_gallery(board, workspace, data)
            except BenchError as error:
                say(f"{board.section.dataset}: no example images. {error}")
        sections.append(section)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("benchmark.report", ""), autoescape=True)
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = pages.get_template("page.html").render(run=boards[0].run, sections=sections)
    write_atomically(out, page.encode())


def _figures(workspace: Workspace, board: Board) -> Iterator[tuple[str, str, Figure]]:
    dataset = board.section.dataset
    if board.run.protocol != TRANSFER:
        for baseline, rows in board.groups():
            for kind, caption, plot in (
                ("rnae", f"RNAE against {baseline}", forest_plot),
                ("accuracy", f"Accuracy at each level, in the group of {baseline}", accuracy_plot),
            ):
                yield f"{dataset}-{baseline}-{kind}", caption, plot(board, baseline, rows)
    if transfer := matching_transfer(workspace, board):
        matrix = transfer_matrix(transfer)
        caption = " ".join([f"{transfer_title(matrix)}.", *transfer_notes(matrix)])
        yield f"{dataset}-transfer", caption, heat_map(matrix)
