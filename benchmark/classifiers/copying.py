"""Copying a caller's module."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from benchmark.messages.errors import BenchError


def private_copy(module: nn.Module) -> nn.Module:
    """A copy to change at will, without the wrappers that tie it to devices or a compiler."""
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(
        module, "_orig_mod"
    ):
        module = next(module.children())
    # deepcopy refuses tensors that hang on a graph, such as kept activations and weight_norm's.
    detached = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, dict(detached))
    except TypeError:  # an open file or a lock, which the copy may as well share
        held = (v for part in module.modules() for k, v in vars(part).items() if k != "_modules")
        return copy.deepcopy(module, {id(v): v for v in held if not _can_copy(v)} | detached)


def _can_copy(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except TypeError, RuntimeError:
        return False
    return True


@contextmanager
def left_alone(module: nn.Module) -> Iterator[None]:
    """Stops a copy that still calls the original, before that updates its batch statistics."""

    def refuse(*_: object) -> None:
        raise BenchError(
            "A copy of the module still calls the original, through a closure or a patched "
            "`forward`, and that is in training mode. Call .eval() first, or write a wrapper class."
        )

    with ExitStack() as hooks:
        for part in (part for part in module.modules() if part.training):
            hooks.enter_context(part.register_forward_pre_hook(refuse))
        yield
