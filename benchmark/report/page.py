"""The HTML report: one file that needs no network."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from benchmark.errors import BenchError
from benchmark.files import write_atomically
from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.transfer import matching_transfer, transfer_matrix
from benchmark.messages import say
from benchmark.report.boards import board_tables
from benchmark.report.examples import make_gallery
from benchmark.report.figures import accuracy_plot, figure_bytes, forest_plot, heat_map
from benchmark.report.formats import Table
from benchmark.report.listings import transfer_title
from benchmark.store.outcomes import read_outcomes
from benchmark.store.runs import TRANSFER
from benchmark.workspace import Workspace

FIGURE_FORMATS = ("png", "svg", "pdf")


def write_report(
    workspace: Workspace,
    boards: list[Board],
    out: Path,
    *,
    figures: Path | None = None,
    data: str | Path | None = None,
    examples: bool = True,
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
            "checks": _checks(board),
            "provenance": list(_provenance(workspace, board)),
        }
        if examples and is_ranking:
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
        yield f"{dataset}-transfer", transfer_title(matrix), heat_map(matrix)


def _checks(board: Board) -> Table | None:
    rows = []
    for entry in board.section.entries:
        if checks := entry.checks:
            art = checks.cross_check
            counts = [art.level, str(art.robust), str(art.fooled_by_art)] if art else ["-"] * 3
            result = "; ".join(finding.reason for finding in rules.findings(entry)) or "passed"
            rows.append([entry.name, str(checks.images), *counts, result])
    header = ["model", "images", "level", "robust by our path", "of those, fooled by ART", "result"]
    return Table("The ART cross-check and the masking checks", header, rows) if rows else None


def _provenance(workspace: Workspace, board: Board) -> Iterator[Table]:
    section, models = board.section, []
    setups: dict[str, None] = {}
    for entry in section.entries:
        if card := entry.card:
            origin = card.origin
            source = origin.file or "a module in memory"
            if origin.recipe:
                recipe, epochs = origin.recipe.get("name"), origin.recipe.get("epochs")
                source = f"{recipe}, {epochs} epochs, seed {origin.seed}"
            scaling = f"{list(card.normalization.mean)} / {list(card.normalization.std)}"
            models.append([card.name, card.architecture, source, scaling, (card.sha256 or "")[:16]])
        for series in entry.outcomes.values():
            for file in series.files:
                made = read_outcomes(workspace, series.key, file).provenance
                versions = ", ".join(f"{name} {v}" for name, v in made["versions"].items())
                setups[
                    f"Measured on {made['time'][:10]}, on {made['device']}, with {versions}."
                ] = None
    if models:
        header = ["model", "architecture", "origin", "mean / std", "weights' SHA-256"]
        cards = [entry.card for entry in section.entries if entry.card and entry.card.description]
        yield Table("Models", header, models, [f"{c.name}: {c.description}" for c in cards])
    threats = [
        [name, ", ".join(threat.levels), str(threat.repeats), "; ".join(map(_stage, threat.stages))]
        for name, threat in section.threats.items()
    ]
    notes = [f"Seed {board.run.seed}. Test set hash {section.data[:16]}.", *setups]
    yield Table("Threats", ["threat", "levels", "repeats", "method"], threats, notes)


def _stage(stage: Any) -> str:
    return ", ".join([stage.method, *(f"{key} = {value}" for key, value in stage.settings.items())])
