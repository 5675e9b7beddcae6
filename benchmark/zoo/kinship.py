"""What registered models must share to be seeds of one family."""

from collections.abc import Mapping

from benchmark.messages.errors import BenchError
from benchmark.zoo.cards import Card
from benchmark.zoo.catalog import Zoo
from benchmark.zoo.models import Model

_SHARED = ("dataset", "architecture", "arguments", "literals", "normalization", "output")


def difference(card: Card, code: Mapping[str, bytes], other: Model) -> str | None:
    """The first thing that sets the two apart, beside their weights."""
    differing = [key for key in _SHARED if getattr(card, key) != getattr(other.card, key)]
    keys = {card.origin.key, other.card.origin.key} - {None}
    return next(
        iter(differing + ["code"] * (dict(code) != other.code) + ["--key"] * (len(keys) > 1)), None
    )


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
    if kin and (what := difference(card, code, kin[0])):
        raise BenchError(
            f"This differs in its {what} from {kin[0].name}, and a family's models differ only by "
            "seed and epoch. Choose another family, or register all its files with --replace."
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
