"""A card with its files, and the hash of everything that decides what the model computes."""

import importlib.util
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import bytes_sha256, file_sha256, fingerprint
from benchmark.zoo.cards import Card

LIBRARIES = ("torchvision", "timm", "transformers")


@dataclass(frozen=True)
class PackedModel:
    """All that a process needs to load the model, with no access to the workspace."""

    card: Card
    identity: str
    weights: bytes = field(default=b"", repr=False)
    code: dict[str, bytes] = field(default_factory=dict, repr=False)
    module: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Model:
    card: Card
    root: Path  # the workspace that holds its files
    shipped: bool = False
    module: Any = None  # a caller's nn.Module, which has no files

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def weights_file(self) -> Path:
        return self.root / "checkpoints" / (self.card.weights or f"{self.name}.safetensors")

    @cached_property
    def identity(self) -> str:
        """Raises unless the weights on disk are the card's."""
        if self.module is not None:  # any attribute may change what it computes: never reuse
            return fingerprint(uuid.uuid4().hex)
        card = self.card
        try:
            self._require_own(file_sha256(self.weights_file))
        except OSError as error:
            raise self._missing(error) from None
        code = {name: bytes_sha256(text) for name, text in self.code.items()}
        for package in set(card.depends_on) - set(LIBRARIES):
            code |= _package_hashes(package)
        code |= {name: file_sha256(Path(name)) for name in card.reads if Path(name).is_file()}
        return fingerprint(card.sha256, card.architecture, _meaning(card), code)

    @property
    def depends_on_outside(self) -> bool:
        """Whether files that the workspace does not hold can change what it computes."""
        return bool(self.card.reads or set(self.card.depends_on) - set(LIBRARIES))

    @cached_property
    def code(self) -> dict[str, bytes]:
        folder = code_folder(self.root, self.name)
        try:
            return {name: (folder / name).read_bytes() for name in self.card.code}
        except OSError as error:
            raise self._missing(error) from None

    @property
    def code_hash(self) -> str | None:
        return code_hash(self.code)

    def pack(self) -> PackedModel:
        if self.module is not None:
            return PackedModel(self.card, self.identity, module=self.module)
        try:
            weights = self.weights_file.read_bytes()
        except OSError as error:
            raise self._missing(error) from None
        self._require_own(bytes_sha256(weights))
        return PackedModel(self.card, self.identity, weights, self.code)

    def _require_own(self, sha256: str) -> None:
        if sha256 != self.card.sha256:
            raise BenchError(
                f"{self.weights_file} does not match the SHA-256 hash on its card. "
                "Restore the file, or register the new weights with `bench register`."
            )

    def _missing(self, error: OSError) -> BenchError:
        return BenchError(
            f"Cannot read {error.filename}: {error.strerror}. "
            f"Restore it, or remove the model with `bench unregister {self.name}`."
        )


def _meaning(card: Card) -> dict[str, Any]:
    later = card.model_dump(
        mode="json", include={"literals", "lone_score", "layout", "fingerprint"}
    )
    meaning = card.model_dump(mode="json", include={"arguments", "normalization", "output"})
    return meaning | {key: value for key, value in later.items() if value}


def code_hash(code: Mapping[str, bytes]) -> str | None:
    hashes = {name: bytes_sha256(text) for name, text in code.items()}
    return fingerprint(hashes)[:24] if hashes else None


def code_folder(root: Path, name: str) -> Path:
    return root / "models" / f"{name}.code"


def _package_hashes(package: str) -> dict[str, str]:
    spec = importlib.util.find_spec(package.partition(".")[0])  # top level: runs no code
    if spec is None:
        raise BenchError(f"The model depends on the package '{package}', which is not installed.")
    if not spec.submodule_search_locations:
        return {package: file_sha256(Path(spec.origin or ""))}
    return {
        f"{package}/{path.relative_to(folder).as_posix()}": file_sha256(path)
        for folder in spec.submodule_search_locations
        for path in Path(folder).rglob("*.py")
    }
