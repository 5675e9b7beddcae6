"""Trying a new model on clean images: which output holds the scores, and how it is normalised."""

import math
import sys
from contextlib import redirect_stdout

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmark.classifiers.classifier import Classifier, as_two, named_outputs, scores_in
from benchmark.datasets.catalog import Dataset
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model, runs_model_code
from benchmark.messages.errors import BenchError
from benchmark.zoo.accuracy import clean_outcomes, clean_scores, is_clearly_better
from benchmark.zoo.cards import NORMALIZATIONS, Normalization

# Pixel values on which accuracy is measured: all of CIFAR-10's test set, or 200 images of 224.
CLEAN_VALUES = 10_000 * 3 * 32 * 32
FAR_BETTER = 0.05  # in accuracy, under another normalisation


class ModelProbe:
    """`network` must be a private copy: it is moved to the device and put in eval mode."""

    def __init__(
        self, network: nn.Module, dataset: Dataset, device: Device, output: str | None
    ) -> None:
        self.network, self.dataset, self.device = network, dataset, device
        nn.Sequential(network).float().to(device.torch_device).eval()  # its own may return None
        self.lone_score: str | None = None
        self.images = min(dataset.size, max(100, CLEAN_VALUES // math.prod(dataset.shape)))
        with seeded(0, device):
            self.output = self._scores_output(output)
        self.sample = min(self.images, max(50, self.images // 10 if self.images > 1000 else 1000))

    @runs_model_code
    def _run(self, pixels: Tensor) -> object:
        with torch.no_grad(), redirect_stdout(sys.stderr):
            return self.network(pixels)

    def _scores_output(self, output: str | None) -> str | None:
        pixels = torch.from_numpy(self.dataset.images.pixels(0, 8)).to(self.device.torch_device)
        pixels = as_two(pixels) if len(pixels) == 1 else pixels
        channels, height, width = self.dataset.shape
        images = f"{self.dataset.name} images ({channels} channels, {width}x{height})"
        with blaming_the_model(f"The model cannot run on {images}. It failed"):
            returned = self._run(pixels)
        if output is None and not isinstance(returned, Tensor):
            parts = {key: part for key, part in named_outputs(returned).items() if self._fits(part)}
            guesses = [part.argmax(1) for part in parts.values()]
            if "logits" in parts:
                output = "logits"
            elif parts and all(torch.equal(guess, guesses[0]) for guess in guesses):
                output = min(parts, key=lambda key: bool(parts[key].min() >= 0))  # logits first
        scores = scores_in(returned, output)
        if len(scores) != len(pixels) or scores.ndim != 2 or not self._fits(scores):
            raise BenchError(
                f"The model's scores for {len(pixels)} images are shaped {list(scores.shape)}, but "
                f"{self.dataset.name} has {self.dataset.classes} classes. "
                "Check --dataset and --classes."
            )
        if scores.shape[1] == 1:
            alone = Classifier(self.network, [0.5], [0.25], output)
            seen = clean_scores(alone, self.dataset.images, min(200, self.images), self.device)
            self.lone_score = "probability" if 0 <= seen.min() <= seen.max() <= 1 else "logit"
        return output

    def _fits(self, scores: Tensor) -> bool:
        if scores.shape[1] == 1:
            return self.dataset.classes == 2
        exact = self.dataset.outputs
        return scores.shape[1] == exact if exact else scores.shape[1] >= self.dataset.classes

    def outcomes(self, normalization: Normalization, images: int) -> NDArray[np.bool_]:
        if normalization.channels > self.dataset.shape[0]:
            raise BenchError(f"{self.dataset.name} is grey: give one mean and one std.")
        mean, std = normalization.mean, normalization.std
        model = Classifier(self.network, mean, std, self.output, self.lone_score)
        with seeded(0, self.device), redirect_stdout(sys.stderr):
            return clean_outcomes(model, self.dataset.images, images, self.device)

    def _choices(self) -> dict[str, Normalization]:
        named = {name: Normalization.named(name) for name in NORMALIZATIONS}
        return {n: each for n, each in named.items() if each.channels <= self.dataset.shape[0]}

    def usual_choices(self) -> str:
        lines = [
            f"  {name:<12} {self.outcomes(choice, self.sample).mean():7.2%}"
            for name, choice in self._choices().items()
        ]
        return "\n".join(
            [f"Clean accuracy on {self.sample:,} images under the usual choices:", *lines]
        )

    def ask_for_normalization(self) -> BenchError:
        return BenchError(
            f"How was the input normalised in training? {self.usual_choices()}\n"
            "Name one with --normalize, or give --mean and --std. "
            "Use `none` if the model normalises inside."
        )

    def accuracy(self, normalization: Normalization, *, force: bool) -> float:
        """Unless forced, refuses one that suggests a mistake in how the model is used."""
        outcomes, chance = self.outcomes(normalization, self.images), 1 / self.dataset.classes
        accuracy = float(outcomes.mean())
        if force:
            return accuracy
        if accuracy < chance + min(0.1, max(chance / 2, 0.02)):
            raise BenchError(
                f"Clean accuracy is {accuracy:.2%}, near chance ({chance:.1%}). Check the "
                f"normalisation, the dataset and the class order, or pass --force. "
                f"{self.usual_choices()}"
            )
        if better := self._far_better(normalization, outcomes[: self.sample]):
            raise BenchError(
                f"--normalize {better} scores far better than the normalisation given, which gets "
                f"{accuracy:.2%}. Use the one of your training, or pass --force. "
                f"{self.usual_choices()}"
            )
        return accuracy

    def _far_better(self, given: Normalization, outcomes: NDArray[np.bool_]) -> str | None:
        if outcomes.mean() > 1 - FAR_BETTER:
            return None
        glance, scores = min(len(outcomes), max(30, len(outcomes) // 5)), {}
        for name, choice in self._choices().items():
            try:
                if (
                    choice != given
                    and self.outcomes(choice, glance).sum() > outcomes[:glance].sum()
                ):
                    theirs = self.outcomes(choice, len(outcomes))
                    scores[name] = theirs.sum() * is_clearly_better(theirs, outcomes, FAR_BETTER)
            except BenchError:  # a model may refuse such inputs
                continue
        return max(filter(scores.get, scores), key=lambda name: scores[name], default=None)
