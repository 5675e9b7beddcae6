"""Each model's checks, stored apart from its outcomes so that a new check leaves those valid."""

import datetime
import json
from collections.abc import Iterable

from benchmark.evaluation.results import CHECKS_VERSION
from benchmark.messages.console import say
from benchmark.threats.threat import Threat
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256, fingerprint
from benchmark.workspace.layers import Workspace
from benchmark.workspace.records import Record


def checks_folder(model: str, data: str, baselines: Iterable[str]) -> str:
    """`model` and `baselines` are identities, and `data` is the test set's hash."""
    return f"results/checks/{fingerprint(CHECKS_VERSION, model, data, sorted(baselines))[:24]}"


def yardstick_folder(model: str, data: str, threat: Threat, images: int) -> str:
    meaning = (model, data, threat.as_margin().key, images)
    return f"results/yardsticks/{fingerprint(CHECKS_VERSION, *meaning)[:24]}"


def write_check(workspace: Workspace, folder: str, check: Record) -> None:
    content = json.dumps(check.plain(), indent=1).encode()
    now = datetime.datetime.now(datetime.UTC)
    name = f"{now:%Y%m%dT%H%M%S%f}-{bytes_sha256(content)[:16]}.json"
    write_atomically(workspace.root / folder / name, content)


def find_check[R: Record](workspace: Workspace, folder: str, kind: type[R]) -> R | None:
    """The newest, if it is sound. An older one may have passed where this one failed."""
    paths = workspace.files(folder, ".json")
    if not (newest := max(paths, key=lambda path: path.name, default=None)):
        return None
    if not newest.stem.endswith(bytes_sha256(newest.read_bytes())[:16]):
        say(f"The stored check {newest} is damaged: it does not match its hash. It is not used.")
        return None
    return kind.read(newest)
