"""A backward pass that sees past the flat parts of activations. The forward pass is unchanged.

Some defences leave the loss flat around each image, with their units switched off or saturated.
Each activation's slope is then taken across a stretch of its input, not at one point.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

ACTIVATIONS = {
    *(
        "relu",
        "relu6",
        "leaky_relu",
        "prelu",
        "threshold",
        "hardtanh",
        "clamp",
        "clamp_min",
        "clip",
    ),
    *("elu", "selu", "celu", "gelu", "silu", "mish", "softplus", "hardswish"),
    *("sigmoid", "hardsigmoid", "tanh"),
}


class _Secant(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, activation: Callable[[Tensor], Tensor], width: float
    ) -> Tensor:
        each_image = tuple(range(1, x.ndim))
        reach = (width * x.abs().mean(each_image, keepdim=True)).clamp_min_(1e-12)
        ctx.slope = activation(x + reach).sub_(activation(x - reach)).div_(2 * reach)
        return activation(x.clone())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] * ctx.slope, None, None


class SoftGradients(TorchFunctionMode):
    """Applies to the forward passes that this thread makes within it."""

    def __init__(self, width: float) -> None:
        """`width` is half the stretch, as a share of the input's mean size."""
        super().__init__()
        self.width = width

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name.removesuffix("_") not in ACTIVATIONS or not _only_first_varies(args, kwargs):
            return func(*args, **kwargs)
        x, *settings = args
        soft = _Secant.apply(x, lambda at: func(at, *settings, **kwargs), self.width)
        return x.copy_(soft) if name.endswith("_") or kwargs.get("inplace") else soft


def _only_first_varies(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    varies = [isinstance(each, Tensor) and each.requires_grad for each in (*args, *kwargs.values())]
    return bool(args) and varies[0] and not any(varies[1:]) and args[0].ndim > 1
