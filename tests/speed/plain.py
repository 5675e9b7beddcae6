"""The same jobs as a researcher would script them, with the libraries called plainly."""

import itertools
import os

import numpy as np
import torch
import torchattacks
import torchvision
from skimage.util import random_noise
from torchvision import transforms

from benchmark import api
from benchmark.datasets.catalog import find_dataset
from benchmark.workspace.layers import Workspace


def device():
    return torch.device(os.environ.get("BENCH_SPEED_DEVICE", "cpu"))


def float32_model(name, workspace=None):
    """The network as it was defined, with its normalisation inside."""
    return api.load(name, workspace=workspace).requires_grad_(True).to(device())


def first_images(count):
    images = find_dataset("cifar10", Workspace()).images
    parts = images.pixels(0, count), images.labels[:count]
    return tuple(torch.from_numpy(part).to(device()) for part in parts)


def accuracy(model, pixels, labels, batch=128):
    with torch.no_grad():
        predictions = torch.cat([model(part).argmax(1) for part in pixels.split(batch)])
    return float((predictions == labels).float().mean())


def torchattacks_pgd(model, pixels, labels, eps, steps, reach, batch):
    attack = torchattacks.PGD(model, eps, reach * eps / steps, steps, random_start=True)
    batches = zip(pixels.split(batch), labels.split(batch), strict=True)
    return torch.cat([attack(x, y) for x, y in batches])


def art_pgd(model, pixels, labels, eps, steps, reach, batch):
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    loss, shape = torch.nn.CrossEntropyLoss(), tuple(pixels.shape[1:])
    kind = "gpu" if pixels.is_cuda else "cpu"
    classifier = PyTorchClassifier(model, loss, shape, 10, clip_values=(0, 1), device_type=kind)
    attack = ProjectedGradientDescent(
        classifier,
        eps=eps,
        eps_step=reach * eps / steps,
        max_iter=steps,
        num_random_init=1,
        batch_size=batch,
        verbose=False,
    )
    examples = attack.generate(pixels.cpu().numpy(), np.eye(10)[labels.cpu().numpy()])
    return torch.from_numpy(examples).to(pixels)


def under_pgd(model, pixels, labels, threat, batch=128):
    """Accuracy at each level, averaged over the repeats."""
    steps, reach = (threat.stages[0].settings[key] for key in ("steps", "reach"))

    def once(eps):
        examples = torchattacks_pgd(model, pixels, labels, eps, steps, reach, batch)
        return accuracy(model, examples, labels, batch)

    return [np.mean([once(eps) for _ in range(threat.repeats)]) for eps in threat.values]


def under_noise(model, pixels, labels, threat):
    def noisy(level):
        if threat.stages[0].method == "gaussian":
            return random_noise(pixels.cpu().numpy(), "gaussian", var=(level / 255) ** 2)
        return random_noise(pixels.cpu().numpy(), "s&p", amount=level)

    return [
        accuracy(model, torch.tensor(noisy(level)).to(pixels), labels) for level in threat.values
    ]


def training_epoch(model, data, workers):
    steps = transforms.Compose(
        [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    )
    images = torchvision.datasets.CIFAR10(data, train=True, transform=steps)
    loader = torch.utils.data.DataLoader(
        images, 256, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    model.train()

    def epoch(batches=None):
        for pixels, labels in itertools.islice(loader, batches):
            optimizer.zero_grad()
            logits = model(pixels.to(device()))
            torch.nn.functional.cross_entropy(logits, labels.to(device())).backward()
            optimizer.step()

    return epoch
