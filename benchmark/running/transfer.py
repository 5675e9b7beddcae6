"""Measuring the transfer matrix, as a run with one threat per source model."""

import dataclasses

from benchmark.datasets.catalog import Dataset, find_dataset
from benchmark.messages.errors import BenchError
from benchmark.running.request import Request
from benchmark.running.run import execute_run
from benchmark.store.runs import TRANSFER, Run, existing_run
from benchmark.threats.protocol import Protocol, read_protocol
from benchmark.zoo.catalog import read_zoo, select_models

MOST_MODELS = 40  # the work grows with the square


def on_one_dataset(request: Request) -> tuple[Dataset, list[str]]:
    """The one dataset of the request, and the models that it names for it."""
    zoo = read_zoo(request.workspace) | {model.name: model for model in request.in_memory}
    names = select_models(request.models, zoo)
    datasets = sorted({zoo[name].card.dataset for name in names})
    if not request.dataset and len(datasets) > 1:
        raise BenchError(f"These models are for {' and '.join(datasets)}. Choose with --dataset.")
    dataset = find_dataset(request.dataset or datasets[0], request.workspace, request.data)
    return dataset, [name for name in names if dataset.suits(zoo[name].card.dataset)]


def execute_transfer(request: Request, eps: str | None) -> Run:
    """By default at the top `pgd` level. The run is named `transfer`, and is never `latest`."""
    dataset, names = on_one_dataset(request)
    if not 2 <= len(names) <= MOST_MODELS:
        raise BenchError(
            f"Transfer takes 2 to {MOST_MODELS} {dataset.name} models, not {len(names)}."
        )
    level = eps or read_protocol("standard")[1].for_dataset(dataset.family)["pgd"].levels[-1]
    threats = {
        f"from-{at + 1}": {"method": "transfer", "source": source, "levels": [level]}
        for at, source in enumerate(names)
    }
    protocol = Protocol.checked({"rank_by": "from-1:accuracy", "images": 1000, "threats": threats})
    earlier = existing_run(request.workspace, TRANSFER)
    replace = request.replace or (
        not request.name and not (earlier and earlier.protocol != TRANSFER)
    )
    return execute_run(
        dataclasses.replace(
            request,
            models=names,
            dataset=dataset.name,
            protocol=(TRANSFER, protocol),
            baseline=names[0],
            name=request.name or TRANSFER,
            replace=replace,
        )
    )
