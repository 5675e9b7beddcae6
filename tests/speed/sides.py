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
from benchmark.store.outcomes import read_outcomes
from benchmark.store.runs import read_run
from benchmark.threats.protocol import read_protocol
from benchmark.workspace.layers import Workspace

THREATS = read_protocol("standard")[1].for_dataset("cifar10")
THREATS |= read_protocol("robustbench")[1].for_dataset("cifar10")
BATCHES = {"cpu": (32, 64, 128, 256, 512), "cuda": (512, 1024, 2048, 4096)}
WARM_UP_STEPS = 3


def timed(work):
    wait = torch.cuda.synchronize if plain.device().type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    result = work()
    wait()
    return time.perf_counter() - started, result


def our_device(**changes):
    return replace(choose_device(str(plain.device())), **changes)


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


def best_batch(network, pixels, labels, sizes):
    def per_gradient(size):
        arguments, steps = (network, pixels[:size], labels[:size], 2 / 255), 2 * sizes[-1] // size
        plain.torchattacks_pgd(*arguments, 1, 1, size)
        return timed(lambda: plain.torchattacks_pgd(*arguments, steps, 1, size))[0] / (size * steps)

    return min(sizes, key=per_gradient)


def libraries(model, threats, images, part):
    """torchattacks on `part` of the images and one repeat.

    It never stops early, so every image and repeat costs the same, and times scale up.
    """
    sizes = BATCHES[plain.device().type]
    network, (pixels, labels) = plain.float32_model(model), plain.first_images(max(*sizes, part))
    batch = best_batch(network, pixels, labels, sizes)
    results = {"part": (part := -(-part // batch) * batch)}
    for name in threats:
        once = THREATS[name].model_copy(update={"repeats": 1})
        arguments = (network, pixels[:part], labels[:part], once, batch)
        seconds, accuracy = timed(partial(plain.under_pgd, *arguments))
        scale = images / part * THREATS[name].repeats
        results[name] = {"seconds": seconds * scale, "accuracy": accuracy}
    return results


def autoattack(model, images):
    import pyautoattack

    network, (pixels, labels) = plain.float32_model(model), plain.first_images(images)
    attack = pyautoattack.AutoAttack(network, eps=8 / 255, seed=0, device=plain.device())
    seconds, (examples, _) = timed(lambda: attack.run_standard_evaluation(pixels, labels))
    return {"seconds": seconds, "accuracy": [plain.accuracy(network, examples, labels)]}


def at_224_pixels(model, images):
    """Both sides, on enlarged CIFAR-10 images with the model's own labels."""
    import timm

    from benchmark import api
    from benchmark.classifiers.classifier import Classifier

    network = timm.create_model(model, pretrained=True).eval().to(plain.device())
    scaling = {key: network.pretrained_cfg[key] for key in ("mean", "std")}
    whole = Classifier(network, **scaling).to(plain.device()).eval()
    pixels = torch.nn.functional.interpolate(plain.first_images(images)[0], 224, mode="bilinear")
    with torch.no_grad():
        labels = torch.cat([whole(part).argmax(1) for part in pixels.split(16)])
    batch = best_batch(whole, pixels, labels, (4, 8, 16))
    part = pixels[:16], labels[:16]
    seconds, accuracy = timed(lambda: plain.under_pgd(whole, *part, THREATS["pgd"], batch))
    theirs = {"seconds": seconds * images / 16, "accuracy": accuracy}
    job = {"dataset": (pixels.cpu(), labels.cpu()), "only": "pgd", "device": str(plain.device())}
    run = partial(api.run, network, levels=THREATS["pgd"].levels, **job, **scaling)
    with_checks, board = timed(run)
    assert board["rank"].notna().all(), board["notes"].tolist()
    series = read_run(Workspace()).sections[0].entries[0].outcomes["pgd"]
    units = (read_outcomes(Workspace(), series.key, file) for file in series.files)
    seconds = sum(unit.provenance["seconds"] for unit in units)
    outcomes = api.outcomes().filter(like="pgd:")[:16]
    return {"seconds": seconds, "accuracy": outcomes.mean().tolist()}, theirs, with_checks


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


def our_epoch(model):
    from benchmark.datasets.built_in import BUILT_IN
    from benchmark.training import loop
    from benchmark.training.augment import Batches
    from benchmark.training.recipe import RECIPES, Recipe

    images = BUILT_IN["cifar10"].open(Path(os.environ["BENCH_DATA"]), True)
    recipe, device = Recipe.built_in_or_file("compact", RECIPES), our_device()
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
