"""One timing each. speed.py runs each in a new process, so that no side warms or tunes another."""

import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import plain
import torch

from benchmark.hardware.device import choose_device
from benchmark.running.plan import BLOCK_IMAGES
from benchmark.threats.protocol import read_protocol
from benchmark.workspace.layers import Workspace

THREATS = read_protocol("standard")[1].for_dataset("cifar10")
BATCHES = {"cpu": (32, 64, 128, 256, 512), "cuda": (512, 1024, 2048, 4096)}
WARM_UP_STEPS = 3


def timed(work):
    wait = torch.cuda.synchronize if plain.device().type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    result = work()
    wait()
    return time.perf_counter() - started, result


def our_device(bfloat16=True, **changes):
    device = replace(choose_device(str(plain.device())), **changes)
    return device if bfloat16 else replace(device, precision=torch.float32)


def ours(model, threats, images, part, keep_memory=True, **device):
    """Each threat from loading the model to its outcomes, without the per-model checks."""
    from benchmark.evaluation.block import Block
    from benchmark.evaluation.evaluator import Evaluator
    from benchmark.zoo.catalog import read_zoo

    if not keep_memory:
        sys.modules[Evaluator.__module__].keep_freed_memory = lambda: None
    pixels, labels = plain.first_images(images)
    # Loading the device's libraries is left out, as it is for the plain loop.
    plain.torchattacks_pgd(plain.float32_model(model), pixels[:2], labels[:2], 0.01, 1, 1, 2)
    pixels, labels = pixels.cpu().numpy(), labels.cpu().numpy()
    sample, packed = Block("", 0, pixels[:200], labels[:200]), read_zoo(Workspace())[model].pack()
    blocks = [
        Block("", at, pixels[at : at + BLOCK_IMAGES], labels[at : at + BLOCK_IMAGES])
        for at in range(0, images, BLOCK_IMAGES)
    ]

    def measure(threat):
        evaluator = Evaluator(our_device(**device))
        done = [evaluator.measure(packed, sample, b, threat, {}, 0, True, False) for b in blocks]
        return np.concatenate([each.correct for each in done])[:part].mean((0, 2)).tolist()

    keys = ("seconds", "accuracy")
    timings = {name: timed(partial(measure, THREATS[name])) for name in threats}
    return {name: dict(zip(keys, timing, strict=True)) for name, timing in timings.items()}


def libraries(model, threats, images, part, batch=None):
    """torchattacks on `part` of the images and one repeat, and ART on one level of that.

    Neither stops early, so every image, level and repeat costs the same, and times scale up.
    """
    sizes = BATCHES[plain.device().type]
    network, (pixels, labels) = plain.float32_model(model), plain.first_images(max(*sizes, part))

    def per_gradient(library, size, steps):
        arguments = (network, pixels[:size], labels[:size], 2 / 255)
        library(*arguments, 1, 1, size)
        return timed(lambda: library(*arguments, steps, 1, size))[0] / (size * steps)

    if batch is None:
        pgd = plain.torchattacks_pgd
        batch = min(sizes, key=lambda size: per_gradient(pgd, size, 2 * sizes[-1] // size))
    part = -(-part // batch) * batch if images > part else part
    results = {"batch": batch, "part": part}
    per_gradient(plain.torchattacks_pgd, batch, 1)
    for name in threats:
        threat = THREATS[name]
        run = threat.model_copy(update={"repeats": 1}) if images > part else threat
        arguments = (network, pixels[:part], labels[:part], run, batch)
        seconds, accuracy = timed(lambda a=arguments: plain.under_pgd(*a))
        scale = images / part * threat.repeats / run.repeats
        results[name] = {"seconds": seconds * scale, "accuracy": accuracy}
    art = per_gradient(plain.art_pgd, batch, 10)
    for name in threats:
        threat = THREATS[name]
        gradients = len(threat.levels) * threat.repeats * threat.stages[0].settings["steps"]
        results[name]["art_seconds"] = art * gradients * images
    return results


def plain_extras(model, images):
    """What a plain script does besides PGD: clean accuracy, both noises and an ART cross-check."""
    network, (pixels, labels) = plain.float32_model(model), plain.first_images(images)

    def work():
        plain.accuracy(network, pixels, labels)
        for name in ("gaussian", "salt-pepper"):
            plain.under_noise(network, pixels, labels, THREATS[name])

    def cross_check():
        plain.art_pgd(network, pixels[:200], labels[:200], 1 / 255, 20, 2.5, 128)

    plain.art_pgd(network, pixels[:2], labels[:2], 1 / 255, 1, 1, 2)
    return {"noise": timed(work)[0], "cross_check": timed(cross_check)[0]}


def through_api(**options):
    from benchmark import api

    return timed(lambda: api.run(fresh=True, **options))[0]


def our_epoch(model, bfloat16=True):
    from benchmark.datasets.built_in import BUILT_IN
    from benchmark.training import loop
    from benchmark.training.augment import Batches
    from benchmark.training.recipe import RECIPES, Recipe

    images = BUILT_IN["cifar10"].open(Path(os.environ["BENCH_DATA"]), True)
    recipe, device = Recipe.built_in_or_file("compact", RECIPES), our_device(bfloat16)
    batches = Batches(images, recipe, device)
    with tempfile.TemporaryDirectory() as scratch:
        options = {"name": model, "seed": 0, "state_file": Path(scratch, "state")}
        training = loop.Training(plain.float32_model(model), batches, **options)

        def steps(count):
            for _ in range(count):
                training.step()

        steps(WARM_UP_STEPS)
        return timed(lambda: steps(batches.per_epoch))[0]


def plain_epoch(model, workers):
    epoch = plain.training_epoch(plain.float32_model(model), os.environ["BENCH_DATA"], workers)
    epoch(WARM_UP_STEPS)
    return timed(epoch)[0]
