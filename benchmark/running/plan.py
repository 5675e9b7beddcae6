"""Cutting a request into units of work, and finding which of them are stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from benchmark.datasets.catalog import Dataset, find_dataset
from benchmark.evaluation.results import Checks
from benchmark.messages.errors import BenchError, look_up
from benchmark.running.request import Request
from benchmark.store.checks import find_checks
from benchmark.store.outcomes import find_stored, outcome_key
from benchmark.threats.protocol import split_rank_by
from benchmark.threats.threat import Threat
from benchmark.workspace.selection import select
from benchmark.zoo.catalog import Zoo, read_zoo
from benchmark.zoo.models import Model

# These two fix which images share a unit, and so are part of what stored outcomes mean.
BLOCK_IMAGES = 1000
BLOCK_VALUES = 10_000_000


@dataclass(frozen=True)
class Unit:
    threat: str
    block: range


@dataclass
class ModelPlan:
    model: Model
    baseline: str
    sources: dict[str, Model]  # by the name that a transfer stage gives them
    keys: dict[str, str] = field(default_factory=dict)  # by threat
    files: dict[str, dict[int, str]] = field(default_factory=dict)  # by threat, then block start
    checks: Checks | None = None
    error: str | None = None
    measured: int = 0


class DatasetPlan:
    def __init__(self, request: Request, dataset: Dataset, chosen: list[str], zoo: Zoo) -> None:
        self.request, self.dataset = request, dataset
        self.zoo = {name: model for name, model in zoo.items() if dataset.suits(model.card.dataset)}
        _, protocol = request.named_protocol
        self.threats = protocol.for_dataset(dataset.family)
        self.images = min(request.images or protocol.images or dataset.size, dataset.size)
        # Of a board with several datasets, --baseline changes only the one that it fits.
        self._baseline = request.baseline if request.baseline in self.zoo else None
        self.models: dict[str, ModelPlan] = {}
        examples = request.save_examples is not None
        for name in chosen:
            self.models[name] = self._plan(self.zoo[name], request.fresh, examples)
        for plan in list(self.models.values()):
            self._add_baselines(plan)
        self._add_stored_peers()

    @cached_property
    def blocks(self) -> list[range]:
        size = max(1, min(BLOCK_IMAGES, BLOCK_VALUES // math.prod(self.dataset.shape)))
        return [range(at, min(at + size, self.images)) for at in range(0, self.images, size)]

    def pending(self, plan: ModelPlan) -> list[Unit]:
        return [
            Unit(threat, block)
            for block in ([] if plan.error else self.blocks)
            for threat in self.threats
            if block.start not in plan.files[threat]
        ]

    def needs_checks(self, plan: ModelPlan) -> bool:
        """Checks are part of every measurement: they vouch for this machine's fast copy."""
        return not plan.error and (plan.checks is None or bool(self.pending(plan)))

    def drop_fast_copy_outcomes(self, plan: ModelPlan) -> None:
        for threat, files in plan.files.items():
            blocks = [block for block in self.blocks if block.start in files]
            plan.files[threat] = find_stored(
                self.request.workspace, plan.keys[threat], blocks, fast_copy_ok=False
            )

    def _add_baselines(self, plan: ModelPlan) -> None:
        while plan.baseline in self.zoo and plan.baseline not in self.models:
            plan = self._plan(self.zoo[plan.baseline], False, False)
            self.models[plan.model.name] = plan

    def _add_stored_peers(self) -> None:
        baselines = {plan.baseline for plan in self.models.values()}
        for name, model in self.zoo.items():
            if name not in self.models and model.card.baseline in baselines:
                plan = self._plan(model, False, False)
                if not plan.error and not self.needs_checks(plan):
                    self.models[name] = plan

    def _plan(self, model: Model, fresh: bool, examples: bool) -> ModelPlan:
        workspace, data = self.request.workspace, self.dataset.sha256
        plan = ModelPlan(model, self._baseline or model.card.baseline, {})
        try:
            baseline = look_up(f"{self.dataset.name} baseline", plan.baseline, self.zoo)
            plan.checks = find_checks(workspace, model.identity, data)
            for name, threat in self.threats.items():
                sources = dict(self._sources(threat, baseline))
                plan.sources |= sources
                identities = [source.identity for source in sources.values()]
                plan.keys[name] = outcome_key(
                    model.identity, data, threat, identities, self.request.seed
                )
        except BenchError as error:
            plan.error = str(error)
            return plan
        fast_copy_ok = plan.checks is None or plan.checks.fast_copy
        for name, threat in self.threats.items():
            again = fresh or (examples and threat.is_attack)  # examples are not stored
            plan.files[name] = find_stored(
                workspace, plan.keys[name], [] if again else self.blocks, fast_copy_ok=fast_copy_ok
            )
        return plan

    def _sources(self, threat: Threat, baseline: Model) -> Iterator[tuple[str, Model]]:
        for name in threat.sources:
            known = {**self.zoo, "baseline": baseline}
            yield name, look_up("source model", name, known)


def make_plans(request: Request) -> list[DatasetPlan]:
    workspace = request.workspace
    zoo = read_zoo(workspace) | {model.name: model for model in request.in_memory}
    chosen = select("model", request.models, zoo)
    if request.rank_by:
        split_rank_by(request.rank_by, request.named_protocol[1].threats)
    if request.baseline:
        look_up("baseline", request.baseline, zoo)
    names = [request.dataset] if request.dataset else sorted({zoo[n].card.dataset for n in chosen})
    plans = []
    for name in names:
        dataset = find_dataset(name, workspace, request.data)
        # Models of the dataset that this one is like come along only when it is asked for.
        suits = dataset.suits if request.dataset else dataset.name.__eq__
        if not (fitting := [model for model in chosen if suits(zoo[model].card.dataset)]):
            raise BenchError(
                f"None of these models is for {dataset.name}. See `bench models`, "
                f"or add one with `bench register --dataset {dataset.name}`."
            )
        plans.append(DatasetPlan(request, dataset, fitting, zoo))
    placed = {name for plan in plans for name in plan.models}
    typed = request.models.split(",") if isinstance(request.models, str) else request.models
    for name in sorted(zoo.keys() & {*map(str.strip, typed), request.baseline} - placed):
        raise BenchError(
            f"'{name}' is a {zoo[name].card.dataset} model, and this run is on "
            f"{', '.join(plan.dataset.name for plan in plans)}."
        )
    return plans


def describe_work(plans: list[DatasetPlan]) -> list[dict[str, object]]:
    """One row per model and threat, for --dry-run."""
    return [
        {
            "dataset": plan.dataset.name,
            "model": name,
            "threat": threat,
            "images": plan.images,
            "stored": len(model.files.get(threat, ())),
            "to_measure": sum(unit.threat == threat for unit in plan.pending(model)),
            "error": model.error,
        }
        for plan in plans
        for name, model in plan.models.items()
        for threat in plan.threats
    ]
