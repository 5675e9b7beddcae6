"""Small defences of unlike kinds, trained by a plain script, so that no attack is tuned to one."""

from dataclasses import dataclass

import torch
from torch import nn

BATCH = 128


def network(activation="ReLU", channels=3, side=32, pooled=False, classes=10):
    def halving(inputs, outputs):
        if pooled:
            layers = [nn.Conv2d(inputs, outputs, 5, padding=2), nn.MaxPool2d(2)]
        else:
            layers = [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs)]
        return [*layers, getattr(nn, activation)()]

    head = [nn.Linear(32 * (side // 4) ** 2, 128), getattr(nn, activation)()]
    return nn.Sequential(
        *halving(channels, 16), *halving(16, 32), nn.Flatten(), *head, nn.Linear(128, classes)
    )


@dataclass(frozen=True)
class Defence:
    dataset: str
    arguments: dict
    epochs: int
    eps: float = 0
    steps: int = 1
    smoothing: float = 0


GREY = {"channels": 1, "side": 28}
DEFENCES = {
    "one-step": Defence("cifar10", {}, 5, 8 / 255),
    "smoothed-labels": Defence("cifar10", {}, 5, smoothing=0.5),
    "silu": Defence("cifar10", {"activation": "SiLU"}, 4, 4 / 255, 3),
    "mnist-one-step": Defence("mnist", GREY, 15, 0.3),
    "mnist-elu": Defence("mnist", GREY | {"activation": "ELU"}, 12, 0.3, 5, 0.1),
    "mnist-pooled": Defence("mnist", GREY | {"pooled": True}, 12, 0.3, 5),
}


def train(defence, pixels, labels):
    torch.manual_seed(0)
    model, steps = network(**defence.arguments), defence.epochs * (len(labels) // BATCH)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps)
    for step in range(steps):
        rows = torch.randint(len(labels), (BATCH,))
        x, y, eps = pixels[rows], labels[rows], defence.eps * min(1, 3 * step / steps)
        if eps:
            x = attacked(model, x, y, eps, defence.steps)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y, label_smoothing=defence.smoothing).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def attacked(model, pixels, labels, eps, steps):
    x = (pixels + torch.empty_like(pixels).uniform_(-eps, eps)).clamp(0, 1)
    for _ in range(steps):
        loss = nn.functional.cross_entropy(model(x.requires_grad_()), labels)
        x = x.detach() + eps * min(1.25, 2 / steps) * torch.autograd.grad(loss, x)[0].sign()
        x = x.clamp(pixels - eps, pixels + eps).clamp(0, 1)
    return x
