"""What each trick in benchmark/speed/ buys: the time without it, over the time with all of them.

    python tests/speed/ablation.py [passes] [loop] [--device cuda]

Needs BENCH_DATA and an idle machine. A pass is timed on one batch, best of several turns, and is
shown on the model that gains most. The tricks around the attack loop are timed on a whole `pgd`.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import plain
import sides
import torch
from speed import show, side

from benchmark import api
from benchmark.datasets.built_in import BUILT_IN
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import exact_float32
from benchmark.speed.allocator import keep_freed_memory
from benchmark.speed.passes import PASSES, passes_for
from benchmark.training.augment import Batches
from benchmark.training.loop import Training
from benchmark.training.recipe import RECIPES, Recipe

MODELS = ("resnet18", "resnet18-sk", "resnet18-cbam", "resnet18-sge")
TURNS, LOOP_TURNS = 9, 3
# What the device's record says when the trick is off. The allocator has no field in it.
LOOP_TRICKS = {
    "live-rows": {"steps_between_verdicts": 10**6},
    "attack-threads": {"attack_threads": 1},
    "few-batch-sizes": {"batch_sizes": 10**6},
    "cuda-graphs": {"records_graphs": False},
    "keep-freed-memory": {},
}


def gradient(model, device):
    pixels, labels = plain.first_images(device.batch_images)
    prepared = PreparedModel(api.load(model), device, pixels, labels, fast=True)
    batch = (part[: prepared.batching.size] for part in (pixels, labels))
    return partial(prepared.searcher.quick.gradient_and_margins, *batch, batch[1].roll(1))


def training_step(model, device, images):
    batches = Batches(images, Recipe.built_in_or_file("compact", RECIPES), device)
    options = {"name": model, "seed": 0, "state_file": Path(os.environ["BENCH_WORKSPACE"], "none")}
    return Training(plain.float32_model(model), batches, **options).step


def slowdowns(make, names):
    """{pass: (how many times as long the work takes without it, on which model)}"""
    found = {name: [] for name in names}
    for model in MODELS:
        devices = {name: replace(sides.our_device(), without=frozenset([name])) for name in names}
        works = {
            name: make(model, each) for name, each in (devices | {"": sides.our_device()}).items()
        }
        turns = [{name: sides.timed(work)[0] for name, work in works.items()} for _ in range(TURNS)]
        best = {name: min(turn[name] for turn in turns) for name in works}
        for name in names:
            found[name].append((best[name] / best[""], model))
    return {name: max(ratios) for name, ratios in found.items()}


def passes():
    torch.set_num_threads(1)  # as in an attack thread
    keep_freed_memory()
    names = passes_for(sides.our_device())
    with exact_float32(sides.our_device()):
        search = slowdowns(gradient, names)
    images = BUILT_IN["cifar10"].open(Path(os.environ["BENCH_DATA"]), True)
    training = slowdowns(
        partial(training_step, images=images), [n for n in names if PASSES[n].training]
    )
    rows = [
        [
            name,
            *("{:.2f}× on {}".format(*of[name]) if name in of else "" for of in (search, training)),
        ]
        for name in names
    ]
    show("Time without a pass", ["pass", "a gradient", "a training step"], rows)


def loop():
    device = sides.our_device()
    tricks = {
        n: off for n, off in LOOP_TRICKS.items() if not off or replace(device, **off) != device
    }
    job = partial(side, "ours", model="resnet18", threats=["pgd"], images=1000, part=1000)
    runs = {"": job} | {
        name: partial(job, keep_memory=bool(off), **off) for name, off in tricks.items()
    }
    turns = [
        {name: run()["pgd"]["seconds"] for name, run in runs.items()} for _ in range(LOOP_TURNS)
    ]
    best = {name: min(turn[name] for turn in turns) for name in runs}
    rows = [[name, f"{best[name] / best['']:.2f}×"] for name in tricks]
    show("Time without a trick", ["trick", "pgd on resnet18, 1,000 images"], rows)


if __name__ == "__main__":
    parts = {"loop": loop, "passes": passes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    os.environ["BENCH_SPEED_DEVICE"] = options.device
    with tempfile.TemporaryDirectory() as empty:
        os.environ["BENCH_WORKSPACE"] = empty
        for part in options.parts or parts:
            parts[part]()
