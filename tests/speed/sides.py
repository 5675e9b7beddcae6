"""One timing each. speed.py runs each in a new process, so that no side warms or tunes another."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import plain
import torch

from benchmark.threats.protocol import read_protocol
from benchmark.workspace import Workspace

THREATS = read_protocol("standard")[1].for_dataset("cifar10")
BATCHES = (32, 64, 128, 256, 512)


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def ours(model, threats, images, part, bfloat16=True):
    """Each threat from loading the model to its outcomes, without the per-model checks."""
    from benchmark.evaluation import subject
    from benchmark.evaluation.tasks import Block, Evaluator
    from benchmark.zoo.catalog import read_zoo

    if not bfloat16:
        subject.has_bfloat16 = lambda device: False
    pixels, labels = (each.numpy() for each in plain.first_images(images))
    block, sample = Block("", 0, pixels, labels), Block("", 0, pixels[:200], labels[:200])
    packed, results = read_zoo(Workspace())[model].pack(), {}
    for name in threats:
        arguments = (packed, sample, block, THREATS[name], {}, 0, True, False)
        seconds, done = timed(lambda a=arguments: Evaluator(torch.device("cpu")).measure(*a))
        results[name] = {"seconds": seconds, "accuracy": done.correct[:part].mean((0, 2)).tolist()}
    return results


def libraries(model, threats, images, part, batch=None):
    """torchattacks on `part` of the images and one repeat, and ART on one level of that.

    Neither stops early, so every image, level and repeat costs the same, and times scale up.
    """
    network, (pixels, labels) = plain.float32_model(model), plain.first_images(max(*BATCHES, part))

    def per_gradient(library, size, steps):
        arguments = (network, pixels[:size], labels[:size], 2 / 255)
        library(*arguments, 1, 1, size)
        return timed(lambda: library(*arguments, steps, 1, size))[0] / (size * steps)

    if batch is None:
        batch = min(BATCHES, key=lambda b: per_gradient(plain.torchattacks_pgd, b, 512 // b))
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
    from benchmark.training.recipe import RECIPES, Recipe

    if not bfloat16:
        loop.has_bfloat16 = lambda device: False
    recipe = Recipe.built_in_or_file("compact", RECIPES).model_copy(update={"epochs": 1})
    images = BUILT_IN["cifar10"].open(Path(os.environ["BENCH_DATA"]), True)
    network = plain.float32_model(model)
    with tempfile.TemporaryDirectory() as scratch:
        options = {"seed": 0, "device": torch.device("cpu"), "state_file": Path(scratch, "state")}
        return timed(lambda: loop.fit(network, images, recipe, name=model, **options))[0]


def plain_epoch(model, workers):
    network = plain.float32_model(model)
    return timed(plain.training_epoch(network, os.environ["BENCH_DATA"], workers))[0]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
