"""A whole run: plan, measure what is missing, and save the manifest."""

import datetime

from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.running.plan import DatasetPlan, ModelPlan, make_plans
from benchmark.running.request import Request
from benchmark.running.weak_attacks import weak_attack
from benchmark.store.runs import (
    LATEST,
    Entry,
    Run,
    Section,
    Series,
    existing_run,
    name_taken,
    save_run,
)


def execute_run(request: Request) -> Run:
    """A model that fails is recorded in the run with its error; the others go on."""
    earlier = existing_run(request.workspace, request.name) if request.name else None
    plans = make_plans(request)
    busy = [plan for plan in plans if any(map(plan.has_work, plan.models.values()))]
    kept = None if request.replace else earlier
    if kept and (
        any(plan.pending(model) for plan in busy for model in plan.models.values())
        or manifest(request, plans).outcomes_and_ranking() != kept.outcomes_and_ranking()
    ):
        raise BenchError(name_taken(kept.name))
    if busy:
        _measure(request, busy)
    run = manifest(request, plans)
    if all(entry.error for section in run.sections for entry in section.entries):
        raise BenchError("\n".join(run.failures))
    for section in run.sections:
        say(
            f"{section.dataset}: {section.measured_units} units measured now, "
            f"{section.reused_units} reused from the store."
        )
    return save_run(request.workspace, run, request.name, replace=request.replace)


def _measure(request: Request, plans: list[DatasetPlan]) -> None:
    # Imported here so that a run with nothing to measure never loads torch.
    from benchmark.running.executors import open_executor
    from benchmark.running.measuring import Measurement
    from benchmark.running.saved_examples import require_no_other_examples
    from benchmark.threats.attacks import require_available

    for plan in plans:  # what would stop the run stops it before any work
        plan.dataset.images.pixels(0, 1)
        if request.save_examples:
            require_no_other_examples(plan)
        for threat in plan.threats.values():
            for stage in threat.stages:
                require_available(stage)
    request.workspace.require_writable()
    with open_executor(request) as executor:
        for plan in plans:
            Measurement(plan, executor).run()


def manifest(request: Request, plans: list[DatasetPlan]) -> Run:
    protocol_name, protocol = request.named_protocol
    return Run(
        name=request.name or LATEST,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        protocol=protocol_name,
        rank_by=request.rank_by or protocol.ranking,
        seed=request.seed,
        sections=tuple(map(_section, plans)),
    )


def _section(plan: DatasetPlan) -> Section:
    models = [plan.models[name] for name in sorted(plan.models)]
    measured = sum(model.measured for model in models)
    held = sum(len(files) for model in models for files in model.files.values())
    return Section(
        dataset=plan.dataset.name,
        data=plan.dataset.sha256,
        images=plan.images,
        classes=plan.dataset.classes,
        measured_units=measured,
        reused_units=held - measured,
        threats=plan.threats,
        entries=tuple(_entry(model, plan) for model in models),
    )


def _entry(model: ModelPlan, plan: DatasetPlan) -> Entry:
    entry = Entry(name=model.model.name, baseline=model.baseline, card=model.model.card)
    if model.error:
        return entry.model_copy(update={"error": model.error})
    outcomes = {
        threat: Series(key=model.keys[threat], files=tuple(files[at] for at in sorted(files)))
        for threat, files in model.files.items()
    }
    weak_attacks = {
        name: weak
        for name, yardstick in model.yardsticks.items()
        if yardstick
        and (
            weak := weak_attack(
                plan.request.workspace, plan.threats[name], outcomes[name], yardstick
            )
        )
    }
    found = {"outcomes": outcomes, "checks": model.checks, "weak_attacks": weak_attacks}
    hashes = {"identity": model.model.identity, "code": model.model.code_hash}
    return entry.model_copy(update=found | hashes)
