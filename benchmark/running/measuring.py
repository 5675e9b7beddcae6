"""Doing a plan's pending work: each model's checks, then its units, stored as they finish."""

import io
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from benchmark.evaluation.block import Block
from benchmark.evaluation.results import SAMPLE_IMAGES, Outcomes
from benchmark.messages.console import progress, say
from benchmark.messages.culprit import say_if_debugging
from benchmark.running.plan import DatasetPlan, ModelPlan, Unit
from benchmark.running.tasks import Executor, Failure, Task
from benchmark.store.checks import write_checks
from benchmark.store.outcomes import write_outcomes
from benchmark.threats.threat import Threat
from benchmark.workspace.files import write_atomically
from benchmark.zoo.models import Model


class Measurement:
    def __init__(self, plan: DatasetPlan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.request, self.data = plan.request, plan.dataset.sha256
        self.sample = self._block(range(SAMPLE_IMAGES))
        self._pack = lru_cache(maxsize=3)(Model.pack)
        self._last_block = lru_cache(maxsize=1)(self._block)  # its threats come one after another

    def run(self) -> None:
        self._check([model for model in self.plan.models.values() if self.plan.needs_checks(model)])
        self._measure(
            [(m, unit) for m in self.plan.models.values() for unit in self.plan.pending(m)]
        )

    def _check(self, models: list[ModelPlan]) -> None:
        with progress(len(models)) as advance:
            advance(0, f"{self.plan.dataset.name}: checking")
            for model, checks in self.executor.results(self._check_tasks(models)):
                advance(1, f"{self.plan.dataset.name}: checking")
                if isinstance(checks, Failure):
                    _fail(model, checks)
                    continue
                model.checks = checks
                write_checks(self.request.workspace, model.model.identity, self.data, checks)
                if not checks.fast_copy:
                    say(f"{model.model.name}: ART disagreed, so the fast copy is not used.")
                    self.plan.drop_fast_copy_outcomes(model)

    def _check_tasks(self, models: list[ModelPlan]) -> Iterator[Task]:
        for model in models:
            baseline = self.plan.models[model.baseline]
            usable = baseline is not model and not baseline.error
            arguments = {
                "model": self._pack(model.model),
                "sample": self.sample,
                "baseline": self._pack(baseline.model) if usable else None,
            }
            yield Task(model, "check", arguments)

    def _measure(self, work: list[tuple[ModelPlan, Unit]]) -> None:
        with progress(sum(self._cost(unit) for _, unit in work)) as advance:
            for (model, unit), outcomes in self.executor.results(self._unit_tasks(work)):
                advance(self._cost(unit), f"{model.model.name}: {unit.threat}")
                if isinstance(outcomes, Failure):
                    _fail(model, outcomes)
                    continue
                self._store(model, unit, outcomes)
                if not model.error and not self.plan.pending(model):
                    say(f"{model.model.name}: measured.")

    def _unit_tasks(self, work: list[tuple[ModelPlan, Unit]]) -> Iterator[Task]:
        for model, unit in work:
            if model.error or not model.checks:
                continue
            threat = self.plan.threats[unit.threat]
            arguments = {
                "model": self._pack(model.model),
                "sample": self.sample,
                "block": self._last_block(unit.block),
                "threat": threat,
                "sources": {name: self._pack(model.sources[name]) for name in threat.sources},
                "seed": self.request.seed,
                "fast": model.checks.fast_copy,
                "keep_examples": self.request.save_examples is not None,
            }
            yield Task((model, unit), "measure", arguments)

    def _store(self, model: ModelPlan, unit: Unit, outcomes: Outcomes) -> None:
        name, start = model.model.name, unit.block.start
        about = {"model": name, "dataset": self.plan.dataset.name, "seed": self.request.seed}
        model.files[unit.threat][start] = write_outcomes(
            self.request.workspace,
            model.keys[unit.threat],
            start,
            outcomes,
            self.plan.threats[unit.threat],
            about,
        )
        model.measured += 1
        if outcomes.examples and (folder := self.request.save_examples):
            content = io.BytesIO()
            np.savez_compressed(content, allow_pickle=False, **outcomes.examples)
            path = Path(self.plan.dataset.name, name, unit.threat, f"{start}-{unit.block.stop}.npz")
            write_atomically(Path(folder).expanduser() / path, content.getvalue())

    def _block(self, rows: range) -> Block:
        images = self.plan.dataset.images
        pixels = images.pixels(rows.start, rows.stop)
        return Block(self.data, rows.start, pixels, images.labels[rows.start : rows.stop])

    def _cost(self, unit: Unit) -> float:
        return len(unit.block) * _passes(self.plan.threats[unit.threat])


def _fail(model: ModelPlan, failure: Failure) -> None:
    model.error = failure.message
    say_if_debugging(failure.traceback)


def _passes(threat: Threat) -> float:
    """Roughly how often an image goes through the model, for the progress bar's time left."""
    if not threat.is_attack:
        return threat.repeats * len(threat.levels)
    return threat.repeats * sum(
        stage.settings.get("steps", stage.settings.get("queries", 20)) for stage in threat.stages
    )
