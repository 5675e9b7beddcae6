"""How two runs differ in their set-up: protocol, images, threats, weights and baselines."""

from collections.abc import Iterator

from benchmark.leaderboard.board_pair import BoardPair
from benchmark.leaderboard.rules import weak_attack_notes
from benchmark.store.runs import Entry, Run


def run_differences(a: Run, b: Run) -> list[str]:
    return [
        f"{what}: {x} against {y}."
        for what, x, y in (
            ("Protocol", a.protocol, b.protocol),
            ("Ranked by", a.rank_by, b.rank_by),
            ("Seed", a.seed, b.seed),
        )
        if x != y
    ]


def board_differences(pair: BoardPair) -> Iterator[str]:
    old, new = pair.old.section, pair.new.section
    if not pair.same_data:
        yield "the images or labels differ, so nothing is comparable."
    elif not pair.paired:
        yield "the study's figures are copied, not measured, so changes have no intervals."
    if old.images != new.images:
        shared = f"; both are cut to the first {pair.new.images:,}" if pair.paired else ""
        yield f"{old.images:,} images against {new.images:,}{shared}."
    for name, earlier in pair.threats.items():
        if old.threats[earlier].key != new.threats[name].key:
            yield f"the levels or settings of {name} differ, so it is not comparable."
        elif earlier != name:
            yield f"{name} was called {earlier}."
    for run, only in (
        (pair.old.run, old.threats.keys() - pair.threats.values()),
        (pair.new.run, new.threats.keys() - pair.threats.keys()),
    ):
        if only:
            yield f"only {run.name} has {', '.join(sorted(only))}; not comparable."
    for board in (pair.old, pair.new):
        for entry in board.section.entries:
            for note in weak_attack_notes(entry):
                yield f"in {board.run.name}, for {entry.name}, {note}"
    causes: dict[str, list[str]] = {}
    for name in pair.names:
        for cause in _model_differences(pair.was[name], pair.now[name]):
            causes.setdefault(cause, []).append(name)
    for cause, names in causes.items():
        yield f"{cause}: {', '.join(names)}."


def _model_differences(was: Entry, now: Entry) -> Iterator[str]:
    if was.baseline != now.baseline:
        yield "another baseline, so RNAE is not comparable"
    if not (was.card and now.card):
        if was.card or now.card:
            yield "other weights (the study's own)"
    elif was.error or now.error:
        yield "not measured in one of the runs"
    elif was.card.sha256 != now.card.sha256:
        yield "other weights"
    elif was.card.normalization != now.card.normalization:
        yield "other normalisation"
    elif was.identity != now.identity:
        yield (
            "other code or arguments" if now.card.sha256 else "a module in memory, which may differ"
        )
