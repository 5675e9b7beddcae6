"""What importing or building a model can change in the whole process, and putting it back."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

_PATCHABLE = ("torch.nn", "torchvision.models", "timm.", "benchmark.nets")
_ABSENT = object()


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _contents(table: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return partial(dict, table), lambda before: (table.clear(), table.update(before))


# (read, write)
_SETTINGS = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (
        torch.get_default_device,
        lambda at: torch.set_default_device(at if at.type != "cpu" else None),
    ),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    _attribute(torch.backends.mkldnn, "enabled"),
    *(_attribute(torch.backends.cudnn, name) for name in ("enabled", "benchmark", "deterministic")),
    _contents(os.environ),
    *(
        _contents(hooks)
        for name, hooks in vars(nn.modules.module).items()
        if name.startswith("_global_") and isinstance(hooks, dict)
    ),
]


@contextmanager
def fresh_process_state(seed: int) -> Iterator[None]:
    """Seeded generators and float32 within. Those, and torch's settings, are put back after."""

    def put_back(read: Callable[[], Any], write: Callable[[Any], Any], before: Any) -> None:
        if read() != before:
            write(before)

    with ExitStack() as stack:
        for read, write in _SETTINGS:
            stack.callback(put_back, read, write, read())
        stack.enter_context(torch.random.fork_rng([]))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.set_default_dtype(torch.float32)
        yield


class Patch(NamedTuple):
    """A function or class of a library that a model's code replaced."""

    owner: Any
    name: str
    before: Any
    after: Any

    def apply(self) -> None:
        setattr(self.owner, self.name, self.after)

    def undo(self) -> None:
        if self.before is _ABSENT:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self.before)


@contextmanager
def recording_patches(patches: list[Patch]) -> Iterator[None]:
    """Undo the monkeypatches made within, and add them to `patches`."""
    names = [name for name in sys.modules if name == "torch" or name.startswith(_PATCHABLE)]
    modules = [each for each in map(sys.modules.get, names) if type(each) is ModuleType]
    held = (value for module in modules for value in vars(module).values())
    layers = {each for each in held if type(each) is type and issubclass(each, nn.Module)}
    before = [(owner, dict(vars(owner))) for owner in (*modules, *layers, torch.Tensor)]
    try:
        yield
    finally:
        for owner, was in before:
            for name, value in list(vars(owner).items()):
                if (old := was.get(name, _ABSENT)) is not value and _is_patch(owner, name, old):
                    patches.append(Patch(owner, name, old, value))
                    patches[-1].undo()


def _is_patch(owner: Any, name: str, old: Any) -> bool:
    """Not a library's own book-keeping, nor a new name that nothing else would call."""
    if name.startswith("_") and not name.endswith("__"):
        return False
    if old is _ABSENT and isinstance(owner, type):
        old = getattr(super(owner, owner), name, None)
    return callable(old)
