"""A paper's paragraph of methods, written from the run, with the BibTeX entries that it cites."""

import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from benchmark.evaluation.results import FRESH_DRAWS
from benchmark.leaderboard.board import CORRUPTIONS, Board
from benchmark.leaderboard.bootstrap import RESAMPLES
from benchmark.report import wording
from benchmark.report.board_tables import cross_check_note
from benchmark.report.findings import caveat
from benchmark.report.latex import escaped
from benchmark.report.output import Output
from benchmark.report.provenance import shareable
from benchmark.report.tables import Table, counted
from benchmark.threats.methods import CURVE, LIBRARY_PREFIX, MARGIN
from benchmark.threats.threat import Stage

type Piece = str | tuple[str]  # text, or the key of a reference

_PGD, _CROCE = "madry2018towards", "croce2020reliable"
_STUDY = "guo2023attention"
_CITED = (
    dict.fromkeys(("pgd", "pgd-l2", MARGIN, CURVE, "transfer"), _PGD)
    | dict.fromkeys(("apgd", "transfer-apgd", "autoattack"), _CROCE)
    | {"fgsm": "goodfellow2015explaining", "square": "andriushchenko2020square"}
)
_MARGIN_WORDS = (
    "with momentum, against all classes and then each of the nearest, with more steps and "
    "restarts where little margin is left"
)
_UNSAID = ("norm", "sha256")  # the levels name the one, and the other is of a file
_DATASETS = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}


def methods_output(boards: list[Board]) -> Output:
    paragraphs = [list(_paragraph(board)) for board in boards]
    plain = [_written(pieces, str, " [{}]") for pieces in paragraphs]
    latex = [_written(pieces, escaped, "~\\cite{{{}}}") for pieces in paragraphs]
    cited = {piece[0] for pieces in paragraphs for piece in pieces if isinstance(piece, tuple)}
    entries = Path(__file__).with_name("references.bib").read_text("utf-8").strip().split("\n\n")
    bibtex = "\n\n".join(entry for entry in entries if re.split("[{,]", entry)[1] in cited)
    bib_file = f"\\begin{{filecontents*}}{{bench.bib}}\n{bibtex}\n\\end{{filecontents*}}\n"
    return Output(
        tables=lambda: [*(Table("", notes=[text]) for text in plain), Table("", verbatim=bibtex)],
        frame=lambda: pd.DataFrame({"text": plain, "latex": latex, "bibtex": bibtex}),
        document=lambda: {
            "text": "\n\n".join(plain),
            "latex": "\n\n".join(latex),
            "bibtex": bibtex,
        },
        latex=lambda: "\n\n".join([*latex, bib_file]),
    )


def _written(pieces: list[Piece], text: Callable[[str], str], citation: str) -> str:
    return "".join(text(p) if isinstance(p, str) else citation.format(*p) for p in pieces)


def _paragraph(board: Board) -> Iterator[Piece]:
    section = board.section
    models = counted(sum(not entry.error for entry in section.entries), "model")
    if board.is_printed:
        yield from ("We took from Guo et al.", (_STUDY,), f" the accuracies of {models}")
    else:
        yield f"With rnae-bench {version('rnae-bench')} we evaluated {models}"
    yield f" on {board.images:,} test images of {_DATASETS.get(section.dataset, section.dataset)}"
    if section.dataset in _DATASETS:
        yield ("krizhevsky2009learning",)
    yield ", under "
    yield from _threats(board)
    yield ". We report top-1 accuracy and RNAE"
    yield (_STUDY,)
    yield ": the accuracy lost, summed over a threat's levels, divided by that of the baseline."
    yield from (f" {term}" for term in wording.mean_term(board))
    rivals = board.rows.query("name != baseline")
    if rivals[f"{board.ranking[0]}:gap_low"].notna().any():
        yield from _statistics(board)
    yield from _checks(board)


def _checks(board: Board) -> Iterator[Piece]:
    entries = board.section.entries
    checked = {entry.name: entry.checks for entry in entries if entry.checks}
    if randomised := [name for name, checks in checked.items() if checks.draws]:
        yield (
            f" For randomised models ({', '.join(randomised)}), gradients are averaged over draws, "
            f"and accuracy is the mean over {FRESH_DRAWS} fresh ones."
        )
    if cross_check_note(board):
        yield " Models were checked for gradient masking, and our PGD against that of ART"
        yield from (("nicolae2018art",), ".")
    if failed := [name for name, checks in checked.items() if checks.findings]:
        yield f" {wording.listed(failed)} failed a check, so no lead of theirs is counted."
    yield caveat(board)


def _threats(board: Board) -> Iterator[Piece]:
    threats = board.section.threats
    if board.run.protocol == CORRUPTIONS:
        levels = wording.levels_phrase(next(iter(threats.values())))
        yield f"{counted(len(threats), 'common corruption')} ({levels})"
        yield ("hendrycks2019benchmarking",)
        return
    for at, threat in enumerate(threats.values()):
        yield "" if not at else "; and " if at == len(threats) - 1 else "; "
        yield "the worst case per image of " * (len(threat.stages) > 1)
        for number, stage in enumerate(threat.stages):
            yield ", " * bool(number)
            yield from _stage(stage)
        yield f" at {wording.levels_phrase(threat)}"
        yield f", averaged over {threat.repeats} repeats" * (threat.repeats > 1)


def _stage(stage: Stage) -> Iterator[Piece]:
    name, key = wording.METHOD_NAMES.get(stage.method, stage.method), _CITED.get(stage.method)
    if stage.method.startswith(LIBRARY_PREFIX):
        name, key = f"torchattacks' {name.removeprefix(LIBRARY_PREFIX)}", "kim2020torchattacks"
    yield shareable(name)
    if key:
        yield (key,)
    settings = {key: value for key, value in stage.settings.items() if key not in _UNSAID}
    words = [_MARGIN_WORDS] * (stage.method in (MARGIN, CURVE))
    if "reach" in settings and "steps" in settings:
        steps = settings.pop("steps")
        words.append(f"{counted(steps, 'step')} of {settings.pop('reach') / steps:g} ε")
    if settings.get("random_start"):
        words.append("a random start")
        del settings["random_start"]
    words += [shareable(f"{key} = {value}") for key, value in settings.items()]
    words += [f"the worst of {stage.restarts} runs"] if stage.restarts else []
    yield f" ({', '.join(words)})" * bool(words)


def _statistics(board: Board) -> Iterator[Piece]:
    if board.by_family:
        seeds = " to ".join(
            map(str, sorted({board.rows["seeds"].min(), board.rows["seeds"].max()}))
        )
        yield (
            f" Models that differ only by training seed ({seeds} per method) are averaged. "
            "Intervals are Student's t on the sum of two variances: between seeds (pooled within a "
            "recipe, and otherwise the wider of the pooled and Welch's), and between images,"
        )
    else:
        yield " Intervals are for these checkpoints, and come"
    yield f" from a paired bootstrap of {RESAMPLES:,} resamples"
    yield ("efron1993bootstrap",)
    yield f". Their level is {wording.correction(board, board.comparisons)}."
