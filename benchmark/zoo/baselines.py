"""Choosing the model that another is ranked against."""

from collections.abc import Collection

from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import Dataset
from benchmark.messages.errors import BenchError, look_up
from benchmark.zoo.cards import Card
from benchmark.zoo.catalog import Zoo


def default_baseline(card: Card, zoo: Zoo, family: str) -> str:
    """A matched plain model; else the dataset's reference; else the model itself.

    `family` is the dataset, or the built-in one that it is like.
    """
    roots = [model for model in zoo.values() if model.card.baseline == model.name]
    if matched := [model for model in roots if model.card.is_plain and card.matches(model.card)]:
        return min(matched, key=lambda model: (not model.shipped, model.card.origin.seed or 0)).name
    if card.is_plain and card.origin.recipe:
        return card.name
    if family in BUILT_IN and (reference := BUILT_IN[family].reference) in zoo:
        return str(reference)
    peers = [model.card for model in roots if model.card.dataset == card.dataset]
    return min(peers, key=lambda peer: peer.architecture != "resnet18", default=card).name


def named_baseline(name: str, zoo: Zoo, coming: Collection[str] = ()) -> str:
    """A family stands for one of its models: the one that already serves, else its first seed.

    `coming` are further names to suggest.
    """
    if kin := [model.card for model in zoo.values() if model.card.family == name]:
        serving = {model.card.baseline for model in zoo.values()}
        return min(
            kin, key=lambda c: (c.name not in serving, c.origin.seed or 0, -(c.origin.epoch or 0))
        ).name
    families = (model.card.family for model in zoo.values() if model.card.family)
    look_up("baseline", name, dict.fromkeys([*zoo, *families, *coming]))
    return name


def with_its_seeds(name: str, zoo: Zoo) -> list[str]:
    """The model, if there is one, and the last epoch of each seed of its family."""
    if name not in zoo or not (family := zoo[name].card.family):
        return [name] * (name in zoo)
    kin = sorted(
        (m.card for m in zoo.values() if m.card.family == family), key=lambda c: c.origin.epoch or 0
    )
    return [name, *{card.origin.seed: card.name for card in kin}.values()]


def require_baseline(baseline: str, dataset: Dataset, zoo: Zoo) -> None:
    if not dataset.suits(theirs := look_up("baseline", baseline, zoo).card.dataset):
        raise BenchError(f"The baseline '{baseline}' is for {theirs}, not {dataset.name}.")
