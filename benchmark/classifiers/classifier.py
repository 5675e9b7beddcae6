"""A network with its normalisation inside: from pixels in [0, 1] to one score per class."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.messages.culprit import runs_model_code
from benchmark.messages.errors import BenchError


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        mean: Sequence[float],
        std: Sequence[float],
        output: str | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.output = output
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values).float().view(1, -1, 1, 1))

    @runs_model_code
    def forward(self, pixels: Tensor) -> Tensor:
        return scores_in(self.network(self.normalized(pixels)), self.output)

    def normalized(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def around(self, network: nn.Module) -> Classifier:
        """The same normalisation and output, with another form of the network."""
        other = Classifier(network, [0], [1], self.output)
        other.mean, other.std, other.training = self.mean, self.std, self.training
        return other


def scores_in(returned: Any, output: str | None) -> Tensor:
    """The class scores among what a network returned. `output` is a key or a position."""
    if isinstance(returned, Tensor):
        return returned
    parts = named_outputs(returned)
    if output is None and len(parts) == 1:
        output = next(iter(parts))
    if output not in parts:
        raise BenchError(
            f"The model returns {type(returned).__name__} with "
            f"{', '.join(parts) or 'no [images, classes] tensor'}; "
            "say which holds the class scores with --output."
        )
    return parts[output]


def named_outputs(returned: Any) -> dict[str, Tensor]:
    """The parts of a tuple or dict that are shaped like class scores."""
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, tuple | list):
        returned = dict(enumerate(returned))
    if not isinstance(returned, Mapping):
        return {}
    return {
        str(key): part
        for key, part in returned.items()
        if isinstance(part, Tensor) and part.ndim == 2
    }


def require_finite(scores: Tensor) -> Tensor:
    # Minus infinity alone is a log-probability of zero, or a masked class.
    if not scores.amax(1).isfinite().all():
        raise BenchError(
            "The model gives logits that are not finite (NaN or infinity). "
            "Check its weights, its normalisation and any division or logarithm in its code."
        )
    return scores
