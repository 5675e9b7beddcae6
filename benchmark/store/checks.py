"""Each model's checks, stored apart from its outcomes so that a new check leaves those valid."""

import datetime
import json

from benchmark.evaluation.results import CHECKS_VERSION, Checks
from benchmark.messages.console import say
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256, fingerprint
from benchmark.workspace.layers import Workspace


def checks_folder(model: str, data: str) -> str:
    return f"results/checks/{fingerprint(CHECKS_VERSION, model, data)[:24]}"


def write_checks(workspace: Workspace, model: str, data: str, checks: Checks) -> None:
    content = json.dumps(checks.plain(), indent=1).encode()
    now = datetime.datetime.now(datetime.UTC)
    name = f"{now:%Y%m%dT%H%M%S%f}-{bytes_sha256(content)[:16]}.json"
    write_atomically(workspace.root / checks_folder(model, data) / name, content)


def find_checks(workspace: Workspace, model: str, data: str) -> Checks | None:
    """The newest, if it is sound. An older one may have passed where this one failed."""
    paths = workspace.files(checks_folder(model, data), ".json")
    if not (newest := max(paths, key=lambda path: path.name, default=None)):
        return None
    if not newest.stem.endswith(bytes_sha256(newest.read_bytes())[:16]):
        say(f"The stored check {newest} is damaged: it does not match its hash. It is not used.")
        return None
    return Checks.read(newest)
