"""Quicker copies of a model, for searching only. One is kept only if it acts like the original."""

import io
import warnings
from collections.abc import Collection
from contextlib import redirect_stderr
from itertools import product

from torch import Tensor, nn

from benchmark.classifiers.classifier import Classifier
from benchmark.classifiers.copying import private_copy
from benchmark.classifiers.gradients import input_gradient_and_margin
from benchmark.classifiers.logits import RescaledLogits
from benchmark.hardware.device import Device
from benchmark.speed.passes import BFLOAT16, CHANNELS_LAST, TRACING, apply_passes, passes_for

# For a copy in float32 and for one in bfloat16: the least median cosine between its gradients and
# the original's, and the most that it may move the median margin, as a share of its size.
EXACT_LIMITS, BFLOAT16_LIMITS = (0.999, 1e-3), (0.9, 0.05)


def fast_copy(
    original: RescaledLogits,
    device: Device,
    pixels: Tensor,
    labels: Tensor,
    refused: Collection[str] = (),
) -> tuple[RescaledLogits, tuple[str, ...]]:
    """The first copy that agrees with the original on these images, and the passes that made it."""
    gradient, margin = input_gradient_and_margin(original, pixels, labels)
    fallbacks = product(("", BFLOAT16), ("", CHANNELS_LAST), ("", TRACING))
    choices = dict.fromkeys(tuple(passes_for(device, {*refused, *more})) for more in fallbacks)
    for passes in filter(None, choices):
        try:
            # A traced network prints the traceback of what it raises.
            with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
                copy = _rewritten(original, passes, pixels[:2])
                input_gradient_and_margin(copy, pixels[:3], labels[:3])  # tracing can fix the size
                copy_gradient, copy_margin = input_gradient_and_margin(copy, pixels, labels)
        except Exception:  # the user's code may refuse tracing, the layout or the type
            continue
        cosine = nn.functional.cosine_similarity(_unit(gradient), _unit(copy_gradient))
        drift = (copy_margin - margin).abs().median() / margin.abs().median()
        least_cosine, most_drift = BFLOAT16_LIMITS if BFLOAT16 in passes else EXACT_LIMITS
        if cosine.median() >= least_cosine and drift <= most_drift:
            return copy, passes
    return original, ()


def _rewritten(original: RescaledLogits, passes: tuple[str, ...], pixels: Tensor) -> RescaledLogits:
    model = original.model
    assert isinstance(model, Classifier)
    # The normalisation stays outside, before any cast: bfloat16 is coarsest far from zero.
    network = apply_passes(private_copy(model.network), passes, model.normalized(pixels))
    return original.around(model.around(network.requires_grad_(False)))


def _unit(gradient: Tensor) -> Tensor:
    rows = gradient.flatten(1)
    return rows / rows.abs().amax(1, keepdim=True).clamp_min(1e-30)
