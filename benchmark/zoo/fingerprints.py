"""Telling by its outputs whether a network still computes what it did when it was registered."""

import sys
from contextlib import redirect_stdout

import torch
from torch import Tensor, nn

from benchmark.classifiers.classifier import Classifier
from benchmark.hardware.determinism import exact_float32
from benchmark.hardware.device import choose_device
from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import fingerprint
from benchmark.zoo.cards import Card, Fingerprint
from benchmark.zoo.models import PackedModel, code_hash
from benchmark.zoo.process_state import fresh_process_state

PATCHES = (2, 4, 8, 64)  # along the side of each input
PROJECTIONS = 6
# Of the outputs' size. Other hardware moves them a hundred times less, unless it tips a rounding
# inside the model; so one input may differ.
TOLERANCE = 1e-3


def take_fingerprint(
    network: nn.Module, packed: PackedModel, shape: tuple[int, int, int]
) -> Fingerprint | None:
    """None if the network gives no repeatable answer on a CPU."""
    first, again = (_outputs(network, packed.card, shape) for _ in range(2))
    if first is None or again is None or not _alike(first, again):
        return None
    values = tuple(tuple(float(f"{value:.7g}") for value in row) for row in first.tolist())
    return Fingerprint(of=_own_files(packed), shape=shape, values=values)


def matches(network: nn.Module, card: Card) -> bool:
    """A network that fails on the inputs passes: whatever runs it next reports the fault."""
    if not card.fingerprint:
        return True
    now = _outputs(network, card, card.fingerprint.shape)
    return now is None or _alike(now, torch.tensor(card.fingerprint.values, dtype=now.dtype))


def require_as_registered(network: nn.Module, packed: PackedModel) -> None:
    card = packed.card
    if (
        card.fingerprint
        and card.fingerprint.of == _own_files(packed)
        and not matches(network, card)
    ):
        suspects = ", ".join([*card.reads[:3], *card.depends_on]) or "a file or a variable"
        raise BenchError(
            "The model no longer computes what it did when it was registered: something outside "
            f"the workspace has changed, such as {suspects}. Put that back, or register the model "
            "again with --replace."
        )


def _own_files(packed: PackedModel) -> str:
    made = packed.card.model_dump(
        include={"sha256", "architecture", "arguments", "literals", "output"}
    )
    return fingerprint(made, code_hash(packed.code))[:24]


def _outputs(network: nn.Module, card: Card, shape: tuple[int, int, int]) -> Tensor | None:
    # From a formula, since a release of torch may change its random numbers.
    def scattered(*size: int) -> Tensor:
        places = torch.arange(1, torch.Size(size).numel() + 1, dtype=torch.float64)
        return (places.square() * 0.6180339887 % 1).view(size)

    grids = (scattered(1, shape[0], side, side).float() for side in PATCHES)
    pixels = torch.cat([nn.functional.interpolate(grid, shape[1:]) for grid in grids])
    model = Classifier(network, [0], [1], card.output).cpu().float().eval()
    with fresh_process_state(0), exact_float32(choose_device("cpu")), torch.no_grad():
        try:
            with redirect_stdout(sys.stderr):
                scores = model(pixels).double().nan_to_num(0, 0, 0).view(len(pixels), -1)
        except Exception:
            return None
    if scores.min() >= 0 and scores.max() <= 1:  # probabilities hide what their logarithms show
        scores = scores.clamp_min(1e-30).log()
    return scores @ (scattered(scores.shape[1], PROJECTIONS) - 0.5)


def _alike(first: Tensor, second: Tensor) -> bool:
    apart = (first - second).norm(dim=1) > TOLERANCE * second.norm(dim=1).mean()
    return int(apart.sum()) <= 1
