"""Each example in docs/protocols.md, run as written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from benchmark.datasets.catalog import find_dataset
from benchmark.store.runs import read_run
from benchmark.threats.methods import COMMON_CORRUPTIONS

PAGE = (Path(__file__).parents[1] / "docs/protocols.md").read_text(encoding="utf-8")


def follow(bench, heading):
    """What the section's commands print. A block that starts with a file's name is that file."""
    section, shown = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0], ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.S):
        if name := re.match(r"# (\S+)\n", code):
            Path(name[1]).write_text(code)
        elif language == "python":
            exec(code, names := {})
            assert names["board"]["rank"].notna().all()
            shown += bench("leaderboard").stdout
        else:
            for line in code.splitlines():
                shown += bench(*([word] for word in shlex.split(line)[1:])).stdout
    return " ".join(shown.split())


def test_the_examples_on_digits(bench, workspace):
    assert "gaussian" in follow(bench, "The right levels")
    assert len(read_run(workspace).options["--levels"].split(",")) == 3
    assert "95% bands" in follow(bench, "Curves") and Path("curve.png").exists()
    assert "success" in follow(bench, "Restarts and targets").lower()
    own = follow(bench, "Your own attack or corruption")
    assert all(threat in own for threat in ("one-step", "dim", "fade"))
    assert "Randomised: model" in follow(bench, "Randomised defences")


def test_the_corruptions_example_on_a_stand_in(bench, cifar, workspace, monkeypatch):
    images, folder = find_dataset("cifar10", workspace, cifar).images, Path("data/CIFAR-10-C")
    folder.mkdir(parents=True)
    Path("data/cifar-10-batches-py").symlink_to(next(cifar.rglob("test_batch")).parent)
    np.save(folder / "labels.npy", np.tile(images.labels[:6], 5))
    for name in COMMON_CORRUPTIONS:
        np.save(folder / name, np.concatenate([images.array[:6] // 2**at for at in range(5)]))
    monkeypatch.setenv("BENCH_DATA", "data")
    assert "mCE" in follow(bench, "Common corruptions")
    (board,) = bench.json("leaderboard")["boards"]
    for model in board["models"]:
        assert model["threats"]["fog"]["accuracy"]["1"] == pytest.approx(model["clean"])
