"""Opening a checkpoint as a training script wrote it, without running any code that it holds."""

import pickle
import re
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from benchmark.errors import BenchError

MAX_BYTES = 16 * 2**30
MOST_CLASSES = 200
EXPORT = (
    "In the code that made it, run torch.save(model.state_dict(), PATH) and register that file."
)


class WholeModule(Exception):
    pass


class Inert(list):
    """Stands in for every class and function that torch's safe loader does not know.

    Arguments, NumPy values, paths and configuration objects lie beside the weights in most
    checkpoints. None is needed, so each is read as one of these, which only holds its contents.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and state.get("_parameters"):
            raise WholeModule
        self.append(state)


class InertMapping(Inert):
    """For subclasses of dict. The loader puts items only into dicts of the exact built-in types."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return OrderedDict()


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
        _inspect_archive(path)
    elif not head.startswith(b"\x80"):
        raise BenchError(f"{path} is {_what_else(head)}")
    return _unpickled(path, mmap=head.startswith(b"PK"))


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


def _inspect_archive(path: Path) -> None:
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


def _unpickled(path: Path, mmap: bool) -> Any:
    stand_ins: dict[str, type] = {}
    while True:
        allowed: list[Any] = [(kind, name) for name, kind in stand_ins.items()]
        try:
            with (
                torch.serialization.safe_globals(allowed),
                warnings.catch_warnings(action="ignore"),
            ):
                return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
        except WholeModule:
            raise BenchError(
                f"{path} holds a whole pickled module, and loading one runs code. {EXPORT}"
            ) from None
        except pickle.UnpicklingError as error:
            unknown = re.search(r"Unsupported global: GLOBAL (\S+)", str(error))
            unfilled = re.search(r"SETITEMS?.*Inert(\d+)", str(error))
            # The message leaves the module off a built-in's name.
            name = unknown and (unknown[1] if "." in unknown[1] else f"builtins.{unknown[1]}")
            if name and name not in stand_ins and len(stand_ins) < MOST_CLASSES:
                stand_ins[name] = type(f"Inert{len(stand_ins)}", (Inert,), {})
            elif unfilled:
                stand_ins[list(stand_ins)[int(unfilled[1])]] = InertMapping
            else:
                raise BenchError(
                    f"{path} is damaged, or holds objects that cannot be read without running "
                    f"code. {EXPORT}"
                ) from None
        except Exception as error:  # a cut pickle fails in many ways
            raise _damaged(path, error) from None
