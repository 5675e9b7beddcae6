"""Doing a plan's pending work: each model's checks, then its units, stored as they finish."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from benchmark.evaluation.block import Block
from benchmark.evaluation.results import SAMPLE_IMAGES, Outcomes, Yardstick
from benchmark.messages.console import progress, say
from benchmark.messages.culprit import say_if_debugging
from benchmark.messages.errors import BenchError
from benchmark.running.plan import DatasetPlan, ModelPlan, Unit
from benchmark.running.saved_examples import save_examples
from benchmark.running.tasks import Executor, Failure, Task
from benchmark.store.checks import checks_folder, write_check
from benchmark.store.outcomes import write_outcomes
from benchmark.threats.targets import targets_for
from benchmark.threats.threat import Stage, Threat
from benchmark.zoo.models import Model, PackedModel


class Measurement:
    def __init__(self, plan: DatasetPlan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.request, self.data = plan.request, plan.dataset.sha256
        self.sample = self._block(range(SAMPLE_IMAGES))
        self._pack = lru_cache(maxsize=3)(Model.pack)
        self._last_block = lru_cache(maxsize=1)(self._block)  # its threats come one after another

    def run(self) -> None:
        models = list(self.plan.models.values())
        self._check(models)
        self._measure([(model, unit) for model in models for unit in self.plan.pending(model)])
        self._measure_yardsticks(
            [(m, threat) for m in models for threat, found in m.yardsticks.items() if not found]
        )

    def run_first_block(self, models: list[ModelPlan], threat: str) -> None:
        self._check(models)
        unit = Unit(threat, self.plan.blocks[0])
        self._measure([(model, unit) for model in models if unit in self.plan.pending(model)])

    def _check(self, models: list[ModelPlan]) -> None:
        models = [model for model in models if not model.error and not model.checks]
        with progress(len(models)) as advance:
            advance(0, f"{self.plan.dataset.name}: checking")
            for model, checks in self.executor.results(self._check_tasks(models)):
                advance(1, f"{self.plan.dataset.name}: checking")
                if isinstance(checks, Failure):
                    _fail(model, checks)
                    continue
                model.checks = checks
                folder = checks_folder(model.model.identity, self.data, checks.baselines)
                write_check(self.request.workspace, folder, checks)
                if not checks.fast_copy:
                    say(f"{model.model.name}: ART disagreed, so the fast copy is not used.")
                self.plan.drop_unvouched_outcomes(model)

    def _check_tasks(self, models: list[ModelPlan]) -> Iterator[Task]:
        for model in models:
            baselines = []
            for baseline in model.checked_against.values():
                with contextlib.suppress(BenchError):  # it is reported under its own name
                    baselines.append(self._pack(baseline))
            if packed := self._packed(model, model.model):
                arguments = {"model": packed[0], "sample": self.sample, "baselines": baselines}
                yield Task(model, "check", arguments)

    def _packed(self, model: ModelPlan, *needed: Model) -> list[PackedModel]:
        """Empty if a file has gone or changed since the plan was made, which fails this model."""
        try:
            return list(map(self._pack, needed))
        except BenchError as error:
            model.error = str(error)
            return []

    def _measure_yardsticks(self, work: list[tuple[ModelPlan, str]]) -> None:
        images = range(self.plan.yardstick_images)
        tasks = (
            self._task((model, name), model, self.plan.threats[name].as_margin(), images, seed=0)
            for model, name in work
        )
        with progress(len(work)) as advance:
            for (model, name), outcomes in self.executor.results(filter(None, tasks)):
                advance(1, f"{model.model.name}: holding {name} against pgd-margin")
                if isinstance(outcomes, Failure):
                    _fail(model, outcomes)
                    continue
                accuracy = outcomes.correct.mean((0, 2)).tolist()
                model.yardsticks[name] = found = Yardstick(images=len(images), accuracy=accuracy)
                write_check(self.request.workspace, self.plan.yardstick_folder(model, name), found)

    def _measure(self, work: list[tuple[ModelPlan, Unit]]) -> None:
        tasks = filter(None, self._unit_tasks(work))
        with progress(sum(self._cost(unit) for _, unit in work)) as advance:
            for (model, unit), outcomes in self.executor.results(tasks):
                advance(self._cost(unit), f"{model.model.name}: {unit.threat}")
                if isinstance(outcomes, Failure):
                    _fail(model, outcomes)
                    continue
                self._store(model, unit, outcomes)
                if not (model.error or self.plan.is_sample or self.plan.pending(model)):
                    say(f"{model.model.name}: measured.")

    def _unit_tasks(self, work: list[tuple[ModelPlan, Unit]]) -> Iterator[Task | None]:
        for model, unit in work:
            threat, seed = self.plan.threats[unit.threat], self.request.seed
            yield self._task((model, unit), model, threat, unit.block, seed)

    def _task(
        self, tag: object, model: ModelPlan, threat: Threat, rows: range, seed: int
    ) -> Task | None:
        sources = (model.sources[name] for name in threat.sources)
        if model.error or not (packed := self._packed(model, model.model, *sources)):
            return None
        assert model.checks
        arguments = {
            "model": packed[0],
            "sample": self.sample,
            "block": self._block_for(threat, rows),
            "threat": threat,
            "sources": dict(zip(threat.sources, packed[1:], strict=True)),
            "seed": seed,
            "fast": model.checks.fast_copy,
            "keep_examples": self.request.save_examples is not None,
        }
        return Task(tag, "measure", arguments)

    def _block_for(self, threat: Threat, rows: range) -> Block:
        block, stage = self._last_block(rows), threat.stages[0]
        if threat.target is not None:
            classes, seed = self.plan.dataset.classes, self.request.seed
            targets = targets_for(threat.target, block.labels, classes, seed=seed, first=rows.start)
            return replace(block, targets=targets)
        if self.plan.corrupted and stage.is_read_from_files:
            images = self.plan.corrupted.images(stage.method, threat.values, rows)
            return replace(block, corrupted=images)
        return block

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
        if not start and (files := outcomes.provenance.get("unhashed")):
            say(
                f"{name}: {unit.threat} reads {', '.join(files)}, which no setting names, "
                "so it is measured anew at every run."
            )
        if self.request.save_examples:
            save_examples(self.plan, name, unit, outcomes.examples)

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
    return threat.repeats * sum((stage.restarts or 1) * _steps(stage) for stage in threat.stages)


def _steps(stage: Stage) -> float:
    settings = {} if stage.is_own else stage.settings
    return settings.get("steps", settings.get("queries", 20))
