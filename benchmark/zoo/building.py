"""From an architecture's name and arguments to an untrained network."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from benchmark.messages.culprit import blaming_the_model, one_line, runs_model_code
from benchmark.messages.errors import BenchError, import_extra, look_up, suggestion
from benchmark.nets.architectures import ARCHITECTURES
from benchmark.nets.resnet import ResNet
from benchmark.zoo.models import LIBRARIES
from benchmark.zoo.user_code import find_callable, importable, locate, outside_imports, unpacked


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    arguments: dict[str, Any]
    code: Mapping[str, bytes] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()

    def build(self) -> nn.Module:
        with unpacked(self.code) as folder:
            return _build(self.architecture, self.arguments, folder)


def make_blueprint(architecture: str, arguments: dict[str, Any]) -> Blueprint:
    """Take an architecture as the user typed it, and collect the files that it imports."""
    ours = ":" not in architecture
    if ours and architecture.endswith(".py"):
        raise BenchError(f"Say what builds the model, as in {architecture}:MyNet.")
    spec = arguments.get("attention") if ours else architecture
    if spec is None:
        return Blueprint(architecture, arguments)
    if ":" not in str(spec):
        raise BenchError(f"Write the attention module as file.py:Class, not '{spec}'.")
    package = spec.partition(":")[0].partition(".")[0]
    if spec.partition(":")[0] in LIBRARIES:
        return Blueprint(architecture, arguments, depends_on=(package,))
    spec, folder = locate(spec)
    if ours:
        arguments = arguments | {"attention": spec}
    else:
        architecture = spec
    if folder is None:
        return Blueprint(architecture, arguments, depends_on=(package,))
    with importable(folder) as code:
        _build(architecture, arguments, folder)
    if (file := spec.rpartition(":")[0]).endswith(".py"):
        code[file] = (folder / file).read_bytes()
    return Blueprint(architecture, arguments, code, outside_imports(code) if code else (package,))


def _build(architecture: str, arguments: dict[str, Any], folder: Path) -> nn.Module:
    source, _, name = architecture.partition(":")
    arguments = dict(arguments)
    if not name:
        depth, attention = look_up("architecture", architecture, ARCHITECTURES)
        if "attention" in arguments:
            if attention is not nn.Identity:
                raise BenchError(f"{architecture} has its slot filled; use resnet{depth}.")
            attention = find_callable(arguments.pop("attention"), folder)
        make = partial(ResNet, depth, attention)
    elif source in LIBRARIES:
        make = _from_library(source, name)
    else:
        make = find_callable(architecture, folder)
    lead = f"Cannot build {architecture} with the arguments {arguments}"
    try:
        with blaming_the_model(f"{lead}. It failed"):
            network = _call(make, arguments)
    except TypeError as error:  # raised by the call itself, before any of the model's code ran
        raise BenchError(f"{lead}: {one_line(error)} Check --arch-arg.") from None
    if not isinstance(network, nn.Module):
        raise BenchError(f"{architecture} gave a {type(network).__name__}, not an nn.Module.")
    return network


@runs_model_code
def _call(make: Any, arguments: dict[str, Any]) -> object:
    return make(**arguments)


def _from_library(library: str, name: str) -> Any:
    if library == "torchvision":
        models = importlib.import_module("torchvision.models")
        known, make = models.list_models(), partial(models.get_model, name)
    else:
        timm = import_extra("timm", "timm")
        known, make = timm.list_models(), partial(timm.create_model, name)
    if name.partition(".")[0] not in known:
        raise BenchError(f"{library} has no model '{name}'. {suggestion(name, known)}")
    return make
