"""Per-image outcomes as Parquet files, filed under what they mean and named by their content."""

import datetime
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmark.evaluation.results import METHOD_VERSION, Outcomes
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.threats.threat import Threat
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256, fingerprint
from benchmark.workspace.layers import Workspace

OUTCOMES_FORMAT = 2
PLAIN_FORMAT = 1  # of a file with no hits and no shares of draws, which older releases can read
HIT = "hit "  # starts the name of a column that says whether the target was reached
FILE_NAME = r"^(\d+)-(\d+)-(\d{8}T\d{12})-([0-9a-f]{16})\.parquet$"  # start-stop-time-hash


class Damaged(BenchError):
    pass


def outcome_key(model: str, data: str, threat: Threat, sources: Sequence[str], seed: int) -> str:
    """`model` and `sources` are identities, and `data` is the test set's hash."""
    meaning = (model, data, threat.key, list(sources), seed, *threat.revisions)
    return fingerprint(METHOD_VERSION, *meaning)[:24]


def outcome_folder(key: str) -> str:
    return f"results/outcomes/{key}"


@dataclass(frozen=True)
class OutcomeFile:
    name: str
    start: int
    stop: int
    written: str
    sha256: str

    @classmethod
    def named(cls, name: str) -> Self | None:
        if parts := re.match(FILE_NAME, name):
            return cls(name, int(parts[1]), int(parts[2]), parts[3], parts[4])
        return None


def write_outcomes(
    workspace: Workspace, key: str, start: int, outcomes: Outcomes, threat: Threat, about: object
) -> str:
    """Store one unit in a new file, and return its name. `about` is for whoever opens the file."""
    images, levels, repeats = outcomes.correct.shape
    columns = {
        "image": np.arange(start, start + images, dtype=np.int32),
        "label": outcomes.labels.astype(np.int32),
        "clean": outcomes.clean,
    }
    tables = {"": outcomes.correct} | ({} if outcomes.hit is None else {HIT: outcomes.hit})
    for prefix, cells in tables.items():
        for level, repeat in np.ndindex(levels, repeats):
            suffix = f" #{repeat + 1}" if repeats > 1 else ""
            columns[prefix + threat.levels[level] + suffix] = cells[:, level, repeat]
    is_plain = all(cells.dtype == bool for cells in tables.values())
    header = {"format": PLAIN_FORMAT if is_plain else OUTCOMES_FORMAT, "key": key}
    header |= {"start": start, "repeats": repeats}
    header |= {"about": about, "threat": threat.plain(), "provenance": outcomes.provenance}
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns, metadata={"bench": json.dumps(header)}),
        sink,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        column_encoding={"image": "DELTA_BINARY_PACKED"},
    )
    content = sink.getvalue().to_pybytes()
    now = datetime.datetime.now(datetime.UTC)
    name = f"{start}-{start + images}-{now:%Y%m%dT%H%M%S%f}-{bytes_sha256(content)[:16]}.parquet"
    write_atomically(workspace.root / outcome_folder(key) / name, content)
    return name


def read_outcomes(workspace: Workspace, key: str, name: str) -> Outcomes:
    path, file = workspace.find(f"{outcome_folder(key)}/{name}"), OutcomeFile.named(name)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise Damaged(f"Cannot read the stored outcome {path}: {error.strerror}.") from None
    if file is None or not bytes_sha256(content).startswith(file.sha256):
        raise Damaged(f"The stored outcome {path} is damaged: it does not match its hash.")
    table = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(use_threads=False)
    header = json.loads(table.schema.metadata[b"bench"])
    if header["format"] > OUTCOMES_FORMAT:
        raise BenchError(
            f"{path} has format {header['format']} and this release reads up to "
            f"{OUTCOMES_FORMAT}; upgrade rnae-bench."
        )
    if (header["key"], header["start"], len(table)) != (key, file.start, file.stop - file.start):
        raise Damaged(f"The stored outcome {path} is damaged: it was moved or renamed.")
    _, labels, clean, *cells = (column.to_numpy() for column in table.columns)
    correct = np.stack(cells, 1).reshape(len(table), -1, header["repeats"])
    hit = None
    if table.column_names[-1].startswith(HIT):
        correct, hit = np.split(correct, 2, 1)
        correct = correct.astype(clean.dtype)
    return Outcomes(labels.astype(np.int64), clean, correct, header["provenance"], hit=hit)


def read_series(workspace: Workspace, key: str, names: Sequence[str], images: int) -> Outcomes:
    """A run's blocks, joined and cut to its number of images."""
    blocks = [read_outcomes(workspace, key, name) for name in names]
    hits = [block.hit for block in blocks if block.hit is not None]
    joined = Outcomes(
        np.concatenate([block.labels for block in blocks]),
        np.concatenate([block.clean for block in blocks]),
        np.concatenate([block.correct for block in blocks]),
        blocks[0].provenance,
        hit=np.concatenate(hits) if hits else None,
    )
    if len(joined.labels) < images:
        raise Damaged(f"The run lists outcomes for {len(joined.labels)} of its {images} images.")
    return joined.first(images)


def find_stored(
    workspace: Workspace,
    key: str,
    blocks: Sequence[range],
    usable: Callable[[dict[str, Any]], bool],
) -> dict[int, str]:
    """For each block's start, a sound file that covers it: an exact fit first, then the newest.

    `usable` is asked about each file's provenance.
    """
    names = [path.name for path in workspace.files(outcome_folder(key), ".parquet")]
    by_start: dict[int, list[OutcomeFile]] = {}
    for file in filter(None, map(OutcomeFile.named, names)):
        by_start.setdefault(file.start, []).append(file)
    found = {}
    for block in blocks:
        covering = [file for file in by_start.get(block.start, ()) if file.stop >= block.stop]
        covering.sort(key=lambda file: (file.stop == block.stop, file.written), reverse=True)
        for file in covering:
            try:
                provenance = read_outcomes(workspace, key, file.name).provenance
            except Damaged as damage:
                say(f"{damage} It is not used.")
                continue
            if usable(provenance):
                found[block.start] = file.name
                break
    return found
