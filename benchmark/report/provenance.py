"""Tables that say where a run's numbers came from: its checks, models, threats and versions."""

from collections.abc import Iterator

from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board
from benchmark.report.tables import Table
from benchmark.store.outcomes import read_outcomes
from benchmark.threats.threat import Stage
from benchmark.workspace.layers import Workspace


def checks_table(board: Board) -> Table | None:
    rows = []
    for entry in board.section.entries:
        if checks := entry.checks:
            art = checks.cross_check
            counts = [art.level, str(art.robust), str(art.fooled_by_art)] if art else ["-"] * 3
            result = "; ".join(finding.reason for finding in rules.findings(entry)) or "passed"
            rows.append([entry.name, str(checks.images), *counts, result])
    header = ["model", "images", "level", "robust by our path", "of those, fooled by ART", "result"]
    return Table("The ART cross-check and the masking checks", header, rows) if rows else None


def provenance_tables(workspace: Workspace, board: Board) -> Iterator[Table]:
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


def _stage(stage: Stage) -> str:
    return ", ".join([stage.method, *(f"{key} = {value}" for key, value in stage.settings.items())])
