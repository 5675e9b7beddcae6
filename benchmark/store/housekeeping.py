"""Deleting runs, and the outcomes that no run uses."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from benchmark.messages.errors import BenchError, look_up
from benchmark.store.outcomes import OutcomeFile, outcome_folder
from benchmark.store.runs import FOLDER, LATEST, TRANSFER, Run, read_run, run_names
from benchmark.workspace.layers import Workspace

MEASURING = "measuring"  # starts the name of the lock that each run holds while it lasts


def delete_runs(workspace: Workspace, names: Sequence[str]) -> None:
    """Their outcomes stay. `latest` goes back to the newest run that is left."""
    for name in names:
        look_up("run", name, dict.fromkeys(run_names(workspace)))
        if name == LATEST:
            raise BenchError("'latest' is only a copy. Name the run itself; see `bench runs`.")
        if workspace.ships(FOLDER, f"{name}.json"):
            raise BenchError(f"'{name}' ships with bench; only your own runs can be deleted.")
        if b'"sections"' not in (content := _path(workspace, name).read_bytes()) and content:
            raise BenchError(f"{_path(workspace, name)} is not one of bench's runs.")
    with workspace.locked():
        for name in names:
            _path(workspace, name).unlink(missing_ok=True)
        left = readable_runs(workspace)[0]
        if (latest := left.pop(LATEST, None)) and latest.name in names:
            own = [run for name, run in left.items() if not workspace.ships(FOLDER, f"{name}.json")]
            if own := [run for run in own if run.protocol != TRANSFER]:
                max(own, key=lambda run: run.created).write(_path(workspace, LATEST))
            else:
                _path(workspace, LATEST).unlink()


def readable_runs(workspace: Workspace) -> tuple[dict[str, Run], list[str]]:
    """The runs by name, and why each of the others cannot be read."""
    runs, errors = {}, []
    for name in run_names(workspace):
        try:
            runs[name] = read_run(workspace, name)
        except BenchError as error:
            errors.append(str(error))
    return runs, errors


def unused_outcomes(workspace: Workspace) -> list[Path]:
    runs, errors = readable_runs(workspace)
    if errors:
        raise BenchError(f"{errors[0]} It may use any outcome, so mend or delete it first.")
    entries = (entry for run in runs.values() for each in run.sections for entry in each.entries)
    series = (series for entry in entries for series in entry.outcomes.values())
    used = {(each.key, file) for each in series for file in each.files}
    return [
        path
        for path in sorted((workspace.root / outcome_folder("")).glob("*/*.parquet"))
        if OutcomeFile.named(path.name)
        and (path.parent.name, path.name) not in used
        and not workspace.ships(outcome_folder(path.parent.name), path.name)
    ]


def describe_file(path: Path) -> tuple[str, str, int, int]:
    """Its dataset and model, a count of 1, and its size."""
    about = {}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # it may be damaged
        about = json.loads(pq.read_schema(path).metadata[b"bench"])["about"]
    return about.get("dataset", "?"), about.get("model", "?"), 1, path.stat().st_size


def free_unused_outcomes(workspace: Workspace) -> None:
    with workspace.locked():
        if workspace.is_held(MEASURING):
            raise BenchError("A run is under way, and has not listed its outcomes yet. Let it end.")
        for path in unused_outcomes(workspace):
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # only an empty folder goes
                path.parent.rmdir()


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.root / FOLDER / f"{name}.json"
