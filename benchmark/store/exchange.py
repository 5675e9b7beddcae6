"""A run as one zip file, with its outcomes and provenance, and no weights, code or images."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.evaluation.results import Outcomes
from benchmark.messages.errors import BenchError
from benchmark.store.outcomes import find_stored, outcome_folder, read_series, write_outcomes
from benchmark.store.runs import (
    FOLDER,
    Entry,
    Run,
    Section,
    Series,
    existing_run,
    name_taken,
    read_run,
    save_run,
    without_folders,
)
from benchmark.threats.protocol import split_rank_by
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256, fingerprint
from benchmark.workspace.layers import Workspace
from benchmark.workspace.records import MAX_RECORD_BYTES, Record

CONTENTS = "export.json"
MAX_BYTES, MAX_UNPACKED_BYTES = 256 * 2**20, 2**30


class Made(Record):
    """Where and when a series was measured."""

    device: str
    time: str
    versions: dict[str, str]


class Export(Record):
    KIND = "export"

    format: int = 1
    run: Run
    made: dict[str, Made]  # by the folder that holds the series


def export_run(workspace: Workspace, run: Run, out: Path) -> None:
    if out.suffix.lower() != ".zip":
        raise BenchError(f"--out must end in .zip, not {out}.")
    if out.exists() and not (zipfile.is_zipfile(out) and zipfile.Path(out, CONTENTS).exists()):
        raise BenchError(f"{out} exists and is not an export, so it is left alone. Name another.")
    content, made = io.BytesIO(), {}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for folder, section, entry, threat in _series(run):
            series = entry.outcomes[threat]
            outcomes = read_series(workspace, series.key, series.files, section.images)
            made[folder] = {key: outcomes.provenance[key] for key in Made.model_fields}
            if f"{section.dataset}/labels" not in archive.NameToInfo:
                archive.writestr(
                    f"{section.dataset}/labels", outcomes.labels.astype("<i4").tobytes()
                )
            for part in ("clean", "correct", "hit"):
                if (values := getattr(outcomes, part)) is not None:
                    stored = values if values.dtype == bool else values.astype("<f4")
                    archive.writestr(f"{folder}/{part}", stored.tobytes())
        export = Export.checked({"run": _shareable(run), "made": made})
        archive.writestr(CONTENTS, json.dumps(export.plain()))
    write_atomically(out, content.getvalue())


def import_run(workspace: Workspace, file: Path, name: str | None, *, replace: bool) -> Run:
    """Its outcomes get keys of their own, so that no later run takes them for its measurements."""
    run, found = _read(file)
    if not name and workspace.ships(FOLDER, f"{run.name}.json"):
        name = f"{run.name}-imported"
    earlier = existing_run(workspace, name := name or run.name)
    keys = {folder: _key(outcomes) for folder, outcomes in found.items()}
    if earlier and not replace:
        if [entry.outcomes[t].key for _, _, entry, t in _series(earlier)] != list(keys.values()):
            raise BenchError(name_taken(name))
        return earlier
    for folder, section, entry, threat in _series(run):
        key, about = keys[folder], {"model": entry.name, "dataset": section.dataset}
        stored = find_stored(workspace, key, [range(section.images)], lambda _: True).get(0)
        stored = stored or write_outcomes(
            workspace, key, 0, found[folder], section.threats[threat], about
        )
        entry.outcomes[threat] = Series(key=key, files=(stored,))
    run = run.model_copy(update={"name": name, "imported": True})
    return save_run(workspace, run, name, replace=replace)


def copy_run(source: Workspace, target: Workspace, name: str, *, replace: bool) -> None:
    """The newest run of one workspace, with its outcomes, into another."""
    run = read_run(source).model_copy(update={"name": name})
    if existing_run(target, name) and not replace:
        raise BenchError(name_taken(name))
    for _, _, entry, threat in _series(run):
        series = entry.outcomes[threat]
        for file in (f"{outcome_folder(series.key)}/{each}" for each in series.files):
            write_atomically(target.root / file, source.find(file).read_bytes())
    save_run(target, run, name, replace=replace)


def _series(run: Run) -> Iterator[tuple[str, Section, Entry, str]]:
    for section in run.sections:
        for entry in section.entries:
            for threat in entry.outcomes:
                yield f"{section.dataset}/{entry.name}/{threat}", section, entry, threat


def _key(outcomes: Outcomes) -> str:
    parts = (outcomes.labels, outcomes.clean, outcomes.correct, outcomes.hit)
    hashes = [bytes_sha256(part.tobytes()) for part in parts if part is not None]
    return fingerprint("imported", outcomes.correct.shape, hashes, outcomes.provenance)[:24]


def _shareable(run: Run) -> dict[str, Any]:
    def scrubbed(value: Any) -> Any:
        if isinstance(value, dict):
            return {without_folders(key): scrubbed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(scrubbed, value))
        return without_folders(value) if isinstance(value, str) else value

    plain = run.plain()
    for entry in (entry for section in plain["sections"] for entry in section["entries"]):
        card = entry.get("card", {})
        arguments = [card.get(key, {}) for key in ("arguments", "literals")]
        files = [card.pop(key, None) for key in ("code", "reads", "layout")]
        card.pop("fingerprint", None)
        if any(files) or scrubbed(arguments) != arguments:  # families that differ there still do
            entry["code"] = fingerprint(entry.get("code"), files[0], arguments)[:24]
    return scrubbed(plain)


def _read(file: Path) -> tuple[Run, dict[str, Outcomes]]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise BenchError(f"{file} is over the limit of 256 MiB.")
        with zipfile.ZipFile(file) as archive:
            if CONTENTS not in archive.NameToInfo:
                raise BenchError(f"{file} was not written by `bench export`.")
            unpacked = sum(member.file_size for member in archive.infolist())
            if (
                unpacked > MAX_UNPACKED_BYTES
                or archive.getinfo(CONTENTS).file_size > MAX_RECORD_BYTES
            ):
                raise BenchError(f"{file} unpacks to more than the limit of 1 GiB.")
            export = Export.checked(json.loads(_member(archive, CONTENTS)), file)
            found = {}
            for folder, section, _, threat in _series(export.run):
                if folder in found:
                    raise ValueError(f"{folder} is listed twice")
                split_rank_by(export.run.rank_by, section.threats)
                found[folder] = _outcomes(archive, folder, section, threat, export.made[folder])
            return export.run, found
    except OSError as error:
        raise BenchError(f"Cannot read {file}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise BenchError(f"{file} is damaged: {str(error)[:200]}. Ask for it again.") from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the size that the archive states."""
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in another way")
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _outcomes(
    archive: zipfile.ZipFile, folder: str, section: Section, threat: str, made: Made
) -> Outcomes:
    def shares(part: str, *shape: int) -> NDArray[Any]:
        content = _member(archive, f"{folder}/{part}")
        kind = np.uint8 if len(content) == math.prod(shape) else np.dtype("<f4")
        values: NDArray[Any] = np.frombuffer(content, kind).reshape(shape)
        if ((values < 0) | (values > 1) | (np.isnan(values) & (part != "hit"))).any():
            raise ValueError(f"{folder}/{part} holds other values than shares")
        return values.astype(bool) if kind is np.uint8 else values

    labels = np.frombuffer(_member(archive, f"{section.dataset}/labels"), "<i4")
    shape = (section.images, len(section.threats[threat].levels), section.threats[threat].repeats)
    hit = shares("hit", *shape) if f"{folder}/hit" in archive.NameToInfo else None
    clean, correct = shares("clean", section.images), shares("correct", *shape)
    return Outcomes(
        labels.reshape(clean.shape).astype(np.int64), clean, correct, made.plain(), hit=hit
    )
