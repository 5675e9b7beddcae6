"""Hashes of files and values, and seeds made from them."""

import hashlib
import json
from pathlib import Path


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
