"""Make models with their stored outcomes, or a named run without its weights, part of what ships.

    python tools/ship.py [MODEL ...] [--run NAME]...

Run it in the checkout after `bench train` and `bench run`. It writes the run `zoo`, lists the
shipped files in results/shipped.txt, and stages them in git. Nothing is ever taken off the list,
because users' runs refer to shipped outcomes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmark.leaderboard.board import make_boards
from benchmark.messages.errors import BenchError
from benchmark.running.plan import make_plans
from benchmark.running.request import Request
from benchmark.running.run import manifest
from benchmark.store.checks import checks_folder
from benchmark.store.outcomes import outcome_folder
from benchmark.store.runs import FOLDER, LATEST, ZOO, read_run
from benchmark.threats.methods import MARGIN
from benchmark.workspace.layers import SHIPPED_LIST, SHIPPED_ROOT, Workspace
from benchmark.zoo.catalog import read_zoo

DIGITS = "digits-*"


def zoo_files(workspace: Workspace, new: list[str]) -> set[str]:
    """Writes the run `zoo` with the new models in it. Returns their cards, weights and checks."""
    zoo = {name: m for name, m in read_zoo(workspace).items() if m.shipped or name in new}
    if unknown := set(new) - set(zoo):
        raise BenchError(f"No such models: {', '.join(sorted(unknown))}.")
    files = set()
    for name, model in zoo.items():
        if not model.card.origin.recipe:
            raise BenchError(f"{name} was not trained here; outside weights do not ship.")
        files |= {f"models/{name}.toml", f"checkpoints/{model.weights_file.name}"}

    measured = [name for name, model in zoo.items() if model.card.dataset == "cifar10"]
    request = Request(workspace=workspace, models=measured, name=ZOO)
    (plan,) = make_plans(request)
    plan.models = {name: model for name, model in plan.models.items() if name in zoo}
    for name, model in plan.models.items():
        if model.error or plan.has_work(model):
            raise BenchError(model.error or f"First run: bench run --models {name}")
        folder = checks_folder(model.model.identity, plan.dataset.sha256, model.checked_against)
        files.add(f"{folder}/{max(path.name for path in workspace.files(folder, '.json'))}")
    manifest(request, [plan]).write(SHIPPED_ROOT / FOLDER / f"{ZOO}.json")
    return files


def margin_files(workspace: Workspace) -> set[str]:
    """The digits models are measured by the user, but for their slowest threat."""
    (plan,) = make_plans(Request(workspace=workspace, models=DIGITS, only=MARGIN))
    shipped = [model for model in plan.models.values() if model.model.shipped]
    if any(map(plan.pending, shipped)):
        raise BenchError(f"First run: bench run --models '{DIGITS}' --only {MARGIN}")
    return {
        f"{outcome_folder(model.keys[MARGIN])}/{file}"
        for model in shipped
        for file in model.files[MARGIN].values()
    }


def run_files(workspace: Workspace, name: str) -> set[str]:
    run = read_run(workspace, name)
    if name == LATEST or run.failures:
        raise BenchError("\n".join(run.failures) or "Name the run first, with bench run --name.")
    make_boards(workspace, run)  # reads every outcome, and checks its hash
    return {f"{FOLDER}/{name}.json"} | {
        f"{outcome_folder(series.key)}/{file}"
        for section in run.sections
        for entry in section.entries
        for series in entry.outcomes.values()
        for file in series.files
    }


def require_safe_to_pull(files: list[str], checkout: Path) -> None:
    """A user may have an ignored file of the same name, which git would replace unasked."""
    query = ["git", "check-ignore", "--stdin"]
    found = subprocess.run(
        query, input="\n".join(files), stdout=subprocess.PIPE, text=True, cwd=checkout
    )
    if ignored := ", ".join(found.stdout.splitlines()):
        raise BenchError(f"A pull would overwrite a user's {ignored}. Start the name with zoo-.")


def ship(models: list[str], runs: list[str]) -> None:
    workspace, listing = Workspace(SHIPPED_ROOT), SHIPPED_ROOT / SHIPPED_LIST
    cards, named_runs = (f"models/{m}.toml" for m in models), (f"{FOLDER}/{r}.json" for r in runs)
    require_safe_to_pull([*cards, *named_runs], SHIPPED_ROOT)
    files = zoo_files(workspace, models).union(
        margin_files(workspace),
        *(run_files(workspace, name) for name in (ZOO, *runs)),
        listing.read_text().split(),
    )
    listing.write_text("".join(f"{file}\n" for file in sorted(files)))
    stage = ["git", "add", "--force", "--pathspec-from-file=-"]
    subprocess.run(
        stage, input="\n".join([SHIPPED_LIST, *files]), text=True, check=True, cwd=SHIPPED_ROOT
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--run", action="append", default=[])
    options = parser.parse_args()
    try:
        ship(options.models, options.run)
    except BenchError as error:
        sys.exit(f"Error: {error}")
