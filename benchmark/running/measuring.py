"""Doing a plan's pending work: each model's checks, then its units, stored as they finish."""

from collections.abc import Iterator
from functools import lru_cache

from benchmark.evaluation.block import Block
from benchmark.evaluation.results import SAMPLE_IMAGES, Outcomes, Yardstick
from benchmark.messages.console import progress, say
from benchmark.messages.culprit import say_if_debugging
from benchmark.running.plan import DatasetPlan, ModelPlan, Unit
from benchmark.running.saved_examples import save_examples
from benchmark.running.tasks import Executor, Failure, Task
from benchmark.store.checks import checks_folder, write_check
from benchmark.store.outcomes import write_outcomes
from benchmark.threats.threat import Threat
from benchmark.zoo.models import Model


class Measurement:
    def __init__(self, plan: DatasetPlan, executor: Executor) -> None:
        self.plan, self.executor = plan, executor
        self.request, self.data = plan.request, plan.dataset.sha256
        self.sample = self._block(range(SAMPLE_IMAGES))
        self._pack = lru_cache(maxsize=3)(Model.pack)
        self._last_block = lru_cache(maxsize=1)(self._block)  # its threats come one after another

    def run(self) -> None:
        models = self.plan.models.values()
        self._check([model for model in models if not model.error and not model.checks])
        self._measure([(model, unit) for model in models for unit in self.plan.pending(model)])
        self._measure_yardsticks(
            [(m, threat) for m in models for threat, found in m.yardsticks.items() if not found]
        )

    def _check(self, models: list[ModelPlan]) -> None:
        with progress(len(models)) as advance:
            advance(0, f"{self.plan.dataset.name}: checking")
            for model, checks in self.executor.results(map(self._check_task, models)):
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

    def _check_task(self, model: ModelPlan) -> Task:
        baselines = [self._pack(baseline) for baseline in model.checked_against.values()]
        arguments = {"model": self._pack(model.model), "sample": self.sample}
        return Task(model, "check", arguments | {"baselines": baselines})

    def _measure_yardsticks(self, work: list[tuple[ModelPlan, str]]) -> None:
        images = range(self.plan.yardstick_images)
        tasks = (
            self._task((model, name), model, self.plan.threats[name].as_margin(), images, seed=0)
            for model, name in work
            if not model.error
        )
        with progress(len(work)) as advance:
            for (model, name), outcomes in self.executor.results(tasks):
                advance(1, f"{model.model.name}: holding {name} against pgd-margin")
                if isinstance(outcomes, Failure):
                    _fail(model, outcomes)
                    continue
                accuracy = outcomes.correct.mean((0, 2)).tolist()
                model.yardsticks[name] = found = Yardstick(images=len(images), accuracy=accuracy)
                write_check(self.request.workspace, self.plan.yardstick_folder(model, name), found)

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
            if not model.error:
                threat, seed = self.plan.threats[unit.threat], self.request.seed
                yield self._task((model, unit), model, threat, unit.block, seed)

    def _task(self, tag: object, model: ModelPlan, threat: Threat, rows: range, seed: int) -> Task:
        assert model.checks
        arguments = {
            "model": self._pack(model.model),
            "sample": self.sample,
            "block": self._last_block(rows),
            "threat": threat,
            "sources": {name: self._pack(model.sources[name]) for name in threat.sources},
            "seed": seed,
            "fast": model.checks.fast_copy,
            "keep_examples": self.request.save_examples is not None,
        }
        return Task(tag, "measure", arguments)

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
    return threat.repeats * sum(
        stage.settings.get("steps", stage.settings.get("queries", 20)) for stage in threat.stages
    )
