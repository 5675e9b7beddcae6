"""Writing files so that a kill or a full disk never leaves half of one, and hashing them."""

import hashlib
import json
import os
import uuid
from pathlib import Path

from benchmark.errors import BenchError


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BenchError(
            f"Cannot write {path}: {error.strerror}. What was finished is kept; "
            "put that right and run the same command again."
        ) from error


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def fingerprint(*parts: object) -> str:
    """A hash of plain values that is the same in every process and release."""
    return bytes_sha256(json.dumps(parts, sort_keys=True).encode())


def seed_from(*parts: object) -> int:
    return int(fingerprint(*parts)[:15], 16)
