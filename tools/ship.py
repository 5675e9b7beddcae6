"""Make models, and their stored outcomes, part of what ships.

    python tools/ship.py [NAME ...]

Run it in the checkout after `bench train` and `bench run`. It writes the run `zoo`, lists the
shipped files in results/shipped.txt, and stages them in git. Nothing is ever taken off the list,
because users' runs refer to shipped outcomes.
"""

import subprocess
import sys

from benchmark.errors import BenchError
from benchmark.running.plan import make_plans
from benchmark.running.request import Request
from benchmark.running.run import manifest
from benchmark.store.checks import checks_folder
from benchmark.store.outcomes import outcome_folder
from benchmark.store.runs import FOLDER, ZOO
from benchmark.workspace import SHIPPED_LIST, SHIPPED_ROOT, Workspace
from benchmark.zoo.catalog import read_zoo


def ship(new: list[str]) -> None:
    workspace = Workspace(SHIPPED_ROOT)
    zoo = {name: m for name, m in read_zoo(workspace).items() if m.shipped or name in new}
    if unknown := set(new) - set(zoo):
        raise BenchError(f"No such models: {', '.join(sorted(unknown))}.")
    files = {f"{FOLDER}/{ZOO}.json", f"{FOLDER}/published.json"}
    for name, model in zoo.items():
        if not model.card.origin.recipe:
            raise BenchError(f"{name} was not trained here; outside weights do not ship.")
        files |= {f"models/{name}.toml", f"checkpoints/{model.weights_file.name}"}

    measured = [name for name, model in zoo.items() if model.card.dataset == "cifar10"]
    request = Request(workspace=workspace, models=measured, name=ZOO)
    (plan,) = make_plans(request)
    plan.models = {name: model for name, model in plan.models.items() if name in zoo}
    for name, model in plan.models.items():
        if model.error or plan.needs_checks(model):
            raise BenchError(model.error or f"First run: bench run --models {name}")
        folder = checks_folder(model.model.identity, plan.dataset.sha256)
        files.add(f"{folder}/{max(path.name for path in workspace.files(folder, '.json'))}")
        for threat, key in model.keys.items():
            files |= {f"{outcome_folder(key)}/{file}" for file in model.files[threat].values()}
    manifest(request, [plan]).write(SHIPPED_ROOT / FOLDER / f"{ZOO}.json")

    listing = SHIPPED_ROOT / SHIPPED_LIST
    files = sorted(files | set(listing.read_text().split()))
    listing.write_text("".join(f"{file}\n" for file in files))
    stage = ["git", "add", "--force", "--pathspec-from-file=-"]
    subprocess.run(
        stage, input="\n".join([SHIPPED_LIST, *files]), text=True, check=True, cwd=SHIPPED_ROOT
    )


if __name__ == "__main__":
    try:
        ship(sys.argv[1:])
    except BenchError as error:
        sys.exit(f"Error: {error}")
