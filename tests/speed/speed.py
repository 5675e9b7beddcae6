"""bench against the libraries called plainly. Needs BENCH_DATA, the test extra and an idle machine.

    python tests/speed/speed.py [PART ...] [--release CHECKOUT] [--models NAMES] [--device cuda]

With no part named, all run; `strong` and `first` only with --release, a checkout of version 0.1.0.
Each side has a process of its own, and nothing is reused from the user's store.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from benchmark.report.markup import to_markdown
from benchmark.report.tables import Table

SIX = [f"resnet18{module}" for module in ("", "-se", "-sk", "-eca", "-cbam", "-sge")]
PGDS = ("pgd", "pgd-paper")
FOUR_THREATS = "--only pgd,pgd-paper,gaussian,salt-pepper"
TIMM_MODEL = "resnet18.a1_in1k"
# By device: the images of a timing, the fewest that a plain loop is timed on, a DataLoader's
# number of workers, and the images of the slowest attacks.
SIZES = {"cpu": (1000, 128, 1, 50), "cuda": (10_000, 1000, 14, 1000)}


def side(function, **arguments):
    """In a new process, forked from one that has only imported the libraries."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that an import does not start CUDA
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchattacks", "torchvision"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(in_process, function, arguments).result()


def in_process(function, arguments):
    import sides

    multiprocessing.set_start_method(None, force=True)  # a DataLoader starts workers as it would
    return getattr(sides, function)(**arguments)


def command_line(arguments, checkout=None):
    """The seconds and the peak gigabytes of a `bench run`, with start-up and checks."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "benchmark", "run", "--workspace", scratch]
        command += ["--device", OPTIONS.device, *arguments.split()]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=checkout)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def show(title, header, rows):
    print(to_markdown(Table(title, header, rows)), flush=True)


def row(work, mine, theirs, remark=""):
    return [work, f"{mine:.1f}", f"{theirs:.1f}", f"{theirs / mine:.1f}×", remark]


def attack_row(work, mine, theirs):
    ours, plain = (", ".join(f"{100 * a:.1f}" for a in each["accuracy"]) for each in (mine, theirs))
    return row(work, mine["seconds"], theirs["seconds"], f"{ours} against {plain}")


@functools.cache
def libraries(model):
    return side("libraries", model=model, threats=PGDS, images=IMAGES, part=PART)


@functools.cache
def plain_extras(model):
    return side("plain_extras", model=model, images=IMAGES)


def pgd():
    job = {"threats": PGDS, "images": IMAGES}
    mine = {m: side("ours", model=m, part=libraries(m)["part"], **job) for m in OPTIONS.models}
    for threat in PGDS:
        pairs = {model: (mine[model][threat], libraries(model)[threat]) for model in mine}
        yield from (attack_row(f"{threat}, {model}", *pair) for model, pair in pairs.items())
        means = (
            statistics.geometric_mean(each["seconds"] for each in one_side)
            for one_side in zip(*pairs.values(), strict=True)
        )
        yield row(f"{threat}, geometric mean", *means)


def whole():
    for images in (IMAGES, 100):
        plain = 0
        for model in SIX:
            attacks, extras = libraries(model), plain_extras(model)
            by_image = sum(attacks[threat]["seconds"] for threat in PGDS) + extras["noise"]
            plain += by_image * images / IMAGES + extras["cross_check"]
        job = f"--models {','.join(SIX)} --images {images} --fresh {FOUR_THREATS}"
        seconds, peak = command_line(job)
        yield row(f"A run of six models, {images:,} images", seconds, plain, f"{peak:.1f} GB")


def large():
    job = {"model": TIMM_MODEL, "images": 2 * FEW}
    mine, theirs, with_checks = side("at_224_pixels", **job)
    yield attack_row(f"pgd, timm's {TIMM_MODEL}, {2 * FEW} images of 224 pixels", mine, theirs)
    yield row("The same, with the checks", with_checks, theirs["seconds"])


def robustbench():
    job = {"model": "adv-resnet18", "images": FEW}
    mine = side("ours", threats=["autoattack"], part=FEW, **job)["autoattack"]
    yield attack_row(f"robustbench, adv-resnet18, {FEW} images", mine, side("autoattack", **job))


def against_release(work, arguments):
    if OPTIONS.release:
        yield row(work, *(command_line(arguments, at)[0] for at in (None, OPTIONS.release)))


def strong():
    job = f"--models resnet18 --protocol strong --images {2 * FEW} --fresh"
    return against_release(f"strong, resnet18, {2 * FEW} images, against 0.1.0", job)


def first():
    return against_release("The README's first run, against 0.1.0", "--models all")


def training():
    for model in ("resnet18", "resnet18-cbam"):
        plain = side("plain_epoch", model=model, workers=LOADER_WORKERS)
        yield row(f"A training epoch, {model}", side("our_epoch", model=model), plain)


if __name__ == "__main__":
    parts = {p.__name__: p for p in (pgd, whole, large, robustbench, strong, first, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--release")
    parser.add_argument("--workspace", help="holds more models to time")
    parser.add_argument("--models", type=lambda names: names.split(","), default=SIX)
    parser.add_argument("--device", choices=SIZES, default="cpu")
    OPTIONS = parser.parse_args()
    os.environ["BENCH_SPEED_DEVICE"] = OPTIONS.device
    IMAGES, PART, LOADER_WORKERS, FEW = SIZES[OPTIONS.device]
    rows = []
    with tempfile.TemporaryDirectory() as empty:
        os.environ["BENCH_WORKSPACE"] = OPTIONS.workspace or empty
        for part in OPTIONS.parts or parts:
            for each in parts[part]():
                print(each, file=sys.stderr)
                rows.append(each)
    show("", ["work", "bench, s", "plain, s", "speed", "accuracy in %, or memory"], rows)
