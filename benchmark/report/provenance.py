"""Where a run's numbers came from: its checks, models, threats, versions and command."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from benchmark.leaderboard import rules
from benchmark.leaderboard.board import Board
from benchmark.report.tables import Table
from benchmark.report.wording import levels_phrase
from benchmark.store.outcomes import OutcomeFile, read_outcomes
from benchmark.store.runs import FOLDERS, TRANSFER
from benchmark.threats.methods import CURVE
from benchmark.threats.protocol import CUSTOM, is_built_in, read_protocol
from benchmark.threats.threat import Stage
from benchmark.workspace.layers import Workspace
from benchmark.zoo.cards import Origin

_MASKING = "Attacks that follow the gradient miss examples. Measure with --protocol strong."
# check: (what a failure means, what to do)
_CHECKS = {
    "random": ("the model's randomness cannot be seeded", rules.SEED_IT),
    "batch": ("an answer depends on the other images in its batch", rules.FREEZE_IT),
    "gradient": ("the gradient is zero or missing", _MASKING),
    "slopes": ("the gradient disagrees with how the output really changes", _MASKING),
    "unbounded": ("the attack fails even with no limit on the change", _MASKING),
    "independent": ("attacks that do not use its gradient beat those that do", _MASKING),
    "art": ("a second library fools images that our attack did not", "Please report this bug."),
}


def shareable(text: str) -> str:
    """Without the folders of any absolute path, which may hold a user's name."""
    return FOLDERS.sub("", text.replace(f"{Path.home()}/", "~/"))


def repeat_command(board: Board) -> str | None:
    """None for figures that were copied, and for what only Python can pass."""
    run = board.run
    section = next(each for each in run.sections if each.dataset == board.section.dataset)
    origins = (entry.card.origin for entry in section.entries if entry.card)
    if board.is_printed or run.protocol == CUSTOM or any(map(_was_in_memory, origins)):
        return None
    command = run.protocol if run.protocol in (TRANSFER, CURVE) else "run"
    options = {"--models": ",".join(e.name for e in section.entries), "--dataset": section.dataset}
    if command == "run":
        options |= {"--protocol": run.protocol, "--rank-by": run.rank_by}
        if is_built_in(run.protocol):  # which may have gained a threat since
            today = read_protocol(run.protocol)[1].threats.keys()
            options["--only"] = ",".join(section.threats) * (section.threats.keys() < today)
    elif command == TRANSFER:
        options["--eps"] = next(iter(section.threats.values())).levels[0]
    else:
        curve = section.threats[CURVE]
        options |= {"--norm": curve.stages[0].settings["norm"], "--levels": ",".join(curve.levels)}
    options |= {"--images": str(section.images), "--seed": str(run.seed)} | run.options
    words = [shareable(word) for pair in options.items() if pair[1] for word in pair]
    return shlex.join(["bench", command, *words])


def _was_in_memory(origin: Origin) -> bool:
    return not (origin.file or origin.recipe)


def checks_table(board: Board) -> Table | None:
    rows = []
    failed: dict[str, tuple[str, str]] = {}
    for entry in board.section.entries:
        if checks := entry.checks:
            art = checks.cross_check
            counts = [art.level, str(art.robust), str(art.fooled_by_art)] if art else ["-"] * 3
            found = rules.findings(entry)
            failed |= {each.check: _CHECKS[each.check] for each in found if each.check in _CHECKS}
            result = "; ".join(f"{each.check}: {each.reason}" for each in found) or "passed"
            rows.append([entry.name, result, str(checks.images), *counts])
    header = ["model", "result", "images", "ε", "survive our PGD", "of those, fooled by ART"]
    notes = [
        "A model can seem robust only because it hides its gradient from the attack. Each is "
        "checked for that on a sample of images, and a second library, ART, attacks the images "
        "that survive our PGD.",
        *(
            f"A failed `{name}` check means that {what}. {fix}"
            for name, (what, fix) in failed.items()
        ),
    ]
    return Table("Checks for gradient masking", header, rows, notes) if rows else None


def provenance_tables(workspace: Workspace, board: Board) -> Iterator[Table]:
    section = board.section
    threats = [
        [name, levels_phrase(t), str(t.repeats), "; ".join(map(stage_phrase, t.stages))]
        for name, t in section.threats.items()
    ]
    notes = [
        f"{section.dataset}, the first {board.images:,} test images (hash {section.data[:16]})."
    ]
    notes += setups(workspace, board)
    if command := repeat_command(board):
        notes.append("With the same models and protocol, this command repeats the run:")
    elif not board.is_printed:
        notes.append("The run was made from Python objects, so no command repeats it.")
    header = ["threat", "levels", "repeats", "method"]
    yield Table("Threats and versions", header, threats, notes, verbatim=command or "")
    models, notes = [], []
    for card in (entry.card for entry in section.entries if entry.card):
        origin = card.origin
        source = [origin.file or "a module in memory"]
        if origin.recipe:
            source = [str(origin.recipe.get("name")), f"{origin.recipe.get('epochs')} epochs"]
        numbers = {"seed": origin.seed, "epoch": origin.epoch}
        source += [f"{name} {value}" for name, value in numbers.items() if value is not None]
        scaling = f"{list(card.normalization.mean)} / {list(card.normalization.std)}"
        made = [shareable(card.architecture), shareable(", ".join(source))]
        models.append([card.name, *made, scaling, (card.sha256 or "")[:16]])
        notes += [f"{card.name}: {shareable(card.description)}"] if card.description else []
    if models:
        header = ["model", "architecture", "origin", "mean / std", "weights' SHA-256"]
        yield Table("Models", header, models, notes)


def setups(workspace: Workspace, board: Board) -> list[str]:
    """Each day's device and versions. The board has read the first day's of each series already."""
    made = [errors.provenance for errors in board.errors.values() if errors.provenance]
    for entry in board.section.entries:
        for series in entry.outcomes.values():
            days: dict[str, str] = {}
            for file in filter(None, map(OutcomeFile.named, series.files)):
                days.setdefault(file.written[:8], file.name)
            later = list(days.values())[1:]
            made += [read_outcomes(workspace, series.key, name).provenance for name in later]
    return sorted(
        {
            f"Measured on {each['time'][:10]}, on {each['device']}, with "
            f"{', '.join(f'{name} {version}' for name, version in each['versions'].items())}."
            for each in made
        }
    )


def stage_phrase(stage: Stage) -> str:
    extra = {"restarts": stage.restarts, "code": stage.code and stage.code[:16]}
    given = stage.settings | {key: value for key, value in extra.items() if value}
    settings = (f"{key} = {value}" for key, value in given.items())
    return shareable(", ".join([stage.method, *settings]))
