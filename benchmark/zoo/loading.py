"""From a packed model to a float32 classifier in eval mode, and from weights to bytes."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

from benchmark.classifiers.classifier import Classifier
from benchmark.classifiers.copying import private_copy
from benchmark.messages.errors import BenchError
from benchmark.zoo.building import Blueprint
from benchmark.zoo.models import PackedModel

WEIGHTS_FORMAT = 1


def load(packed: PackedModel) -> Classifier:
    card = packed.card
    if packed.module is not None:
        network = private_copy(packed.module)
    else:
        with torch.random.fork_rng([]):  # building draws starting weights
            torch.default_generator.manual_seed(0)
            network = Blueprint(card.architecture, card.arguments, packed.code).build()
        try:
            network.load_state_dict(safetensors.torch.load(packed.weights), strict=True)
        except (RuntimeError, safetensors.SafetensorError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BenchError(
                f"The weights do not fit {card.architecture}; check the card's arguments. {cause}"
            ) from None
    model = Classifier(network, card.normalization.mean, card.normalization.std, card.output)
    model.cpu().float().requires_grad_(False).eval()
    return model


def serialise(state: Mapping[str, Tensor]) -> bytes:
    # Cloned because safetensors refuses tied weights.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    return safetensors.torch.save(tensors, {"bench_format": str(WEIGHTS_FORMAT)})
