"""The models that a request names, one by one or by family."""

from typing import NamedTuple

from benchmark.messages.errors import BenchError
from benchmark.running.request import Request
from benchmark.zoo.catalog import Zoo, read_catalog, select_models


class Choice(NamedTuple):
    zoo: Zoo
    names: list[str]
    damaged: dict[str, str]  # what is wrong with the card of each other model that it names


def choose_models(request: Request) -> Choice:
    zoo, damaged = read_catalog(request.workspace)
    zoo |= {model.name: model for model in request.in_memory}
    names = select_models(request.models, zoo, damaged)
    needed = [request.baseline, *(zoo[name].card.baseline for name in names if name in zoo)]
    damaged = {name: error for name, error in damaged.items() if name in (*names, *needed)}
    if request.baseline in damaged or all(name in damaged for name in names):
        raise BenchError("\n".join(damaged.values()))
    return Choice(zoo, [name for name in names if name not in damaged], damaged)
