"""Copying a caller's module."""

import copy

from torch import Tensor, nn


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
    return copy.deepcopy(module, detached)
