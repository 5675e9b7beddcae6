"""A run: a small manifest that names its outcome files by content, and so keeps its numbers."""

import datetime
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from benchmark.evaluation.results import Checks
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, suggestion
from benchmark.store.outcomes import FILE_NAME
from benchmark.threats.threat import Threat
from benchmark.workspace.layers import Workspace
from benchmark.workspace.records import Name, Record, checked_name
from benchmark.zoo.cards import Card

FOLDER = "results/runs"
LATEST, ZOO = "latest", "zoo"
TRANSFER = "transfer"  # the protocol of a transfer matrix, and its default name
# An absolute path up to its last separator. A folder's name may hold single spaces.
FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:~?/|[A-Za-z]:\\|~\\)(?:[^\s/\\:,;'"]+(?: [^\s/\\:,;'"]+){0,3}[/\\])+"""
)
# What is left of paths inside other text, such as a URL, a PATH or ~user/.
NESTED_PATH = re.compile(r"""~\w+[/\\]|[/\\][^\s'",]*[/\\]""")


def without_folders(text: str) -> str:
    """For what gets shared: each file's name, and not where it lies."""
    return NESTED_PATH.sub("", FOLDERS.sub("", text.replace(str(Path.home()), "~")))


class Series(Record):
    """One model's outcomes under one threat, block by block."""

    key: str = Field(pattern="^[0-9a-f]{24}$")
    files: tuple[Annotated[str, Field(pattern=FILE_NAME)], ...] = Field(min_length=1)


class Printed(Record):
    """Accuracies with no per-image outcomes behind them."""

    clean: float
    threats: dict[str, tuple[float, ...]]


class WeakAttack(Record):
    """A level at which a user's attack leaves far more than `pgd-margin`, on the first images."""

    level: str
    images: int
    accuracy: float
    under_margin: float


class Entry(Record):
    name: Name
    baseline: Name
    card: Card | None = None
    identity: str | None = None
    code: str | None = None  # a hash of the user's files that build the model
    outcomes: dict[str, Series] = {}
    printed: Printed | None = None
    checks: Checks | None = None
    weak_attacks: dict[str, WeakAttack] = {}  # by threat
    error: str | None = None

    @property
    def shown_error(self) -> str | None:
        return self.error and without_folders(self.error)


class Section(Record):
    """All of a run that concerns one dataset."""

    dataset: Name
    data: str  # the test set's hash
    images: int = Field(ge=1)
    classes: int
    reused_units: int = 0
    measured_units: int = 0
    threats: dict[Name, Threat]
    entries: tuple[Entry, ...]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for entry in self.entries:
            held = entry.printed.threats if entry.printed else entry.outcomes
            if not entry.error and held.keys() != self.threats.keys():
                raise ValueError(f"{entry.name} lacks outcomes for some of the threats")
        return self


class Run(Record):
    KIND = "run"

    format: int = 2
    name: Name
    created: str
    protocol: str
    rank_by: str
    seed: int
    damaged_cards: dict[str, str] = {}  # by model
    imported: bool = False  # then nothing here vouches for its numbers
    options: dict[str, str] = {}  # of `bench run`, where they changed the protocol or the baseline
    sections: tuple[Section, ...]

    @property
    def failures(self) -> list[str]:
        """Why not everything asked for was done."""
        entries = [entry for section in self.sections for entry in section.entries]
        errors = self.damaged_cards | {entry.name: entry.error for entry in entries if entry.error}
        return [f"{name}: {error}" for name, error in errors.items()] + [
            f"{entry.name}: the cross-check failed: {finding.reason}."
            for entry in entries
            for finding in (entry.checks.findings if entry.checks else ())
            if finding.check == "art"
        ]

    def outcomes_and_ranking(self) -> object:
        """What decides the run's numbers."""
        return self.rank_by, [
            (section.images, entry.name, entry.baseline, entry.outcomes)
            for section in self.sections
            for entry in section.entries
        ]


def run_names(workspace: Workspace) -> list[str]:
    return list(dict.fromkeys(path.stem for path in workspace.files(FOLDER, ".json")))


def read_run(workspace: Workspace, name: str | None = None) -> Run:
    """By default the newest, or the shipped zoo's until there is one."""
    names = run_names(workspace)
    name = name or (LATEST if LATEST in names else ZOO)
    if name not in names:  # as when it was saved, case tells no two names apart
        name = next((known for known in names if known.casefold() == name.casefold()), name)
    if name not in names:
        hint = "Make one with `bench run`." if name == LATEST else suggestion(name, names)
        raise BenchError(f"There is no run '{name}' in {workspace.root}. {hint}")
    return Run.read(workspace.find(f"{FOLDER}/{name}.json"))


def existing_run(workspace: Workspace, name: str) -> Run | None:
    """The user's run that holds this name, if any. Raises if the name is not theirs to use."""
    folded = checked_name(name).casefold()
    if folded in (LATEST, ZOO) or workspace.ships(FOLDER, f"{folded}.json"):
        raise BenchError(f"The run name '{name}' is reserved. Choose another --name.")
    same = [known for known in run_names(workspace) if known.casefold() == folded]
    return read_run(workspace, same[0]) if same else None


def name_taken(name: str) -> str:
    return (
        f"The run '{name}' exists and keeps its numbers. Choose another --name, or add --replace."
    )


def save_run(workspace: Workspace, run: Run, name: str | None, *, replace: bool) -> Run:
    """Store the run under `name`, or else under the time, and as `latest`."""
    with workspace.locked():
        earlier = existing_run(workspace, name) if name and not replace else None
        clash = earlier is not None and earlier.outcomes_and_ranking() != run.outcomes_and_ranking()
        if clash or not name:  # on a clash, another process took the name while we measured
            stamp = f"{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S}"
            twins = sum(known.startswith(stamp) for known in run_names(workspace))
            run = run.model_copy(update={"name": f"{stamp}-{twins + 1}" if twins else stamp})
        if clash or not earlier:
            run.write(workspace.root / FOLDER / f"{run.name}.json")
        if run.protocol != TRANSFER:
            _save_as_latest(workspace.root / FOLDER / f"{LATEST}.json", run)
    if clash:
        raise BenchError(f"{name_taken(str(name))} This one is saved as '{run.name}'.")
    return run


def _save_as_latest(path: Path, run: Run) -> None:
    # One of ours is only a copy, so it may be replaced even if it is damaged.
    content = path.read_bytes() if path.exists() else b""
    if content and not (b'"format"' in content and b'"created"' in content):
        say(f"{path} is not one of bench's, so it is left as it is. This run is '{run.name}'.")
    else:
        run.write(path)
