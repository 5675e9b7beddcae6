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

from benchmark.evaluation.subject import Subject
from benchmark.evaluation.verdicts import Verdicts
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
    subject: Subject, stage: Stage, pixels: Tensor, labels: Tensor, eps: float
) -> int:
    art, steps = _art(), stage.settings["steps"]
    on_gpu = subject.device.type == "cuda"
    # ART moves the model to the current GPU, so that must be ours.
    with torch.cuda.device(subject.device if on_gpu else -1):
        classifier = art.estimators.classification.PyTorchClassifier(
            subject.calibrated,
            torch.nn.CrossEntropyLoss(),
            tuple(pixels.shape[1:]),
            subject.classes,
            clip_values=(0.0, 1.0),
            preprocessing=None,
            device_type="gpu" if on_gpu else "cpu",
        )

        def attack(rows: slice) -> Tensor:
            pgd = art.attacks.evasion.ProjectedGradientDescentPyTorch(
                classifier,
                eps=eps,
                eps_step=stage.settings["reach"] * eps / steps,
                max_iter=steps,
                num_random_init=0,
                batch_size=subject.batch,
                verbose=False,
            )
            targets = torch.nn.functional.one_hot(labels[rows], subject.classes).float()
            examples = pgd.generate(pixels[rows].cpu().numpy(), targets.cpu().numpy())
            return torch.from_numpy(np.asarray(examples)).to(pixels)

        examples = torch.cat(subject.in_batches(len(labels), attack))
    verdicts = Verdicts(subject, pixels, labels, eps, stage.scale)
    verdicts.judge(verdicts.standing(), examples)
    return int(verdicts.fooled.sum())
