"""Each attack method as a call to the library that implements it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torchattacks
from torch import Tensor, nn

from benchmark.messages.errors import BenchError, import_extra
from benchmark.threats.library_attacks import (
    aimed,
    library_attack,
    library_class,
    require_targeted_mode,
)
from benchmark.threats.methods import LIBRARY_PREFIX
from benchmark.threats.own_functions import opened
from benchmark.threats.threat import Stage, Threat

type Attack = Callable[[Tensor, Tensor], Tensor]  # (pixels, labels) -> perturbed pixels

# These call the model once a step, on all rows in order, and use only the direction of each row's
# cross-entropy gradient. That lets the evaluator drop fooled rows behind their back.
FOLLOW_GRADIENT = {"pgd", "pgd-l2", "fgsm", "transfer"}


@dataclass(frozen=True)
class Call:
    model: nn.Module
    eps: float
    seed: int
    classes: int
    settings: dict[str, Any]
    targets: Tensor | None
    randomised: bool  # whether the model is


def _pgd(kind: type, call: Call) -> Any:
    steps, reach = call.settings["steps"], call.settings["reach"]
    return kind(
        call.model, call.eps, reach * call.eps / steps, steps, call.settings["random_start"]
    )


def _apgd(call: Call) -> Any:
    if call.settings["loss"] == "dlr" and call.classes < 4:
        raise BenchError('APGD\'s DLR loss needs at least 4 classes. Use loss = "ce".')
    norm, steps, loss = (call.settings[key] for key in ("norm", "steps", "loss"))
    return torchattacks.APGD(call.model, norm, call.eps, steps, seed=call.seed, loss=loss)


def _best_of_apgd(call: Call) -> Attack:
    # Called plainly, APGD gives back the clean image wherever it has not fooled its own model.
    return lambda x, y: _apgd(call).perturb(x, y, best_loss=True)[1]


def _square(call: Call) -> Any:
    norm, queries = call.settings["norm"], call.settings["queries"]
    return aimed(
        torchattacks.Square(call.model, norm, call.eps, queries, seed=call.seed), call.targets
    )


def _autoattack(call: Call) -> Attack:
    # Not torchattacks' AutoAttack, which takes 10 steps where the standard takes 100.
    library = import_extra("pyautoattack", "autoattack")
    if call.classes < 4:
        raise BenchError("Standard AutoAttack needs at least 4 classes. Use --protocol strong.")
    device = next(call.model.parameters()).device
    attack = library.AutoAttack(
        call.model,
        eps=call.eps,
        norm=call.settings["norm"],
        seed=call.seed,
        device=device,
        version="rand" if call.randomised else "standard",
    )
    for targeted in (attack.apgd_targeted, attack.fab):
        targeted.n_target_classes = min(targeted.n_target_classes, call.classes - 1)
    return lambda x, y: attack.run_standard_evaluation(x, y, batch_size=len(x))[0]


_BUILDERS: dict[str, Callable[[Call], Attack]] = {
    "pgd": lambda call: _pgd(torchattacks.PGD, call),
    "transfer": lambda call: _pgd(torchattacks.PGD, call),
    "pgd-l2": lambda call: _pgd(torchattacks.PGDL2, call),
    "fgsm": lambda call: torchattacks.FGSM(call.model, call.eps),
    "apgd": lambda call: _best_of_apgd(call) if call.randomised else _apgd(call),
    "transfer-apgd": _best_of_apgd,
    "square": _square,
    "autoattack": _autoattack,
}


def make_attack(
    stage: Stage,
    model: nn.Module,
    eps: float,
    *,
    seed: int,
    classes: int,
    targets: Tensor | None = None,
    randomised: bool = False,
) -> Attack:
    """`model` must be in eval mode, or torchattacks leaves all of it in training mode."""
    seed %= 2**32
    if stage.method in _BUILDERS:
        call = Call(model, eps, seed, classes, stage.settings, targets, randomised)
        return _BUILDERS[stage.method](call)
    return library_attack(stage, model, eps, seed=seed, classes=classes, targets=targets)


def require_available(threat: Threat) -> None:
    """Refuse before any work what would otherwise fail for every model."""
    for stage in threat.stages:
        if stage.is_own:
            with opened(stage, targeted=threat.target is not None):
                pass
        elif stage.method == "autoattack":
            import_extra("pyautoattack", "autoattack")
        elif stage.method.startswith(LIBRARY_PREFIX):
            library_class(stage)
            if threat.target is not None:
                require_targeted_mode(stage)
