"""Doing the work of plans. Nothing here loads torch or starts a cluster until there is some."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from benchmark.evaluation.results import Outcomes
from benchmark.messages.errors import BenchError
from benchmark.running.plan import DatasetPlan
from benchmark.running.request import Request
from benchmark.store.outcomes import read_series
from benchmark.zoo.models import Model

if TYPE_CHECKING:
    from benchmark.running.measuring import Measurement
    from benchmark.running.tasks import Executor


class Runner(ExitStack):
    def __init__(self, request: Request, plans: list[DatasetPlan], refusal: str | None) -> None:
        """`refusal` is the error for a run that may only reuse stored outcomes."""
        super().__init__()
        self.request, self.plans, self.refusal = request, plans, refusal
        self._executor: Executor | None = None

    def finish(self, plan: DatasetPlan) -> None:
        for model in plan.models.values():
            if model.model.depends_on_outside and not model.error and not plan.pending(model):
                model.error = _changed_outside(model.model)
        if _is_busy(plan):
            self._measurement(plan).run()

    def first_block(
        self, plan: DatasetPlan, names: Iterable[str], threat: str
    ) -> dict[str, Outcomes]:
        """Of those of these models that can be measured, and pass their checks."""
        models = {name: plan.models[name] for name in names}
        lacking = [m for m in models.values() if not m.error and 0 not in m.files[threat]]
        if lacking and self.refusal:
            raise BenchError(self.refusal)
        if lacking or any(not model.error and not model.checks for model in models.values()):
            self._measurement(plan).run_first_block(list(models.values()), threat)
        workspace, images = self.request.workspace, len(plan.blocks[0])
        return {
            name: read_series(workspace, model.keys[threat], [model.files[threat][0]], images)
            for name, model in models.items()
            if not model.error and model.checks and not model.checks.findings
        }

    def _measurement(self, plan: DatasetPlan) -> Measurement:
        from benchmark.running.executors import open_executor
        from benchmark.running.measuring import Measurement

        if self._executor is None:
            for each in filter(_is_busy, self.plans):
                _require_ready(each)
            self._executor = self.enter_context(open_executor(self.request))
        return Measurement(plan, self._executor)


def _changed_outside(model: Model) -> str | None:
    """Loading checks the fingerprint, which shows what no hash of a file does."""
    from benchmark.zoo.loading import load

    try:
        if model.card.fingerprint:
            load(model.pack())
    except BenchError as error:
        return str(error)
    return None


def _is_busy(plan: DatasetPlan) -> bool:
    return any(map(plan.has_work, plan.models.values()))


def _require_ready(plan: DatasetPlan) -> None:
    """What would stop the run stops it before any work."""
    from benchmark.running.saved_examples import require_no_other_examples
    from benchmark.threats.attacks import require_available

    plan.dataset.images.pixels(0, 1)
    if plan.corrupted:
        plan.corrupted.require_same_labels()
    if plan.request.save_examples:
        require_no_other_examples(plan)
    for threat in plan.threats.values():
        require_available(threat)
