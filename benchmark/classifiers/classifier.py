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
        lone_score: str | None = None,
    ) -> None:
        """`lone_score` says that the network gives only class 1's "logit" or "probability"."""
        super().__init__()
        self.network = network
        self.output, self.lone_score = output, lone_score
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values).float().view(1, -1, 1, 1))

    @runs_model_code
    def forward(self, pixels: Tensor) -> Tensor:
        if len(pixels) == 1:
            return self(as_two(pixels))[:1]
        scores = scores_in(self.network(self.normalized(pixels)), self.output)
        if self.lone_score:
            return torch.cat(
                [1 - scores if self.lone_score == "probability" else 0 * scores, scores], 1
            )
        return scores

    def normalized(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def around(self, network: nn.Module) -> Classifier:
        """The same normalisation and output, with another form of the network."""
        other = Classifier(network, [0], [1], self.output, self.lone_score)
        other.mean, other.std, other.training = self.mean, self.std, self.training
        return other


def as_two(pixels: Tensor) -> Tensor:
    """A network that calls `.squeeze()` loses the axis of a batch of one."""
    return torch.cat([pixels, pixels.detach()])


def _by_class(scores: Tensor) -> Tensor:
    """[image], or [image, class, 1, 1], as [image, class]. Any other shape stays."""
    return scores.reshape(len(scores), -1) if scores.ndim and {*scores.shape[2:]} <= {1} else scores


def scores_in(returned: Any, output: str | None) -> Tensor:
    """The class scores among what a network returned. `output` is a key or a position."""
    if isinstance(returned, Tensor):
        return _by_class(returned)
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
    """The parts of a tuple, dict or dataclass that are shaped like class scores."""
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, tuple | list):
        returned = dict(enumerate(returned))
    if not isinstance(returned, Mapping):
        returned = getattr(returned, "__dict__", {})
    parts = {
        str(key): _by_class(part) for key, part in returned.items() if isinstance(part, Tensor)
    }
    return {key: part for key, part in parts.items() if part.ndim == 2}


def require_finite(scores: Tensor) -> Tensor:
    # Minus infinity alone is a log-probability of zero, or a masked class.
    if not scores.amax(1).isfinite().all():
        raise BenchError(
            "The model gives logits that are not finite (NaN or infinity). "
            "Check its weights, its normalisation and any division or logarithm in its code."
        )
    return scores
