"""Stored runs and boards whose outcomes are made up, so that their truth is known."""

import numpy as np
from small_models import threat

from benchmark.evaluation.results import Outcomes
from benchmark.leaderboard.board import Board
from benchmark.leaderboard.rates import errors_of
from benchmark.store.outcomes import write_outcomes
from benchmark.store.runs import Entry, Run, Section, Series, save_run
from benchmark.workspace.hashing import fingerprint
from benchmark.workspace.layers import Workspace
from benchmark.zoo.cards import Card, Normalization, Origin

PGD = {"pgd": threat(method="pgd", levels=["1/255", "2/255"])}


def entry(name, baseline, family=None, *, code=None, checks=None, **origin):
    card = Card(
        name=name,
        dataset="d",
        architecture="net.py:Net",
        baseline=baseline,
        family=family,
        normalization=Normalization.named("none"),
        origin=Origin(**{"file": "w.pt"} | origin),
    )
    return Entry(name=name, baseline=baseline, card=card, code=code, checks=checks)


def scoring(clean, *levels, images=1000):
    """Outcomes with these accuracies, where every model fails the same images first."""
    rank = (np.arange(images) + 0.5) / images
    correct = rank[:, None, None] < np.array(levels)[None, :, None]
    return Outcomes(
        np.arange(images) % 10,
        rank < clean,
        correct,
        {"time": "2027", "device": "cpu", "versions": {}},
    )


def lab(**families):
    """(entry, outcomes) for each seed of each family, from its accuracies at the first level."""
    head = f"{next(iter(families))}-s0"
    return [
        (entry(f"{name}-s{seed}", head, name, seed=seed), scoring(0.9, accuracy, accuracy - 0.2))
        for name, seeds in families.items()
        for seed, accuracy in enumerate(seeds)
    ]


def _by_key(models, threats):
    """A model's outcomes are a dict by threat, or else the same under each."""
    return {
        (model.name, name): found[name] if isinstance(found, dict) else found
        for model, found in models
        for name in threats
    }


def _run(entries, threats, images, dataset="d", **fields):
    section = Section.model_construct(
        dataset=dataset,
        data="0" * 64,
        images=images,
        classes=10,
        threats=threats,
        entries=tuple(entries),
    )
    about = {"name": "r", "created": "2027-01-01", "protocol": "p", "rank_by": next(iter(threats))}
    return Run.model_construct(**about | fields, seed=0, sections=(section,))


def board(models, threats=PGD, **fields):
    outcomes = _by_key(models, threats)
    images = len(next(iter(outcomes.values())).clean)
    run = _run([model for model, _ in models], threats, images, **fields)
    return Board(run, run.sections[0], images, run.rank_by, errors_of(outcomes))


def store(models, threats=PGD, **fields):
    """As the newest run of the current folder."""
    workspace, series = Workspace(), {}
    for (model, name), found in _by_key(models, threats).items():
        key = fingerprint(model, name)[:24]
        file = write_outcomes(workspace, key, 0, found, threats[name], {})
        series.setdefault(model, {})[name] = Series(key=key, files=(file,))
    entries = [model.model_copy(update={"outcomes": series[model.name]}) for model, _ in models]
    save_run(workspace, _run(entries, threats, len(found.clean), **fields), "r", replace=True)
