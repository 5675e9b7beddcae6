"""How long the reading commands take, on simulated runs of 18 and 200 models on 10,000 images.

python tests/speed/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmark.evaluation.results import Outcomes
from benchmark.store.outcomes import write_outcomes
from benchmark.store.runs import Series, read_run, save_run
from benchmark.workspace.layers import Workspace


def simulate(workspace, name, count):
    rng, zoo = np.random.default_rng(count), read_run(workspace, "zoo")
    (section,), entries = zoo.sections, []
    for model in range(count):
        outcomes = {}
        for title, threat in section.threats.items():
            key, files = rng.bytes(12).hex(), []
            for start in range(0, 10_000, 1000):
                strength = rng.random(1000)
                correct = strength[:, None, None] > np.tile([[0.3], [0.5], [0.8]], threat.repeats)
                block = Outcomes(np.zeros(1000, int), strength > 0.14, correct)
                files.append(write_outcomes(workspace, key, start, block, threat, {}))
            outcomes[title] = Series(key=key, files=files)
        fields = {"name": f"m{model}", "baseline": "m0", "outcomes": outcomes}
        entries.append(section.entries[0].model_copy(update=fields))
    sections = (section.model_copy(update={"entries": tuple(entries)}),)
    run = zoo.model_copy(update={"name": name, "sections": sections})
    save_run(workspace, run, name, replace=False)


def measure(arguments, folder):
    command, started = [sys.executable, "-m", "benchmark", *arguments.split()], time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        simulate(Workspace(folder), "of-18", 18)
        simulate(Workspace(folder), "of-200", 200)
        print("| command | seconds, best of 3 | peak GB |\n| --- | ---: | ---: |")
        for arguments in (
            "--help",
            "models",
            "leaderboard of-18",
            "compare of-18 of-18",
            "leaderboard of-200",
        ):
            seconds, peak = min(measure(arguments, folder) for _ in range(3))
            print(f"| `bench {arguments}` | {seconds:.2f} | {peak:.2f} |")
