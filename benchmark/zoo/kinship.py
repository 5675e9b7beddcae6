"""What registered models must share to be seeds of one family."""

from collections.abc import Mapping

from benchmark.messages.errors import BenchError
from benchmark.zoo.cards import Card
from benchmark.zoo.catalog import Zoo

_SHARED = ("dataset", "architecture", "arguments", "literals", "normalization", "output")


def require_kin(card: Card, code: Mapping[str, bytes], zoo: Zoo) -> None:
    if card.name != card.family and any(m.card.family == card.name for m in zoo.values()):
        raise BenchError(f"A family is named '{card.name}', so no model can be. Choose another.")
    if not card.family:
        return
    if (
        card.family != card.name
        and card.family in zoo
        and zoo[card.family].card.family != card.family
    ):
        raise BenchError(f"A model is named '{card.family}', so no family can be. Choose another.")
    kin = [m for m in zoo.values() if m.card.family == card.family and m.name != card.name]
    for first in kin[:1]:
        differing = [key for key in _SHARED if getattr(card, key) != getattr(first.card, key)]
        if differing or dict(code) != first.code:
            raise BenchError(
                f"This differs in its {(differing or ['code'])[0]} from {first.name}. A family's "
                f"models differ only by seed and epoch, so choose another than '{card.family}'."
            )
    for other in (model.card for model in kin):
        same_seed = other.origin.seed == card.origin.seed
        if same_seed and other.origin.epoch == card.origin.epoch:
            raise BenchError(f"{other.name} already is this seed of '{card.family}'. Set --seed.")
        if not same_seed and other.sha256 == card.sha256:
            raise BenchError(
                f"These are the weights of {other.name} again. Counted as another seed, they would "
                "make the family look steadier than it is."
            )
