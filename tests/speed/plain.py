"""The same jobs as a researcher would script them, with the libraries called plainly."""

import numpy as np
import torch
import torchattacks

from benchmark.datasets.catalog import find_dataset
from benchmark.workspace import Workspace
from benchmark.zoo.catalog import read_zoo
from benchmark.zoo.loading import load


def shipped_model(name, workspace=None):
    """The float32 network as it was defined, with its normalisation inside."""
    return load(read_zoo(Workspace(workspace))[name].pack()).requires_grad_(True)


def test_images(count):
    images = find_dataset("cifar10", Workspace()).images
    return torch.from_numpy(images.pixels(0, count)), torch.from_numpy(images.labels[:count])


def accuracy(model, pixels, labels, batch=128):
    with torch.no_grad():
        predictions = torch.cat([model(part).argmax(1) for part in pixels.split(batch)])
    return float((predictions == labels).float().mean())


def plain_pgd(model, pixels, labels, threat, batch=128):
    """Accuracy at each level, averaged over the repeats."""
    steps, reach = (threat.stages[0].settings[key] for key in ("steps", "reach"))

    def once(eps):
        attack = torchattacks.PGD(model, eps, reach * eps / steps, steps, random_start=True)
        batches = zip(pixels.split(batch), labels.split(batch), strict=True)
        return accuracy(model, torch.cat([attack(x, y) for x, y in batches]), labels, batch)

    return [np.mean([once(eps) for _ in range(threat.repeats)]) for eps in threat.values]
