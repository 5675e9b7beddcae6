"""Writing files so that a kill or a full disk never leaves half of one."""

import os
import uuid
from pathlib import Path

from benchmark.messages.errors import BenchError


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
