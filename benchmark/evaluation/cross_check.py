"""ART's PGD on the float32 model, as a second opinion on our own path."""

import functools
import logging
import logging.config
import warnings
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.threat import Stage


@functools.cache
def _art() -> Any:
    # Importing ART calls dictConfig, which would close every log handler the caller has.
    logging.getLogger("art").addHandler(logging.NullHandler())
    with mock.patch.object(logging.config, "dictConfig"), warnings.catch_warnings(action="ignore"):
        import art.attacks.evasion
        import art.estimators.classification
    return art


def fooled_by_art(
    prepared: PreparedModel, stage: Stage, pixels: Tensor, labels: Tensor, eps: float
) -> int:
    art, steps = _art(), stage.settings["steps"]
    # ART moves the model to the current GPU, so that must be ours.
    with torch.cuda.device(prepared.device.gpu):
        classifier = art.estimators.classification.PyTorchClassifier(
            prepared.logits,
            torch.nn.CrossEntropyLoss(),
            tuple(pixels.shape[1:]),
            prepared.classes,
            clip_values=(0.0, 1.0),
            preprocessing=None,
            device_type=prepared.device.kind,
        )

        def attack(rows: slice) -> Tensor:
            pgd = art.attacks.evasion.ProjectedGradientDescentPyTorch(
                classifier,
                eps=eps,
                eps_step=stage.settings["reach"] * eps / steps,
                max_iter=steps,
                num_random_init=0,
                batch_size=prepared.batching.size,
                verbose=False,
            )
            targets = torch.nn.functional.one_hot(labels[rows], prepared.classes).float()
            examples = pgd.generate(pixels[rows].cpu().numpy(), targets.cpu().numpy())
            return torch.from_numpy(np.asarray(examples)).to(pixels)

        examples = torch.cat(prepared.batching.map(len(labels), attack))
    state = AttackState(prepared, pixels, labels, eps, stage.scale)
    state.judge(state.standing(), examples)
    return int(state.fooled.sum())
