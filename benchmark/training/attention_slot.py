"""Trying an attention module in its slots, so that a fault is named before training starts."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from benchmark.classifiers.classifier import Classifier
from benchmark.messages.culprit import blaming_the_model
from benchmark.messages.errors import BenchError
from benchmark.nets.resnet import Block


def require_fitting_attention(network: nn.Module, pixels: Tensor) -> None:
    with ExitStack() as hooks, torch.no_grad(), blaming_the_model("The attention module failed"):
        for block in (part for part in network.modules() if isinstance(part, Block)):
            hooks.enter_context(block.attention.register_forward_hook(_require_same_shape))
        Classifier(network, [0], [1]).eval()(pixels)


def _require_same_shape(module: nn.Module, inputs: tuple[Tensor, ...], output: object) -> None:
    got = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    if got != list(inputs[0].shape):
        raise BenchError(
            f"{type(module).__name__} maps a feature map shaped {list(inputs[0].shape)} to {got}. "
            "An attention module must return one of the same shape."
        )
