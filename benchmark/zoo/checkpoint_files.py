"""Opening a checkpoint as a training script wrote it, without running any code that it holds."""

import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.serialization import MAGIC_NUMBER

from benchmark.messages.errors import BenchError
from benchmark.zoo import inert_pickle

MAX_BYTES = 16 * 2**30
# The number that opens a file from before torch 1.6, as binary and as text protocols write it.
OLD_FORMAT_MARKS = (MAGIC_NUMBER.to_bytes(10, "little"), b"L%d" % MAGIC_NUMBER)
EXPORT = (
    "In the code that made it, run torch.save(model.state_dict(), PATH) and register that file."
)


def read_checkpoint(path: Path) -> Any:
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise BenchError(f"Cannot read {path}: {error.strerror}.") from None
    _require_size(path, size)
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < 2**32:
        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError as error:
            raise _damaged(path, error) from None
    if head.startswith(b"PK"):
        uncompressed = all(m.compress_type == zipfile.ZIP_STORED for m in _members(path))
        # Given a path, torch believes its suffix.
        return _unpickled(path, mmap=uncompressed and path.suffix != ".safetensors")
    if any(mark in head[:32] for mark in OLD_FORMAT_MARKS):
        return _unpickled(path, mmap=False)
    raise BenchError(f"{path} is {_what_else(head)}")


def _what_else(head: bytes) -> str:
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the weights. Fetch them with `git lfs pull`."
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        return "a web page, not the weights. Download the raw file instead."
    if not head:
        return "empty. Save or download it again."
    return "neither a safetensors file nor one from torch.save. If it is compressed, unpack it."


def _require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BenchError(f"{path} is over the limit of 16 GiB. Save the weights on their own.")


def _damaged(path: Path, error: Exception) -> BenchError:
    cause = str(error).partition("\n")[0][:120] or type(error).__name__
    return BenchError(f"{path} is truncated or damaged ({cause}). Copy or download it again.")


def _members(path: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise _damaged(path, error) from None
    _require_size(path, sum(member.file_size for member in members))
    names = {member.filename.partition("/")[2] for member in members}
    if names & {"constants.pkl", "archive_format"}:
        raise BenchError(f"{path} is a TorchScript or exported program, which holds code. {EXPORT}")
    if "data.pkl" not in names:
        raise BenchError(f"{path} is a zip archive, but not one from torch.save. Unpack it.")
    return members


def _unpickled(path: Path, mmap: bool) -> Any:
    if os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true"):
        raise BenchError(
            f"TORCH_FORCE_WEIGHTS_ONLY_LOAD forbids the reader that opens {path}, though that "
            "reader runs no pickled code either. Unset it, or register a safetensors file."
        )
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return torch.load(
                path if mmap else file,
                map_location="cpu",
                pickle_module=inert_pickle,
                weights_only=False,
                mmap=mmap,
                encoding="latin1",  # Python 2 wrote NumPy's bytes as text
            )
    except inert_pickle.WholeModule:
        raise BenchError(
            f"{path} holds a whole pickled module, and loading one runs code. {EXPORT}"
        ) from None
    except inert_pickle.TextProtocol:
        raise BenchError(
            f"{path} was saved with pickle protocol 0, which torch cannot read back. {EXPORT}"
        ) from None
    except Exception as error:  # a cut pickle fails in many ways
        raise _damaged(path, error) from None
