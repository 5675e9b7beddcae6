"""Putting a caller's own nn.Modules into a request."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from torch import nn

from benchmark.datasets.catalog import Dataset, find_dataset
from benchmark.datasets.in_memory import InMemory
from benchmark.running.request import Request
from benchmark.zoo.cards import Normalization
from benchmark.zoo.register import Registrar, Registration


def with_modules(
    request: Request,
    modules: nn.Module | Mapping[str, nn.Module],
    normalization: Normalization | None,
    output: str | None,
    *,
    force: bool,
) -> Request:
    named = modules if isinstance(modules, Mapping) else {"model": modules}
    dataset = request.dataset if request.dataset is not None else "cifar10"
    if not isinstance(dataset, str | Path | Dataset):
        scaling = normalization or Normalization.named("none")
        dataset = InMemory(dataset, scaling.mean, scaling.std)
        request = dataclasses.replace(request, dataset=dataset)
    shared = Registration(
        workspace=request.workspace,
        dataset=find_dataset(dataset, request.workspace, request.data),
        normalization=normalization,
        output=output,
        force=force,
        device=request.device,
    )
    registrar = Registrar(shared)
    adopted = [registrar.adopt(name, module) for name, module in named.items()]
    baseline = request.baseline
    if adopted and adopted[0].card.baseline == adopted[0].name:  # no reference: the first leads
        baseline = baseline or adopted[0].name
    return dataclasses.replace(request, models=list(named), in_memory=adopted, baseline=baseline)
