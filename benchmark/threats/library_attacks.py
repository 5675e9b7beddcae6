"""Any torchattacks class that a user names, with the faults that we know of put right."""

import inspect
from collections.abc import Callable
from typing import Any

import torchattacks
from torch import Tensor, nn

from benchmark.messages.culprit import line_in_model, one_line
from benchmark.messages.errors import BenchError, look_up, suggestion
from benchmark.speed.batches import is_out_of_memory
from benchmark.threats.methods import LIBRARY_PREFIX
from benchmark.threats.threat import Stage

# These pick a logit by zeroing the others and taking the largest, which is wrong below zero.
NEED_POSITIVE_LOGITS = (torchattacks.CW, torchattacks.EADL1, torchattacks.EADEN)


class _PositiveLogits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.training = model, False

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.model(pixels)
        return logits - logits.detach().amin(1, keepdim=True) + 1


def aimed(attack: Any, targets: Tensor | None) -> Callable[[Tensor, Tensor], Tensor]:
    """In the library's targeted mode, if there are targets."""
    if targets is None:
        return attack
    attack.set_mode_targeted_by_label(quiet=True)
    return lambda pixels, labels: attack(pixels, targets)


def require_targeted_mode(stage: Stage) -> None:
    try:
        modes = library_class(stage)(nn.Linear(1, 1)).supported_mode
    except TypeError:  # it has arguments with no default, and will speak for itself
        return
    if "targeted" not in modes:
        raise BenchError(f"{stage.method} has no targeted mode. Remove `target`, or use pgd.")


def library_attack(
    stage: Stage, model: nn.Module, eps: float, *, seed: int, classes: int, targets: Tensor | None
) -> Callable[[Tensor, Tensor], Tensor]:
    kind = library_class(stage)
    offered = {"eps": eps, "max_epsilon": eps, "seed": seed, "n_classes": classes} | stage.settings
    settings = {key: offered[key] for key in offered.keys() & inspect.signature(kind).parameters}
    seen = _PositiveLogits(model) if kind in NEED_POSITIVE_LOGITS else model

    def attack(pixels: Tensor, labels: Tensor) -> Tensor:
        try:
            return aimed(kind(seen, **settings), targets)(pixels, labels)
        except Exception as error:
            if line_in_model(error) or is_out_of_memory(error):
                raise
            raise BenchError(
                f"{stage.method} failed: {one_line(error)} "
                "Check its settings, and that it suits these images."
            ) from error

    return attack


def library_class(stage: Stage) -> Any:
    classes = {
        name: kind
        for name, kind in vars(torchattacks).items()
        if inspect.isclass(kind) and kind.__module__.startswith("torchattacks.attacks.")
    }
    kind = look_up("torchattacks class", stage.method.removeprefix(LIBRARY_PREFIX), classes)
    if kind is torchattacks.AutoAttack:
        raise BenchError(
            f"{stage.method} takes 10 steps where the standard AutoAttack takes 100. "
            'Write method = "autoattack".'
        )
    known = {"norm", *inspect.signature(kind).parameters} - {"model", "eps"}
    for key in stage.settings.keys() - known:
        raise BenchError(f"{stage.method} has no setting '{key}'. {suggestion(key, known)}")
    return kind
