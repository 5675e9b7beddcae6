"""The HTML report: one file that needs no network."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from benchmark.datasets.built_in import BUILT_IN
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.board_notes import STUDY_DOI
from benchmark.leaderboard.transfer import transfer_matrix
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.report import board_tables, wording
from benchmark.report.board_figures import board_figures
from benchmark.report.boards import boards_frame
from benchmark.report.examples import make_gallery
from benchmark.report.exports import table_csv, to_csv
from benchmark.report.latex import to_latex
from benchmark.report.listings import transfer_output
from benchmark.report.markup import html_grid
from benchmark.report.methods import methods_output
from benchmark.report.paper import group_tables
from benchmark.report.plot_style import figure_bytes, inline_svg
from benchmark.report.provenance import checks_table, provenance_tables
from benchmark.report.standings import standing_tables
from benchmark.store.runs import TRANSFER
from benchmark.workspace.files import write_atomically
from benchmark.workspace.layers import Workspace

FIGURE_FORMATS = ("png", "svg", "pdf")
_STUDY_URL = f"https://doi.org/{STUDY_DOI}"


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
    for at, board in enumerate(boards):
        section: dict[str, Any] = {
            "title": board.section.dataset,
            "plots": list(_plots(workspace, board, figures, f"s{at}")),
            "checks": checks_table(board),
            "provenance": list(provenance_tables(workspace, board)),
        }
        if board.run.protocol == TRANSFER:
            section["more"] = transfer_output(transfer_matrix(board)).tables()
        else:
            section |= _ranking(board)
            if board.section.dataset in BUILT_IN if examples is None else examples:
                try:
                    section["gallery"] = make_gallery(_of_models(board), workspace, data)
                except BenchError as error:
                    say(f"{board.section.dataset}: no example images. {error}")
        sections.append(section)
    page = _template().render(run=boards[0].run, sections=sections)
    write_atomically(out, page.encode())


def _of_models(board: Board) -> Board:
    return replace(board, by_family=False) if board.by_family else board


def _ranking(board: Board) -> dict[str, Any]:
    models = _of_models(board)
    groups = board.groups()
    return {
        "summary": _summary(board),
        "legend": wording.legend(board, details=False),
        "notes": board_tables.board_notes(board),
        "more": [
            *(table for _, rows in groups for table in board_tables.success_tables(board, rows)),
            *standing_tables(models),
        ],
        "models": _summary(models) if board.by_family else [],
        "models_legend": [wording.interval_term(models, models.comparisons), *models.notes[-1:]],
        "levels": [table for group in groups for table in board_tables.level_tables(board, *group)],
        "levels_legend": [wording.NAE, *board_tables.POWER_TERMS],
        "methods": methods_output([board]).document(),
    }


def _summary(board: Board) -> list[dict[str, Any]]:
    """Each group's table. It is saved with all its figures as CSV, and ready for a paper."""
    frame = boards_frame([board])
    return [
        {
            "table": board_tables.summary_table(board, baseline, rows),
            "csv": to_csv(frame[frame["baseline"] == baseline]),
            "latex": "\n".join(map(to_latex, group_tables(board, baseline, rows))),
        }
        for baseline, rows in board.groups()
    ]


def _plots(
    workspace: Workspace, board: Board, folder: Path | None, prefix: str
) -> Iterator[dict[str, Any]]:
    for at, (name, caption, figure) in enumerate(board_figures(workspace, board)):
        forms = {
            form: figure_bytes(figure, form) for form in (FIGURE_FORMATS if folder else ["svg"])
        }
        if folder:
            for form, content in forms.items():
                write_atomically(folder / f"{name}.{form}", content)
        inline = Markup(inline_svg(forms["svg"], f"{prefix}p{at}-"))
        about = {"name": name, "caption": caption, "inches": figure.get_figwidth()}
        yield about | {"svg": forms["svg"], "inline": inline}


def _template() -> jinja2.Template:
    def encoded(content: str | bytes) -> str:
        return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()

    def linked(note: str) -> Markup:
        link = f'<a href="{_STUDY_URL}">{_STUDY_URL}</a>'
        with_code = re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(note)))
        return Markup(with_code.replace(_STUDY_URL, link))

    pages = jinja2.Environment(loader=jinja2.PackageLoader("benchmark.report", ""), autoescape=True)
    pages.filters |= {"base64": encoded, "linked": linked, "csv": table_csv, "latex": to_latex}
    pages.filters["grid"] = lambda table: Markup(html_grid(table))
    pages.filters["file_name"] = lambda title: "-".join(re.findall(r"[a-z0-9]+", title.lower()))[
        :80
    ]
    return pages.get_template("page.html")
