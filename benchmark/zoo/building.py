"""From an architecture's name and arguments to an untrained network."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from benchmark.messages.culprit import blaming_the_model, one_line, runs_model_code
from benchmark.messages.errors import BenchError, look_up
from benchmark.nets.architectures import ARCHITECTURES
from benchmark.nets.resnet import ResNet
from benchmark.zoo.capture import Captured, capture
from benchmark.zoo.cards import Card, stored_arguments
from benchmark.zoo.libraries import library_builder
from benchmark.zoo.models import LIBRARIES
from benchmark.zoo.process_state import fresh_process_state
from benchmark.zoo.sandbox import Sandbox
from benchmark.zoo.user_code import find_callable, locate


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    arguments: dict[str, Any]
    files: Captured = field(default_factory=Captured)
    in_place: nn.Module | None = None  # as the user's own files built it, before they were copied

    @classmethod
    def on_card(cls, card: Card, code: Mapping[str, bytes]) -> Self:
        files = Captured(code, card.layout, card.depends_on, card.reads)
        return cls(card.architecture, card.typed_arguments, files)

    @property
    def card_fields(self) -> dict[str, Any]:
        return stored_arguments(self.arguments) | {
            "architecture": self.architecture,
            "code": sorted(self.files.code),
            "layout": self.files.layout,
            "depends_on": self.files.depends_on,
            "reads": self.files.reads,
        }

    def build(self, seed: int = 0) -> nn.Module:
        with fresh_process_state(seed):
            if not _users_spec(self.architecture, self.arguments):
                return _build(self.architecture, self.arguments, Path())
            sandbox = Sandbox.of_copy(self.files.code, self.files.layout)
            with sandbox.importing():
                network = _build(self.architecture, self.arguments, sandbox.home)
        return _kept_in(sandbox, network, self.files)


def make_blueprint(architecture: str, arguments: dict[str, Any], pixels: Tensor) -> Blueprint:
    """Take an architecture as the user typed it, and collect what it opens, on `pixels` too."""
    stored_arguments(arguments)  # refuses what a card cannot hold
    if ":" not in architecture and architecture.endswith(".py"):
        raise BenchError(f"Say what builds the model, as in {architecture}:MyNet.")
    if not (spec := _users_spec(architecture, arguments)):
        library = architecture.rpartition(":")[0].partition(":")[0]
        return Blueprint(architecture, arguments, Captured(depends_on=(library,) * bool(library)))
    if ":" not in spec:
        raise BenchError(f"Write the attention module as file.py:Class, not '{spec}'.")
    spec, home = locate(spec)
    if ":" in architecture:
        architecture = spec
    else:
        arguments = arguments | {"attention": spec}

    def build(sandbox: Sandbox) -> tuple[nn.Module, Sandbox]:
        with fresh_process_state(0):
            return _build(architecture, arguments, sandbox.home), sandbox

    def use(built: tuple[nn.Module, Sandbox]) -> None:
        # A fault here is found again, and reported, once the weights are in.
        with fresh_process_state(0), contextlib.suppress(Exception):
            built[0].float().eval()
            for gradients in (False, True):
                with torch.set_grad_enabled(gradients):
                    built[0](pixels.clone().requires_grad_(gradients).clone())

    files, (network, sandbox) = capture(home, build, use, arguments)
    if not files.code:  # an installed package
        package = spec.partition(":")[0].partition(".")[0]
        files = Captured({}, None, tuple(sorted({package, *files.depends_on})), files.reads)
    return Blueprint(architecture, arguments, files, _kept_in(sandbox, network, files))


def _users_spec(architecture: str, arguments: dict[str, Any]) -> str | None:
    if ":" not in architecture:
        return str(arguments["attention"]) if "attention" in arguments else None
    return None if architecture.partition(":")[0] in LIBRARIES else architecture


def _kept_in(sandbox: Sandbox, network: nn.Module, files: Captured) -> nn.Module:
    needed = sandbox.patches or (files.layout and files.layout.needed_when_run)
    if needed and not isinstance(network, torch.jit.ScriptModule):
        sandbox.surround(network)
    return network


def _build(architecture: str, arguments: dict[str, Any], folder: Path) -> nn.Module:
    source, _, name = architecture.partition(":")
    arguments = copy.deepcopy(arguments)  # the model may change what it is given
    if not name:
        depth, attention = look_up("architecture", architecture, ARCHITECTURES)
        if "attention" in arguments:
            if attention is not nn.Identity:
                raise BenchError(f"{architecture} has its slot filled; use resnet{depth}.")
            attention = find_callable(arguments.pop("attention"), folder)
        make: Any = partial(ResNet, depth, attention)
    elif source in LIBRARIES:
        make = library_builder(source, name)
    elif isinstance(make := find_callable(architecture, folder), nn.Module) and not arguments:
        return make
    lead = f"Cannot build {architecture} with the arguments {str(arguments)[:300]}"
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
