"""Killing `bench` at random moments and checking what it leaves. CI tries a few; for more:

python tests/faults.py 50
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from small_models import MODEL_FILE, trained_net

from benchmark.store.outcomes import read_outcomes
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo

REGISTER = (
    "register net.pt --arch net.py:Net --dataset digits --normalize none --baseline {0} --name {0}"
)
COMMANDS = {
    "register": REGISTER.format("new"),
    "run": "run --models mine --name kept",
    "train": "train --dataset digits --arch resnet18 --epochs 3 --name trained",
}
# Imports first, then says so, so that the random moment falls within the real work.
CHILD = """
import sys, sklearn.datasets, benchmark.api, benchmark.zoo.register, benchmark.training.train
import benchmark.running.measuring, benchmark.evaluation.cross_check as art
import benchmark.running.run, benchmark.running.executors, benchmark.report.boards
from benchmark.cli.main import main
"run" in sys.argv and art._art()
print(flush=True)
try:
    main()
finally:
    sys.stdout.flush()
    __import__("os").close(1)
"""


def start(command, folder):
    process = subprocess.Popen(
        [sys.executable, "-c", CHILD, *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    process.stdout.readline()
    return process


def finish(command, folder):
    """The seconds that the work took, and what it said."""
    with start(command, folder) as process:
        began = time.monotonic()
        process.stdout.read()
        seconds, said = time.monotonic() - began, process.stderr.read()
    assert process.returncode == 0, said
    return seconds, said


def prepare(folder):
    folder.mkdir()
    (folder / "net.py").write_text(MODEL_FILE)
    torch.save(trained_net().state_dict(), folder / "net.pt")
    finish(REGISTER.format("mine"), folder)


def contents(folder):
    """The workspace's models and outcomes, without times. Raises if any is not whole."""
    workspace, found = Workspace(folder), {}
    for name, model in read_zoo(workspace).items():
        found[name] = model.identity
    for path in folder.glob("results/outcomes/*/*.parquet"):
        read_outcomes(workspace, path.parent.name, path.name)
        table, start = pd.read_parquet(path).to_json(), path.name.partition("-")[0]
        assert found.setdefault((path.parent.name, start), table) == table
    for path in folder.glob("results/runs/*.json"):
        found[path.name] = len(json.loads(path.read_text())["sections"])
    return found


def kill_and_rerun(command, template, scratch, shares):
    whole = shutil.copytree(template, scratch / "whole")
    seconds, _ = finish(command, whole)
    expected = contents(whole)
    for index, share in enumerate(shares):
        folder = shutil.copytree(template, scratch / str(index))
        with start(command, folder) as process:
            time.sleep(share * seconds)
            process.kill()
        left, finished = contents(folder), set(folder.glob("results/outcomes/*/*.parquet"))
        assert left.items() <= expected.items()
        if "new" not in left:
            _, said = finish(command, folder)
            assert not finished or f"{len(finished)} reused" in said
        assert contents(folder) == expected
        yield share * seconds, len(left)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        prepare(template := Path(temporary, "template"))
        for kind, command in COMMANDS.items():
            moments = [random.uniform(0, 1.05) for _ in range(-(-int(sys.argv[1]) // 3))]
            for moment, held in kill_and_rerun(command, template, Path(temporary, kind), moments):
                print(f"{kind}: killed at {moment:.2f} s, holding {held} items: whole", flush=True)
