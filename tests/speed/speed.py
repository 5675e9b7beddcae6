"""bench against torchattacks and ART called plainly, on CIFAR-10. Needs BENCH_DATA and an idle CPU.

    python tests/speed/speed.py [headline] [models] [whole] [sizes] [training] [--workspace DIR]
        [--models NAMES] [--device cuda]

With no part named, all run. Nothing is reused from the store. `models` times the ResNet-18s,
resnet50 and the workspace's own CIFAR-10 models, or those of --models; see docs/performance.md.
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
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo

SIX = [f"resnet18{module}" for module in ("", "-se", "-sk", "-eca", "-cbam", "-sge")]
PGDS = ("pgd-paper", "pgd")
# By device: the images of a timing, the fewest that a plain loop is timed on, a DataLoader's
# numbers of workers, and how often an epoch is timed.
SIZES = {"cpu": (1000, 128, (0, 1), 3), "cuda": (10_000, 1000, (14,), 1)}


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


def command_line(arguments):
    """The seconds and the peak gigabytes of a `bench run --fresh`, with start-up and checks."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "benchmark", "run", "--fresh", "--workspace", scratch]
        command += ["--device", DEVICE]
        started = time.perf_counter()
        process = subprocess.Popen(command + arguments.split(), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


@functools.cache
def libraries(model):
    return side("libraries", model=model, threats=PGDS, images=IMAGES, part=PART)


@functools.cache
def extras(model):
    return side("plain_extras", model=model, images=IMAGES)


def plain_job(model, images):
    """The seconds for the `standard` protocol and a cross-check, leaving out start-up."""
    attacks = sum(libraries(model)[threat]["seconds"] for threat in PGDS)
    return (attacks + extras(model)["noise"]) * images / IMAGES + extras(model)["cross_check"]


def show(title, header, rows):
    print(to_markdown(Table(title, header, rows)), flush=True)


def percents(result):
    return ", ".join(f"{100 * accuracy:.1f}" for accuracy in result["accuracy"])


def headline():
    job = {"model": "resnet18", "threats": ["pgd-paper"], "images": IMAGES, "part": IMAGES}
    mine, theirs = (
        side("ours", **job)["pgd-paper"],
        side("libraries", **job, batch=128)["pgd-paper"],
    )
    rows = [
        [
            name,
            f"{each['seconds']:.1f}",
            f"{theirs['seconds'] / each['seconds']:.1f}×",
            percents(each),
        ]
        for name, each in (("torchattacks, batch 128", theirs), ("bench", mine))
    ]
    show(
        f"pgd-paper on resnet18, {IMAGES:,} images, both in full",
        ["", "seconds", "speed", "accuracy"],
        rows,
    )


def models():
    zoo = read_zoo(Workspace())
    names = CHOSEN or SIX + [n for n, m in zoo.items() if n == "resnet50" or not m.shipped]
    rows, ratios = {threat: [] for threat in PGDS}, {threat: [] for threat in PGDS}
    for name in (name for name in names if zoo[name].card.dataset == "cifar10"):
        plain = libraries(name)
        job = {"model": name, "threats": PGDS, "images": IMAGES, "part": plain["part"]}
        mine, *unaided = (side("ours", **job, bfloat16=on) for on in BFLOAT16)
        for threat in PGDS:
            theirs = plain[threat]
            ratios[threat].append(
                [theirs["seconds"] / r[threat]["seconds"] for r in (mine, *unaided)]
            )
            times = (mine[threat]["seconds"], theirs["seconds"], theirs["art_seconds"])
            rows[threat].append(
                [name, *(f"{seconds:.1f}" for seconds in times)]
                + [f"{ratio:.1f}×" for ratio in ratios[threat][-1]]
                + [percents(mine[threat]), percents(theirs), f"{plain['batch']}, {plain['part']}"]
            )
        print(*(rows[threat][-1] for threat in PGDS), sep="\n", file=sys.stderr)
    header = ["model", "bench, s", "torchattacks, s", "ART, s", *SPEEDS]
    header += ["our accuracy", "plain accuracy", "plain batch, images"]
    for threat in PGDS:
        means = [f"{statistics.geometric_mean(r):.1f}×" for r in zip(*ratios[threat], strict=True)]
        last = ["geometric mean", "", "", "", *means, "", "", ""]
        show(f"{threat}, {IMAGES:,} images", header, [*rows[threat], last])


def whole():
    plain, rows = sum(plain_job(model, IMAGES) for model in SIX), []
    for options in ("", "--workers 2"):
        seconds, peak = command_line(f"--models {','.join(SIX)} --images {IMAGES} {options}")
        cells = [f"{seconds:.0f}", f"{plain:.0f}", f"{plain / seconds:.1f}×", f"{peak:.1f}"]
        rows.append([options or "default", *cells])
    header = ["options", "bench, s", "plain, s", "speed", "largest process, GB"]
    show(f"A whole run of the six ResNet-18s, {IMAGES:,} images", header, rows)


def sizes():
    rows = []
    for images in (100, 1000, 10_000):
        plain = plain_job("resnet18", images)
        seconds, peak = command_line(f"--models resnet18 --images {images}")
        with tempfile.TemporaryDirectory() as scratch:
            api = side(
                "through_api", models="resnet18", images=images, workspace=scratch, device=DEVICE
            )
        times = [f"{each:.1f}" for each in (seconds, api, plain)]
        rows.append([f"{images:,}", *times, f"{plain / seconds:.1f}×", f"{peak:.2f}"])
    header = ["images", "command line, s", "API, s", "plain, s", "speed", "peak GB"]
    show("A whole run of resnet18", header, rows)


def training():
    rows = []
    for name in ("resnet18", "resnet18-cbam"):
        rounds = [
            [min(side("plain_epoch", model=name, workers=workers) for workers in LOADER_WORKERS)]
            + [side("our_epoch", model=name, bfloat16=on) for on in BFLOAT16]
            for _ in range(EPOCH_ROUNDS)
        ]
        plain, *mine = map(statistics.median, zip(*rounds, strict=True))
        ratios = [f"{plain / seconds:.1f}×" for seconds in mine]
        rows.append([name, f"{mine[0]:.3g}", f"{plain:.3g}", *ratios])
    show("A training epoch", ["model", "bench, s", "plain, s", *SPEEDS], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (headline, models, whole, sizes, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--workspace", help="holds more models to time")
    parser.add_argument("--models", type=lambda names: names.split(","))
    parser.add_argument("--device", choices=SIZES, default="cpu")
    options = parser.parse_args()
    DEVICE = os.environ["BENCH_SPEED_DEVICE"] = options.device
    CHOSEN = options.models
    IMAGES, PART, LOADER_WORKERS, EPOCH_ROUNDS = SIZES[DEVICE]
    # Many CPUs lack bfloat16; every recent GPU has it.
    BFLOAT16 = (True, False) if DEVICE == "cpu" else (True,)
    SPEEDS = ["speed", "without bfloat16"][: len(BFLOAT16)]
    with tempfile.TemporaryDirectory() as empty:
        os.environ["BENCH_WORKSPACE"] = options.workspace or empty
        for part in options.parts or parts:
            parts[part]()
