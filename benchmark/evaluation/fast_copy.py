"""Quicker copies of a model, for searching only. One is kept only if it acts like the original."""

import warnings
from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.fx.experimental.optimization import fuse

from benchmark.evaluation.calibration import Calibrated
from benchmark.evaluation.gradients import ascent
from benchmark.evaluation.integer_relu import use_integer_relus
from benchmark.nets.classifier import Classifier, scores_in
from benchmark.nets.fast_conv import use_fast_convs
from benchmark.zoo.loading import private_copy

# The least median cosine between the copy's gradients and the original's.
LEAST_COSINE = {torch.float32: 0.999, torch.bfloat16: 0.9}
# The most that the copy may move the median margin, as a share of its size.
MOST_DRIFT = {torch.float32: 1e-3, torch.bfloat16: 0.05}


class _InLayout(torch.autograd.Function):
    """Puts the gradient back in the pixels' layout: work on 3 channels last is not vectorised."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, layout: torch.memory_format) -> Tensor:
        return pixels.clone(memory_format=layout)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0].contiguous(), None


class FastCopy(nn.Module):
    def __init__(self, model: Classifier, dtype: torch.dtype, fold: bool, reshape: bool) -> None:
        super().__init__()
        self.dtype, self.output = dtype, model.output
        self.layout = torch.channels_last if reshape else torch.contiguous_format
        self.mean, self.std = model.mean, model.std
        network = private_copy(model.network)
        if fold:
            network = fuse(network, inplace=True)
            if self.mean.is_cpu:
                use_integer_relus(cast(GraphModule, network))
        if reshape and self.mean.is_cpu:
            use_fast_convs(network)
        self.network = network.to(dtype=dtype, memory_format=self.layout).requires_grad_(False)  # type: ignore[call-overload]
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        # Normalising comes before the cast: bfloat16 is coarsest far from zero.
        normalised = (pixels - self.mean).div_(self.std)
        laid_out = _InLayout.apply(normalised.to(self.dtype), self.layout)
        return scores_in(self.network(laid_out), self.output)


def fast_copy(
    original: Calibrated, dtypes: Iterable[torch.dtype], pixels: Tensor, labels: Tensor
) -> Calibrated:
    """The first copy that runs and agrees with the original on these images, else the original."""
    assert isinstance(original.model, Classifier)
    gradient, margin = ascent(original, pixels, labels)
    for dtype in dtypes:
        for fold, reshape in ((True, True), (False, True), (True, False), (False, False)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    copy = original.around(FastCopy(original.model, dtype, fold, reshape))
                    ascent(copy, pixels[:1], labels[:1])  # tracing can bake the batch size in
                    copy_gradient, copy_margin = ascent(copy, pixels, labels)
            except Exception:  # the user's code may refuse tracing, the layout or the type
                continue
            cosine = nn.functional.cosine_similarity(_unit(gradient), _unit(copy_gradient))
            drift = (copy_margin - margin).abs().median() / margin.abs().median()
            if cosine.median() >= LEAST_COSINE[dtype] and drift <= MOST_DRIFT[dtype]:
                return copy
    return original


def _unit(gradient: Tensor) -> Tensor:
    rows = gradient.flatten(1)
    return rows / rows.abs().amax(1, keepdim=True).clamp_min(1e-30)
