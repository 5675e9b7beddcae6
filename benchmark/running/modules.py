"""Putting a caller's own nn.Modules into a request."""

import dataclasses
from collections.abc import Mapping

from torch import nn

from benchmark.datasets.catalog import find_dataset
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
    shared = Registration(
        workspace=request.workspace,
        dataset=find_dataset(request.dataset or "cifar10", request.workspace, request.data),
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
