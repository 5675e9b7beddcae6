"""A run's section as a ranked board, of single models or of families."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from benchmark.leaderboard.board_notes import board_notes
from benchmark.leaderboard.bootstrap import RISK
from benchmark.leaderboard.contrasts import Contrasts, Threats
from benchmark.leaderboard.families import Competitor, Families
from benchmark.leaderboard.ranking import places
from benchmark.leaderboard.rates import Errors, Key, section_errors
from benchmark.leaderboard.rows import Row, Scorer
from benchmark.messages.errors import look_up
from benchmark.store.runs import Entry, Run, Section
from benchmark.threats.methods import CURVE
from benchmark.threats.protocol import MEAN, split_rank_by
from benchmark.workspace.layers import Workspace
from benchmark.workspace.selection import select

CORRUPTIONS = "corruptions"  # the protocol whose mean NAE and RNAE are called mCE and relative mCE
_STANDARD_CORRUPTIONS = 15


@dataclass(frozen=True)
class Board:
    run: Run
    section: Section
    images: int
    rank_by: str
    errors: dict[Key, Errors]
    baseline: str | None = None  # a model or a family, in place of each model's own
    corrected: bool = True
    by_family: bool = False

    @property
    def ranking(self) -> tuple[str, str]:
        """The column, and the metric."""
        return split_rank_by(self.rank_by, self.section.threats)

    @cached_property
    def columns(self) -> dict[str, Threats]:
        """Each threat; first their mean, if the board or its run ranks by that."""
        threats = self.section.threats
        of_the_run = len(threats) > 1 and self.run.rank_by.partition(":")[0] == MEAN
        wanted = of_the_run or self.ranking[0] == MEAN
        return ({MEAN: tuple(threats)} if wanted else {}) | {name: (name,) for name in threats}

    @property
    def ranked(self) -> Threats:
        return self.columns[self.ranking[0]]

    @property
    def has_mce(self) -> bool:
        whole = len(self.columns.get(MEAN, ())) == _STANDARD_CORRUPTIONS
        return whole and self.run.protocol == CORRUPTIONS

    @property
    def is_printed(self) -> bool:
        return any(entry.printed for entry in self.section.entries)

    @cached_property
    def families(self) -> Families:
        return Families(self.section.entries, [self.section.threats[t] for t in self.ranked])

    @cached_property
    def family_board(self) -> Board:
        return self if self.by_family else replace(self, by_family=True)

    @property
    def headline(self) -> Board:
        """What to show first: the families, if any has several seeds."""
        return self.family_board if self.families.have_seeds else self

    @cached_property
    def competitors(self) -> dict[str, Competitor]:
        if self.by_family:
            return self.families.by_name
        return {entry.name: Competitor.alone(entry) for entry in self.section.entries}

    @cached_property
    def lineup(self) -> list[tuple[Competitor, list[Competitor]]]:
        """Each baseline with its group. One that has a baseline of its own stands in both."""
        family = self.families.find(self.baseline) if self.baseline else None
        chosen = self.competitors.get(self.baseline or "") or (
            family and self._of(family.first.name)
        )
        groups: dict[str, tuple[Competitor, list[Competitor]]] = {}
        for each in self.competitors.values():
            name = each.first.baseline
            missing = Competitor.alone(Entry(name=name, baseline=name, error="missing"))
            head = chosen or self._of(name) or missing
            _, group = groups.setdefault(head.name, (head, [] if head is missing else [head]))
            group += [] if each is head else [each]
        return sorted(groups.values(), key=lambda pair: (-len(pair[1]), pair[0].name))

    def _of(self, model: str) -> Competitor | None:
        return self.families.of_model(model) if self.by_family else self.competitors.get(model)

    @cached_property
    def comparisons(self) -> int:
        rivals = sum(each is not head for head, group in self.lineup for each in group)
        return rivals * len(self.columns)

    @cached_property
    def scorer(self) -> Scorer:
        return self.scorer_for(self.comparisons)

    def scorer_for(self, comparisons: int) -> Scorer:
        risk = RISK / max(1, comparisons) if self.corrected else RISK  # Bonferroni
        families = self.competitors.values() if self.by_family else None
        contrasts = Contrasts(self.errors, self.images, risk, families)
        return Scorer(self.section, contrasts, self.columns, *self.ranking)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row per competitor and group, best first, with columns named like `pgd:rnae`."""
        rows = []
        for head, group in self.lineup:
            scored = [self.scorer.row(each, head) for each in group]
            placed = places([contender for _, contender in scored])
            for row, _ in scored:
                row["rank"], note = placed[row["name"]]
                row["notes"] += [note] if note else []
            last = len(scored) + 1
            rows += sorted((row for row, _ in scored), key=lambda r: (r["rank"] or last, r["name"]))
        return pd.DataFrame(rows).astype({"rank": "Int64"})

    @cached_property
    def records(self) -> list[Row]:
        return self.rows.to_dict("records")

    def groups(self) -> list[tuple[str, list[Row]]]:
        heads = [head.name for head, _ in self.lineup]
        return [(head, [row for row in self.records if row["baseline"] == head]) for head in heads]

    @cached_property
    def notes(self) -> list[str]:
        fixed_levels = self.run.protocol in (CORRUPTIONS, CURVE)
        notes = board_notes(self.scorer, self.lineup, advise_levels=not fixed_levels)
        if self.run.imported:
            notes.append("This run was imported: its numbers were measured elsewhere.")
        return notes + list(dict.fromkeys(self.families.notes if self.by_family else ()))


def make_boards(
    workspace: Workspace,
    run: Run,
    *,
    rank_by: str | None = None,
    baseline: str | None = None,
    only: str | Sequence[str] | None = None,
    corrected: bool = True,
) -> list[Board]:
    """`baseline` re-ranks the boards that hold it, and leaves the others as they are."""
    boards = []
    for section in run.sections:
        ranking = rank_by
        if only is not None:
            kept = {name: section.threats[name] for name in select("threat", only, section.threats)}
            section = section.model_copy(update={"threats": kept})
            column, colon, metric = run.rank_by.partition(":")
            if not rank_by and column not in (*kept, *[MEAN] * (len(kept) > 1)):
                ranking = next(iter(kept)) + colon + metric
        board = make_board(workspace, run, section, rank_by=ranking)
        boards.append(replace(board, baseline=baseline, corrected=corrected))
    if baseline:
        look_up("baseline", baseline, dict.fromkeys(known_names(boards)))
    return boards


def make_board(
    workspace: Workspace,
    run: Run,
    section: Section,
    *,
    rank_by: str | None = None,
    images: int | None = None,
) -> Board:
    rank_by, images = rank_by or run.rank_by, images or section.images
    split_rank_by(rank_by, section.threats)
    return Board(run, section, images, rank_by, section_errors(workspace, section, images))


def known_names(boards: Iterable[Board]) -> set[str]:
    """Of models and of families."""
    return {
        name
        for board in boards
        for name in (*(entry.name for entry in board.section.entries), *board.families.by_name)
    }
