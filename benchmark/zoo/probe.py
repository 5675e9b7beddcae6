"""Trying a new model on clean images: which output holds the scores, and how it is normalised."""

import math

import torch
from torch import Tensor, nn

from benchmark.classifiers.classifier import Classifier, named_outputs, scores_in
from benchmark.datasets.catalog import Dataset
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import Device
from benchmark.messages.culprit import blaming_the_model, runs_model_code
from benchmark.messages.errors import BenchError
from benchmark.zoo.accuracy import clean_accuracy
from benchmark.zoo.cards import NORMALIZATIONS, Normalization, Origin

# Pixel values on which accuracy is measured: all of CIFAR-10's test set, or 200 images of 224.
CLEAN_VALUES = 10_000 * 3 * 32 * 32


class ModelProbe:
    """`network` must be a private copy: it is moved to the device and put in eval mode."""

    def __init__(
        self, network: nn.Module, dataset: Dataset, device: Device, output: str | None
    ) -> None:
        self.network, self.dataset, self.device = network, dataset, device
        network.float().to(device.torch_device).eval()
        self.images = min(dataset.size, max(100, CLEAN_VALUES // math.prod(dataset.shape)))
        with seeded(0, device):
            self.output = self._scores_output(output)

    @runs_model_code
    def _run(self, pixels: Tensor) -> object:
        with torch.no_grad():
            return self.network(pixels)

    def _scores_output(self, output: str | None) -> str | None:
        pixels = torch.from_numpy(self.dataset.images.pixels(0, 8)).to(self.device.torch_device)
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
        return output

    def _fits(self, scores: Tensor) -> bool:
        exact = self.dataset.outputs
        return scores.shape[1] == exact if exact else scores.shape[1] >= self.dataset.classes

    def accuracy(self, normalization: Normalization, images: int) -> float:
        if normalization.channels > self.dataset.shape[0]:
            raise BenchError(f"{self.dataset.name} is grey: give one mean and one std.")
        model = Classifier(self.network, normalization.mean, normalization.std, self.output)
        with seeded(0, self.device):
            return clean_accuracy(model, self.dataset.images, images, self.device)

    def usual_choices(self) -> str:
        images = min(self.images, max(50, self.images // 10 if self.images > 1000 else 1000))
        choices = {name: Normalization.named(name) for name in NORMALIZATIONS}
        lines = [
            f"  {name:<12} {self.accuracy(choice, images):7.2%}"
            for name, choice in choices.items()
            if choice.channels <= self.dataset.shape[0]
        ]
        return "\n".join([f"Clean accuracy on {images:,} images under the usual choices:", *lines])

    def ask_for_normalization(self) -> BenchError:
        return BenchError(
            f"How was the input normalised in training? {self.usual_choices()}\n"
            "Name one with --normalize, or give --mean and --std. "
            "Use `none` if the model normalises inside."
        )

    def origin(self, normalization: Normalization, *, force: bool, file: str | None) -> Origin:
        accuracy = self.accuracy(normalization, self.images)
        chance = 1 / self.dataset.classes
        if accuracy < chance + min(0.1, max(chance / 2, 0.02)) and not force:
            raise BenchError(
                f"Clean accuracy is {accuracy:.2%}, near chance ({chance:.1%}). Check the "
                f"normalisation, the dataset and the class order, or pass --force. "
                f"{self.usual_choices()}"
            )
        return Origin(clean_accuracy=accuracy, clean_images=self.images, file=file)
