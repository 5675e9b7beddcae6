"""From a packed model to a float32 classifier in eval mode."""

import safetensors

from benchmark.classifiers.classifier import Classifier
from benchmark.classifiers.copying import private_copy
from benchmark.messages.errors import BenchError
from benchmark.zoo.building import Blueprint
from benchmark.zoo.fingerprints import require_as_registered
from benchmark.zoo.models import PackedModel
from benchmark.zoo.stored_weights import Weights


def load(packed: PackedModel) -> Classifier:
    card = packed.card
    if packed.module is not None:
        network = private_copy(packed.module)
    else:
        network = Blueprint.on_card(card, packed.code).build()
        try:
            Weights.from_bytes(packed.weights).load_into(network)
        except (RuntimeError, ValueError, safetensors.SafetensorError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BenchError(
                f"The weights do not fit {card.architecture}; check the card's arguments. {cause}"
            ) from None
        require_as_registered(network, packed)
    mean, std = card.normalization.mean, card.normalization.std
    model = Classifier(network, mean, std, card.output, card.lone_score)
    model.cpu().float().requires_grad_(False).eval()
    return model
