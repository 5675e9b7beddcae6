"""Cutting a request into units of work, and finding which of them are stored."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from benchmark.datasets.catalog import Dataset, find_dataset
from benchmark.datasets.corrupted import has_corrupted_set
from benchmark.evaluation.results import YARDSTICK_IMAGES, Checks, Yardstick
from benchmark.messages.errors import BenchError, look_up
from benchmark.running.binding import corruptions_in, open_corrupted, threats_for, with_file_hashes
from benchmark.running.choosing import choose_models
from benchmark.running.request import Request
from benchmark.store.checks import checks_folder, find_check, yardstick_folder
from benchmark.store.outcomes import find_stored, outcome_key
from benchmark.store.runs import TRANSFER
from benchmark.threats.methods import CURVE, MARGIN
from benchmark.threats.protocol import built_in_threats, is_built_in, split_rank_by
from benchmark.threats.threat import Threat
from benchmark.zoo.baselines import named_baseline, with_its_seeds
from benchmark.zoo.catalog import Zoo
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
    checked_against: dict[str, Model] = field(default_factory=dict)  # by identity
    checks: Checks | None = None
    yardsticks: dict[str, Yardstick | None] = field(default_factory=dict)  # by threat
    error: str | None = None
    measured: int = 0


class DatasetPlan:
    def __init__(
        self,
        request: Request,
        dataset: Dataset,
        chosen: list[str],
        zoo: Zoo,
        threats: dict[str, Threat] | None = None,
    ) -> None:
        """`threats` stand in for those of the request's protocol."""
        self.request, self.dataset, self.chosen = request, dataset, chosen
        self.zoo = {name: model for name, model in zoo.items() if dataset.suits(model.card.dataset)}
        protocol_name, protocol = request.named_protocol
        self.has_baselines = protocol_name not in (TRANSFER, CURVE)
        self.is_sample = threats is not None
        own = threats or threats_for(request, dataset)  # bad levels must not wait for a download
        self.corrupted = None if threats else open_corrupted(request, dataset)
        self.threats = {name: with_file_hashes(each, self.corrupted) for name, each in own.items()}
        size = self.corrupted.size if self.corrupted else dataset.size
        self.images = min(request.images or protocol.images or size, size)
        # Of a board with several datasets, --baseline changes only the one that it fits.
        self._baseline = request.baseline if request.baseline in self.zoo else None
        self.models: dict[str, ModelPlan] = {}
        examples = request.save_examples is not None
        for name in chosen:
            self.models[name] = self._plan(self.zoo[name], request.fresh, examples)
        for plan in list(self.models.values()):
            self._add_baselines(plan)
        self.asked_for = list(self.models)  # with their baselines, and without stored peers
        if protocol_name != CURVE and not self.is_sample:
            self._add_stored_peers()

    def varied(self, threats: dict[str, Threat] | None = None, **changes: Any) -> DatasetPlan:
        """The plan for the same models, with these changes to the request."""
        request = replace(self.request, **changes)
        return DatasetPlan(request, self.dataset, self.chosen, self.zoo, threats)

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

    def has_work(self, plan: ModelPlan) -> bool:
        unchecked = plan.checks is None or None in plan.yardsticks.values()
        return not plan.error and (unchecked or bool(self.pending(plan)))

    @property
    def yardstick_images(self) -> int:
        return min(YARDSTICK_IMAGES, len(self.blocks[0]))

    def yardstick_folder(self, plan: ModelPlan, threat: str) -> str:
        place = (plan.model.identity, self.dataset.sha256)
        return yardstick_folder(*place, self.threats[threat], self.yardstick_images)

    def drop_unvouched_outcomes(self, plan: ModelPlan) -> None:
        for threat, files in plan.files.items():
            blocks = [block for block in self.blocks if block.start in files]
            plan.files[threat] = self._stored(plan, threat, blocks)

    def _stored(self, plan: ModelPlan, threat: str, blocks: list[range]) -> dict[int, str]:
        checks, attack = plan.checks, self.threats[threat].is_attack

        def usable(provenance: dict[str, Any]) -> bool:
            vouched = not checks or checks.vouch_for(provenance, attack=attack)
            return vouched and "unhashed" not in provenance

        return find_stored(self.request.workspace, plan.keys[threat], blocks, usable)

    def _add_baselines(self, plan: ModelPlan) -> None:
        for name in with_its_seeds(plan.baseline, self.zoo):
            if name not in self.models:
                self.models[name] = self._plan(self.zoo[name], False, False)
                self._add_baselines(self.models[name])

    def _add_stored_peers(self) -> None:
        baselines = {plan.baseline for plan in self.models.values()}
        for name, model in self.zoo.items():
            # Not those of a family, which would be ranked on whichever seeds happen to be stored.
            if (
                name not in self.models
                and model.card.baseline in baselines
                and not model.card.family
            ):
                plan = self._plan(model, False, False)
                if not plan.error and not self.has_work(plan):
                    self.models[name] = plan

    def _plan(self, model: Model, fresh: bool, examples: bool) -> ModelPlan:
        plan = ModelPlan(model, self._baseline or model.card.baseline, {})
        try:
            baseline = look_up(f"{self.dataset.name} baseline", plan.baseline, self.zoo)
            for name, threat in self.threats.items():
                sources = dict(self._sources(threat, baseline))
                plan.sources |= sources
                identities = [source.identity for source in sources.values()]
                plan.keys[name] = outcome_key(
                    model.identity, self.dataset.sha256, threat, identities, self.request.seed
                )
            self._find_checks(plan, fresh)
        except BenchError as error:
            plan.error = str(error)
            return plan
        for name, threat in self.threats.items():
            again = fresh or (examples and threat.is_attack)  # examples are not stored
            plan.files[name] = self._stored(plan, name, [] if again else self.blocks)
        return plan

    def _find_checks(self, plan: ModelPlan, fresh: bool) -> None:
        model, workspace = plan.model, self.request.workspace
        # The card's baseline always takes part, so that no --baseline hides what it shows. Shipped
        # models keep their shipped checks, and a matrix or curve has no baseline to speak of.
        names = {model.card.baseline}
        if not model.shipped and self.has_baselines:
            names.add(plan.baseline)
        for name in sorted(names & self.zoo.keys()):
            with contextlib.suppress(BenchError):  # a broken one is reported under its own name
                plan.checked_against[self.zoo[name].identity] = self.zoo[name]
        plan.checked_against.pop(model.identity, None)
        plan.yardsticks = dict.fromkeys(self._users_attacks)
        if not fresh:
            folder = checks_folder(model.identity, self.dataset.sha256, plan.checked_against)
            checks = find_check(workspace, folder, Checks)
            plan.checks = None if checks and checks.is_outdated else checks
            for threat in plan.yardsticks:
                folder = self.yardstick_folder(plan, threat)
                plan.yardsticks[threat] = find_check(workspace, folder, Yardstick)

    @cached_property
    def _users_attacks(self) -> list[str]:
        """The threats of unknown strength, which are held against `pgd-margin`."""
        if not self.has_baselines or is_built_in(self.request.protocol):
            return []
        return [
            name
            for name, threat in self.threats.items()
            if threat.is_attack
            and threat.target is None
            and all(stage.method not in (MARGIN, CURVE) for stage in threat.stages)
            and threat.key not in built_in_threats(self.dataset.family)
        ]

    def _sources(self, threat: Threat, baseline: Model) -> Iterator[tuple[str, Model]]:
        for name in threat.sources:
            known = {**self.zoo, "baseline": baseline}
            yield name, look_up("source model", name, known)


def make_plans(request: Request) -> list[DatasetPlan]:
    workspace = request.workspace
    zoo, chosen, _ = choose_models(request)
    if request.rank_by:
        split_rank_by(request.rank_by, request.named_protocol[1].threats)
    if request.baseline:
        request = replace(request, baseline=named_baseline(request.baseline, zoo))
    names = [request.dataset] if request.dataset else sorted({zoo[n].card.dataset for n in chosen})
    if corruptions_in(request):  # a pattern such as `all` leaves out the datasets that have none
        able = [n for n in names if has_corrupted_set(find_dataset(n, workspace, request.data))]
        names = able or names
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
