"""`pgd-margin` against pyautoattack's standard AutoAttack, on the same images.

    python tests/speed/autoattack.py --workspace DIR [--cases GLOB]

Needs BENCH_DATA, with the published checkpoints in `defended/` and `checkpoints/` beside it. Each
side has one core and is timed in CPU seconds. AutoAttack takes over an hour, so its results are
kept in the workspace, with the defences that are trained here.
"""

import argparse
import json
import os
import statistics
import time
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import defences
import numpy as np
import pyautoattack
import torch
from speed import show

from benchmark import api
from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import find_dataset
from benchmark.evaluation.block import Block
from benchmark.evaluation.evaluator import Evaluator
from benchmark.evaluation.results import SAMPLE_IMAGES
from benchmark.hardware.device import choose_device
from benchmark.threats.levels import level_value
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo


class Case(NamedTuple):
    group: str
    model: str
    dataset: str
    images: int
    eps: str
    norm: str = "Linf"

    @property
    def name(self):
        return f"{self.model}-{self.dataset}-{self.norm}"


CASES = [
    Case("CIFAR-10", "resnet18", "cifar10", 200, "1/255"),
    Case("CIFAR-10", "resnet20", "cifar10", 100, "1/255"),
    Case("CIFAR-10", "adv-resnet18", "cifar10", 200, "8/255"),
    Case("CIFAR-10", "cifar_cnn_a_adv4", "cifar-200", 200, "2/255"),
    Case("CIFAR-10", "cifar_cnn_a_mix4", "cifar-200", 200, "2/255"),
    Case("MNIST and digits", "trades", "mnist", 200, "0.3"),
    Case("MNIST and digits", "mnist_cnn_a_adv", "mnist-200", 200, "0.3"),
    Case("MNIST and digits", "digits-resnet18", "digits", 599, "24/255"),
    Case("L2", "cifar_cnn_a_adv4", "cifar-200", 200, "0.5", "L2"),
    Case("L2", "cifar_cnn_a_mix4", "cifar10", 400, "0.5", "L2"),
    Case("ours on CIFAR-10", "one-step", "cifar10", 500, "8/255"),
    Case("ours on CIFAR-10", "smoothed-labels", "cifar10", 500, "1/255"),
    Case("ours on CIFAR-10", "silu", "cifar10", 500, "4/255"),
    Case("ours on MNIST", "mnist-one-step", "mnist", 500, "0.3"),
    Case("ours on MNIST", "mnist-elu", "mnist", 500, "0.3"),
    Case("ours on MNIST", "mnist-pooled", "mnist", 250, "0.3"),
]

DATA = Path(os.environ["BENCH_DATA"]).resolve()
DEFENDED, CHECKPOINTS = DATA.parent / "defended", DATA.parent / "checkpoints"
TEST_SETS = {"mnist": "mnist-test.npz", "mnist-200": "mnist-200.npz", "cifar-200": "cifar-200.npz"}
CNN_A = {
    "arch": f"{DEFENDED}/small_cnns.py:four_layer",
    "mean": (0.491373, 0.482353, 0.446667),
    "std": (0.247059, 0.243529, 0.261569),
}
MNIST = {"dataset": "mnist", "normalize": "none"}
PUBLISHED = {
    "cifar_cnn_a_adv4": (DEFENDED / "cifar_cnn_a_adv4.model", CNN_A),
    "cifar_cnn_a_mix4": (DEFENDED / "cifar_cnn_a_mix4.model", CNN_A),
    "mnist_cnn_a_adv": (
        DEFENDED / "mnist_cnn_a_adv.model",
        MNIST | {"arch": CNN_A["arch"], "arch_args": defences.GREY},
    ),
    "trades": (
        DEFENDED / "model_mnist_smallcnn.pt",
        MNIST | {"arch": f"{DEFENDED}/small_cnns.py:SevenLayer"},
    ),
    "resnet20": (
        CHECKPOINTS / "resnet20-12fca82f.th",
        {"arch": f"{CHECKPOINTS}/he_resnet.py:HeResNet", "normalize": "imagenet"}
        | {"arch_args": {"depth": 20}},
    ),
}


def tensors(images, start, stop):
    return torch.from_numpy(images.pixels(start, stop)), torch.tensor(images.labels[start:stop])


def test_images(dataset, start, stop):
    return tensors(find_dataset(dataset, Workspace()).images, start, stop)


def prepare(case):
    """Put the case's test set and model in the workspace, unless they are there."""
    for name, file in TEST_SETS.items():
        if not Workspace().find(f"datasets/{name}.toml").exists():
            api.add_dataset(DEFENDED / file, name=name)
    if case.model in api.models()["name"].tolist():
        return
    if defence := defences.DEFENCES.get(case.model):
        # Of MNIST only the test set is at hand. Its first 1,000 images stay unseen.
        training = (
            test_images("mnist", 1000, 10_000)
            if defence.dataset == "mnist"
            else tensors(BUILT_IN["cifar10"].open(DATA, True), 0, 50_000)
        )
        file = Workspace().root / f"{case.model}.pt"
        torch.save(defences.train(defence, *training).state_dict(), file)
        options = {"arch": f"{defences.__file__}:network", "arch_args": defence.arguments}
        options |= {"dataset": defence.dataset, "normalize": "none"}
    else:
        file, options = PUBLISHED[case.model]
    api.register(file, name=case.model, **options)


def autoattack(case):
    """Which images withstand it, and its seconds."""
    kept = Workspace().root / f"autoattack-{case.name}-{case.images}.json"
    if not kept.exists():
        model, (pixels, labels) = api.load(case.model), test_images(case.dataset, 0, case.images)
        attack = pyautoattack.AutoAttack(model, eps=level_value(case.eps), norm=case.norm, seed=0)
        started = time.process_time()
        examples, _ = attack.run_standard_evaluation(pixels, labels, batch_size=250)
        seconds = time.process_time() - started
        standing = (model(examples).argmax(1) == labels).tolist()
        kept.write_text(json.dumps({"standing": standing, "seconds": seconds}))
    result = json.loads(kept.read_text())
    return np.array(result["standing"]), result["seconds"]


def ours(case):
    """As `autoattack`, from loading the model on. Then the seconds and findings of the checks."""
    model, images = (
        read_zoo(Workspace())[case.model].pack(),
        find_dataset(case.dataset, Workspace()).images,
    )
    sample, block = (
        Block("", 0, images.pixels(0, count), images.labels[:count])
        for count in (SAMPLE_IMAGES, case.images)
    )
    stage = Stage(method="pgd-margin", settings={"norm": case.norm})
    evaluator, started = Evaluator(choose_device("cpu")), time.process_time()
    threat = Threat(levels=[case.eps], stages=[stage])
    outcomes = evaluator.measure(model, sample, block, threat, {}, 0, True, False)
    measured = time.process_time()
    failed = [finding.check for finding in evaluator.check(model, sample, []).findings]
    return outcomes.correct[:, 0, 0], measured - started, time.process_time() - measured, failed


def table(cases):
    ours(next(case for case in CASES if case.dataset == "digits")._replace(images=8))  # imports
    rows = []
    for group, members in groupby(cases, lambda case: case.group):
        gaps, speeds = [], []
        for case in members:
            (theirs, slow), (mine, quick, checks, failed) = autoattack(case), ours(case)
            assert not failed, f"{case.name} is honest, and failed {failed}"
            gaps.append(100 * (mine.mean() - theirs.mean()))
            speeds.append((slow / quick, slow / (quick + checks)))
            level = case.eps if case.norm == "Linf" else f"L2 {case.eps}"
            rows.append(
                [case.model, level, str(case.images), f"{100 * theirs.mean():.1f}"]
                + [f"{gaps[-1]:+z.1f}", f"{slow:.0f}", f"{quick:.1f}"]
                + [f"{speed:.0f}×" for speed in speeds[-1]]
            )
        means = [f"{statistics.geometric_mean(each):.0f}×" for each in zip(*speeds, strict=True)]
        rows.append([f"Mean: {group}", "", "", "", f"{np.mean(gaps):+z.2f}", "", "", *means])
    header = ["model", "ε", "images", "AutoAttack leaves, %", "we leave, points more"]
    show("", [*header, "AutoAttack, s", "bench, s", "speed", "with the checks"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", required=True)
    parser.add_argument("--cases", default="*")
    options = parser.parse_args()
    os.environ["BENCH_WORKSPACE"] = options.workspace
    torch.set_num_threads(1)
    chosen = [case for case in CASES if fnmatch(case.name, options.cases)]
    for case in chosen:
        prepare(case)
    table(chosen)
