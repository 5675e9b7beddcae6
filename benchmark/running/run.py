"""A whole run: plan, measure what is missing, and save the manifest."""

import datetime

from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.running.auto_levels import SettleLevels, settle_levels
from benchmark.running.choosing import choose_models
from benchmark.running.plan import DatasetPlan, ModelPlan, make_plans
from benchmark.running.request import AUTO, Request, listed
from benchmark.running.runner import Runner
from benchmark.running.weak_attacks import weak_attack
from benchmark.store.housekeeping import MEASURING
from benchmark.store.runs import (
    LATEST,
    Entry,
    Run,
    Section,
    Series,
    existing_run,
    name_taken,
    save_run,
    without_folders,
)
from benchmark.threats.methods import CURVE


def execute_run(request: Request, settle: SettleLevels = settle_levels) -> Run:
    """A model that fails is recorded in the run with its error; the others go on."""
    earlier = existing_run(request.workspace, request.name) if request.name else None
    plans = make_plans(request)
    with request.workspace.holding(MEASURING):
        return _execute(request, plans, None if request.replace else earlier, settle)


def _execute(
    request: Request, plans: list[DatasetPlan], kept: Run | None, settle: SettleLevels
) -> Run:
    with Runner(request, plans, name_taken(kept.name) if kept else None) as runner:
        runner.plans = plans = [settle(plan, runner) for plan in plans]
        if kept and (
            any(plan.pending(model) for plan in plans for model in plan.models.values())
            or manifest(request, plans).outcomes_and_ranking() != kept.outcomes_and_ranking()
        ):
            raise BenchError(name_taken(kept.name))
        for plan in plans:
            runner.finish(plan)
    run = manifest(request, plans)
    if all(entry.error for section in run.sections for entry in section.entries):
        raise BenchError("\n".join(run.failures))
    for section in run.sections:
        say(
            f"{section.dataset}: {section.measured_units} units measured now, "
            f"{section.reused_units} reused from the store."
        )
    return save_run(request.workspace, run, request.name, replace=request.replace)


def manifest(request: Request, plans: list[DatasetPlan]) -> Run:
    return Run(
        name=request.name or LATEST,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        protocol=request.named_protocol[0],
        rank_by=request.ranking,
        seed=request.seed,
        damaged_cards={n: without_folders(e) for n, e in choose_models(request).damaged.items()},
        options=_options(request, plans),
        sections=tuple(map(_section, plans)),
    )


def _options(request: Request, plans: list[DatasetPlan]) -> dict[str, str]:
    """Those that it takes to repeat the run. Found levels are named, if all datasets share them."""
    levels = {",".join(plan.request.named_levels) for plan in plans}
    is_curve = request.named_protocol[0] == CURVE
    options = {
        "--norm": is_curve and plans[0].threats[CURVE].stages[0].settings["norm"],
        "--levels": levels.pop() if len(levels) == 1 else request.levels and AUTO,
        "--only": request.only and ",".join(listed(request.only)),
        "--baseline": plans[0].has_baselines and request.baseline,
    }
    return {option: str(value) for option, value in options.items() if value}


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
