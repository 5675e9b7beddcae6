"""bench against torchattacks and ART called plainly, on CIFAR-10. Needs BENCH_DATA and an idle CPU.

    python tests/speed/speed.py [headline] [models] [whole] [sizes] [training] [--workspace DIR]

With no part named, all run. Nothing is reused from the store. `models` and `whole` also time any
CIFAR-10 model that the workspace holds; see docs/performance.md.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark.report.formats import Output, Table
from benchmark.workspace import Workspace
from benchmark.zoo.catalog import read_zoo

SIX = [f"resnet18{module}" for module in ("", "-se", "-sk", "-eca", "-cbam", "-sge")]
PGDS = ("pgd-paper", "pgd")
IMAGES, PART = 1000, 128


def side(function, **arguments):
    command = [
        sys.executable,
        Path(__file__).with_name("sides.py"),
        function,
        json.dumps(arguments),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def command_line(arguments):
    """The seconds and the peak gigabytes of a `bench run --fresh`, with start-up and checks."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "benchmark", "run", "--fresh", "--workspace", scratch]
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


def plain_job(model, images=IMAGES):
    """The seconds for the `standard` protocol and a cross-check, leaving out start-up."""
    attacks = sum(libraries(model)[threat]["seconds"] for threat in PGDS)
    return (attacks + extras(model)["noise"]) * images / IMAGES + extras(model)["cross_check"]


def show(title, header, rows):
    print(Output(lambda: [Table(title, header, rows)], list, list).text("markdown"), flush=True)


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
        "pgd-paper on resnet18, 1,000 images, both in full",
        ["", "seconds", "speed", "accuracy"],
        rows,
    )


def models():
    zoo = read_zoo(Workspace())
    names = SIX + [n for n, m in zoo.items() if n == "resnet50" or not m.shipped]
    rows, ratios = {threat: [] for threat in PGDS}, {threat: [] for threat in PGDS}
    for name in (name for name in names if zoo[name].card.dataset == "cifar10"):
        plain = libraries(name)
        job = {"model": name, "threats": PGDS, "images": IMAGES, "part": plain["part"]}
        mine, unaided = side("ours", **job), side("ours", **job, bfloat16=False)
        for threat in PGDS:
            theirs = plain[threat]
            ratios[threat].append(
                [theirs["seconds"] / r[threat]["seconds"] for r in (mine, unaided)]
            )
            times = (mine[threat]["seconds"], theirs["seconds"], theirs["art_seconds"])
            rows[threat].append(
                [name, *(f"{seconds:.1f}" for seconds in times)]
                + [f"{ratio:.1f}×" for ratio in ratios[threat][-1]]
                + [percents(mine[threat]), percents(theirs), f"{plain['batch']}, {plain['part']}"]
            )
        print(*(rows[threat][-1] for threat in PGDS), sep="\n", file=sys.stderr)
    header = ["model", "bench, s", "torchattacks, s", "ART, s", "speed", "without bfloat16"]
    header += ["our accuracy", "plain accuracy", "plain batch, images"]
    for threat in PGDS:
        means = [f"{statistics.geometric_mean(r):.1f}×" for r in zip(*ratios[threat], strict=True)]
        last = ["geometric mean", "", "", "", *means, "", "", ""]
        show(f"{threat}, 1,000 images", header, [*rows[threat], last])


def whole():
    plain, rows = sum(map(plain_job, SIX)), []
    for options in ("", "--workers 2"):
        seconds, peak = command_line(f"--models {','.join(SIX)} --images {IMAGES} {options}")
        cells = [f"{seconds:.0f}", f"{plain:.0f}", f"{plain / seconds:.1f}×", f"{peak:.1f}"]
        rows.append([options or "default", *cells])
    header = ["options", "bench, s", "plain, s", "speed", "largest process, GB"]
    show("A whole run of the six ResNet-18s, 1,000 images", header, rows)


def sizes():
    rows = []
    for images in (100, 1000, 10_000):
        plain = plain_job("resnet18", images)
        seconds, peak = command_line(f"--models resnet18 --images {images}")
        with tempfile.TemporaryDirectory() as scratch:
            api = side("through_api", models="resnet18", images=images, workspace=scratch)
        times = [f"{each:.1f}" for each in (seconds, api, plain)]
        rows.append([f"{images:,}", *times, f"{plain / seconds:.1f}×", f"{peak:.2f}"])
    header = ["images", "command line, s", "API, s", "plain, s", "speed", "peak GB"]
    show("A whole run of resnet18", header, rows)


def training():
    rows = []
    for name in ("resnet18", "resnet18-cbam"):
        plain = min(side("plain_epoch", model=name, workers=workers) for workers in (0, 1))
        mine, unaided = (side("our_epoch", model=name, bfloat16=on) for on in (True, False))
        ratios = [f"{plain / seconds:.1f}×" for seconds in (mine, unaided)]
        rows.append([name, f"{mine:.1f}", f"{plain:.1f}", *ratios])
    show("A training epoch", ["model", "bench, s", "plain, s", "speed", "without bfloat16"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (headline, models, whole, sizes, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--workspace", help="holds more models to time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        os.environ["BENCH_WORKSPACE"] = options.workspace or empty
        for part in options.parts or parts:
            parts[part]()
