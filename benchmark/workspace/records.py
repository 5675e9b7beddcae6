"""Validated records (cards, recipes, protocols, runs) and the files that hold them."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from benchmark.messages.errors import BenchError, suggestion
from benchmark.workspace.files import write_atomically

MAX_RECORD_BYTES = 64 * 2**20


def plain_name(name: str) -> str:
    """Names become file names and items of comma lists and globs, so they are kept plain."""
    if not re.fullmatch(r"\w[\w.+-]*", name) or len(name.encode()) > 100 or name == "all":
        raise ValueError(
            f"'{name}' is not a plain name: use up to 100 letters, digits, '.', '_', '+' and '-', "
            "starting with a letter or digit, and not 'all'"
        )
    return name


def checked_name(name: str) -> str:
    try:
        return plain_name(name)
    except ValueError as error:
        raise BenchError(f"{error}.") from None


def _inner_path(path: str) -> str:
    if not path or re.search(r"[\\:\0]", path) or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"'{path}' must be a relative path that stays inside its folder")
    return path


Name = Annotated[str, AfterValidator(plain_name)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def read_text(path: Path, kind: str) -> str:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise BenchError(f"Bad {kind} {path}: it is over the limit of 64 MiB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BenchError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BenchError(f"Bad {kind} {path}: it is not UTF-8 text; save it as UTF-8.") from None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    KIND: ClassVar[str] = "record"

    @model_validator(mode="before")
    @classmethod
    def _known_format_and_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        if "format" in cls.model_fields:
            ours, theirs = cls.model_fields["format"].default, fields.get("format")
            if isinstance(theirs, int) and theirs > ours:
                raise ValueError(
                    f"it has format {theirs} and this release reads up to {ours}; "
                    "upgrade rnae-bench"
                )
        for key in fields:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
        return fields

    @classmethod
    def checked(cls, fields: Any, source: object = None) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(str(part) for part in first["loc"])
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "missing":
                cause = "this key is missing; add it"
            elif first["type"] == "too_short":
                cause = "it is empty"
            where = f" {source}" if source else ""
            message = f"Bad {cls.KIND}{where}: {place + ': ' if place else ''}{cause}"
            raise BenchError(message if message[-1] in ".?" else f"{message}.") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, cls.KIND)
        try:
            fields = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            number = re.search(r"at line (\d+)", str(error))
            line = f": {text.split(chr(10))[int(number[1]) - 1][:60]!a}" if number else ""
            raise BenchError(
                f"Bad {cls.KIND} {path}: not valid TOML: {error}{line}. "
                'Text and fractions go in straight quotes, as in "8/255".'
            ) from None
        except json.JSONDecodeError as error:
            raise BenchError(f"Bad {cls.KIND} {path}: not valid JSON: {error}.") from None
        except RecursionError:
            raise BenchError(f"Bad {cls.KIND} {path}: its brackets nest too deeply.") from None
        return cls.checked(fields, path)

    @classmethod
    def built_in_or_file(cls, name: str | Path, built_in: Path) -> Self:
        known = {path.stem: path for path in built_in.glob("*.toml")}
        if name in known:
            return cls.read(known[str(name)])
        if not Path(name).expanduser().is_file():
            raise BenchError(
                f"'{name}' is neither a built-in {cls.KIND} nor a file. "
                f"{suggestion(str(name), known)}"
            )
        return cls.read(Path(name).expanduser())

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def write(self, path: Path) -> None:
        if path.suffix == ".json":
            text = json.dumps(self.plain(), indent=1) + "\n"
        else:
            text = tomli_w.dumps(self.plain())
        write_atomically(path, text.encode())
