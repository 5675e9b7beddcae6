"""The words for a board's threats, measures and verdicts, the same in every view."""

import math
from collections.abc import Iterable, Sequence

from benchmark.leaderboard.board import CORRUPTIONS, Board
from benchmark.leaderboard.rows import Row
from benchmark.report.tables import counted
from benchmark.threats.levels import AMOUNT, L2, LINF, RADIUS, RELATIVE, SEVERITY, SIGMA
from benchmark.threats.methods import CURVE, MARGIN
from benchmark.threats.threat import Threat

MARKS = {"better": "+", "worse": "!", "mixed": "~", "unsure": "?"}
VERDICTS = {
    "better": "the whole interval is below 1",
    "worse": "the whole interval is above 1",
    "mixed": "RNAE and NAE point opposite ways",
    "unsure": "the difference could be chance",
    "unknown": "one side has a single training seed",
    "unjudged": "one side failed a check",
}
METHOD_NAMES = {
    "pgd": "PGD",
    "pgd-l2": "PGD",
    MARGIN: "margin-loss PGD",
    CURVE: "margin-loss PGD",
    "transfer": "transferred PGD",
    "fgsm": "FGSM",
    "apgd": "APGD",
    "transfer-apgd": "transferred APGD",
    "autoattack": "AutoAttack",
    "square": "Square Attack",
    "gaussian": "Gaussian noise on the 0-255 scale",
    "salt-pepper": "salt-and-pepper noise",
    "speckle": "speckle noise",
    "blur": "Gaussian blur",
}
NAE = "NAE: a model's errors under the threat, divided by its baseline's."
_NORMS = {LINF: "L∞", L2: "L2"}
_SYMBOLS = {LINF: "ε", L2: "ε", SIGMA: "σ", RELATIVE: "σ", RADIUS: "σ", AMOUNT: "amount"}
_SYMBOLS[SEVERITY] = "severity"
_LISTED_LEVELS = 4


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def level_name(threat: Threat) -> str:
    return _SYMBOLS.get(threat.scale, "level")


def level_range(threat: Threat) -> str:
    """Short enough for a heading: 0.5-2/255."""
    first, last = threat.levels[0], threat.levels[-1]
    if first == last:
        return first
    return f"{first.removesuffix('/255') if last.endswith('/255') else first}-{last}"


def levels_phrase(threat: Threat) -> str:
    """L∞, ε = 1/255 and 2/255"""
    levels = threat.levels
    shown = listed(levels) if len(levels) <= _LISTED_LEVELS else f"{levels[0]} to {levels[-1]}"
    norm = f"{_NORMS[threat.scale]}, " if threat.scale in _NORMS else ""
    aim = "" if threat.target is None else f", target {threat.target}"
    return f"{norm}{level_name(threat)} = {shown}{aim}"


def threat_phrase(board: Board, column: str) -> str:
    if threat := board.section.threats.get(column):
        return f"{column} ({levels_phrase(threat)})"
    threats = board.columns[column]
    if board.run.protocol == CORRUPTIONS:
        return f"{counted(len(threats), 'corruption')} on average"
    return f"{listed([threat_phrase(board, name) for name in threats])} on average"


def measure_name(board: Board, column: str, measure: str) -> str:
    if measure == "accuracy":
        return measure
    if board.has_mce and column not in board.section.threats:
        return {"rnae": "relative mCE", "nae": "mCE"}[measure]
    return measure.upper()


def why_not_robust(board: Board, column: str) -> str:
    """Why accuracy under this column is no measure of robustness, if it is not."""
    for name in board.columns[column]:
        if board.section.threats[name].target is not None:
            return f"{name} aims at one class only"
        if any(name in entry.weak_attacks for entry in board.section.entries):
            return f"{name} is far weaker than {MARGIN}"
    return ""


def robust_heading(board: Board, column: str) -> str:
    if not (threat := board.section.threats.get(column)):
        return "mean accuracy"
    return f"{'accuracy' if why_not_robust(board, column) else 'robust'} {level_range(threat)}"


def shown_verdict(row: Row, column: str) -> str:
    """For people. Programs get `unsure` for the first two."""
    if row["name"] == row["baseline"]:
        return "baseline"
    verdict, low, detectable = (row[f"{column}:{k}"] for k in ("verdict", "rnae_low", "detectable"))
    is_withheld = verdict == "unsure" and math.isnan(detectable) and not math.isnan(low)
    return "unjudged" if is_withheld else str(verdict)


def attacks_term(board: Board) -> list[str]:
    """Of the attacks whose names leave open what they are."""
    terms = []
    for name, threat in board.section.threats.items():
        stage, *others = threat.stages
        if threat.is_attack and not others and (method := METHOD_NAMES.get(stage.method)):
            steps = stage.settings.get("steps")
            effort = f", {counted(steps, 'step')}" if steps else ""
            aim = ", which aims at AutoAttack's answer" * (stage.method == MARGIN)
            terms.append(f"{name}: {method}{effort}, ε {level_range(threat)}{aim}")
    return [f"Attacks. {'; '.join(terms)}."] if terms else []


def unit(board: Board) -> str:
    return "family" if board.by_family else "model"


def board_title(board: Board) -> str:
    column, metric = board.ranking
    measure = measure_name(board, column, metric)
    return (
        f"{board.section.dataset}, {board.images:,} images, protocol {board.run.protocol}, "
        f"ranked by {measure if 'mCE' in measure else f'{column} {measure}'}"
    )


def correction(board: Board, comparisons: int) -> str:
    if comparisons < 2:
        return "95%"
    if not board.corrected:
        return f"95% each, not corrected for the {comparisons:,} comparisons shown"
    return f"95% jointly, corrected for the {comparisons:,} comparisons shown (Bonferroni)"


def interval_term(board: Board, comparisons: int) -> str:
    covered = "training seeds and test images" if board.by_family else "the choice of test images"
    return f"Intervals cover {covered}: {correction(board, comparisons)}."


def rnae_term(board: Board) -> str:
    return (
        f"RNAE: the accuracy that a {unit(board)} loses under the threat, divided by what its "
        "baseline loses. Lower is more robust, and 1 is no difference."
    )


def mean_term(board: Board) -> list[str]:
    if board.columns.keys() == board.section.threats.keys():
        return []
    if board.has_mce:
        return [
            "mCE: a model's errors divided by its baseline's (NAE), averaged over the corruptions. "
            "Relative mCE: the same average of RNAE."
        ]
    return ["mean: accuracy, NAE and RNAE, each averaged over the threats."]


def verdict_term(board: Board, rows: Iterable[Row], *, marks: bool) -> list[str]:
    """Only those that the reader will meet."""
    met = {shown_verdict(row, column) for row in rows for column in board.columns}
    terms = [
        f"{verdict}{f' ({MARKS[verdict]})' if marks and verdict in MARKS else ''}: {meaning}"
        for verdict, meaning in VERDICTS.items()
        if verdict in met
    ]
    return [f"Verdicts. {'; '.join(terms)}."] if terms else []


def legend(board: Board, *, details: bool) -> list[str]:
    others = not details and len(board.columns) > 1
    over = "levels and seeds" if board.by_family else "levels"
    heading = robust_heading(board, board.ranking[0]).split()[0]
    accuracy = f"Accuracy is in %; {heading} is the mean over the ranking threat's {over}."
    is_mean = board.ranking[0] not in board.section.threats
    if details or is_mean:
        accuracy = "Accuracy is in %."
    shows_nae = (
        details or board.ranking[1] == "nae" or is_mean or (board.rows == "mixed").any(axis=None)
    )
    terms = [
        accuracy + (" Each threat's column shows its RNAE." if others else ""),
        rnae_term(board),
    ]
    terms += [NAE] * bool(shows_nae) + mean_term(board) + attacks_term(board)
    if board.is_printed or not board.comparisons:
        return terms
    verdicts = verdict_term(board, board.records, marks=others)
    return [*terms, interval_term(board, board.comparisons), *verdicts]
