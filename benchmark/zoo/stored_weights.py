"""A state dict as safetensors, with what `load_state_dict` reads beside the tensors."""

import ast
import json
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import safetensors.torch
from torch import Tensor, nn

from benchmark.messages.errors import BenchError
from benchmark.zoo.cards import is_literal

WEIGHTS_FORMAT = 2  # a file with nothing but tensors is still written as 1


@dataclass(frozen=True)
class Weights:
    state: Mapping[str, Any]
    # Of the modules that wrote it, by their names, where those differ from the network's own.
    versions: Mapping[str, int | None] | None = None

    def load_into(self, network: nn.Module, *, strict: bool = True) -> Any:
        state: Any = OrderedDict(self.state)
        state._metadata = getattr(network.state_dict(), "_metadata", {})
        for module, version in (self.versions or {}).items():
            state._metadata[module] = {} if version is None else {"version": version}
        return network.load_state_dict(state, strict=strict)

    def to_bytes(self) -> bytes:
        extra = {
            key: repr(each) for key, each in self.state.items() if not isinstance(each, Tensor)
        }
        for key in (key for key, text in extra.items() if not is_literal(text)):
            raise BenchError(f"{key} holds more than numbers and text, so it cannot be stored.")
        # Cloned because safetensors refuses tied weights.
        tensors = {
            key: value.detach().cpu().contiguous().clone()
            for key, value in self.state.items()
            if key not in extra
        }
        # One key, since safetensors writes several in any order, which would change the hash.
        header = {"format": WEIGHTS_FORMAT, "versions": self.versions, "extra": extra}
        about = {"bench": json.dumps(header)} if extra or self.versions else {"bench_format": "1"}
        return safetensors.torch.save(tensors, about)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tensors = safetensors.torch.load(content)
        about = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(about.get("__metadata__", {}).get("bench", "{}"))
        if header.get("format", 1) > WEIGHTS_FORMAT:
            raise BenchError("The weights are in a newer format; upgrade rnae-bench.")
        extra = {key: ast.literal_eval(text) for key, text in header.get("extra", {}).items()}
        return cls(tensors | extra, header.get("versions"))
