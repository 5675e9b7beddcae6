import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torchvision
from small_models import MODEL_FILE, QUICK_PROTOCOL, trained_net
from typer.testing import CliRunner

from benchmark.cli.main import app
from benchmark.datasets.corrupted import DOWNLOADS
from benchmark.workspace.layers import Workspace

CIFAR = os.environ.get("BENCH_DATA") and Path(os.environ["BENCH_DATA"]).resolve()
if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core, as have the commands that it starts
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("BENCH_SLOW"):
        pytest.skip("slow: set BENCH_SLOW=1")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test gets an empty workspace as its current folder, an empty cache and no download."""
    folder = tmp_path / "work space é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")
    for variable in ("BENCH_DATA", "BENCH_WORKSPACE", "FORCE_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    for source in (torchvision.datasets.CIFAR10, torchvision.datasets.CIFAR100):
        monkeypatch.setattr(source, "url", (tmp_path / "no-download").as_uri())
    for name, download in DOWNLOADS.items():
        monkeypatch.setitem(DOWNLOADS, name, replace(download, url=source.url))
    Path("quick.toml").write_text(QUICK_PROTOCOL)
    torch.manual_seed(0)


@pytest.fixture
def workspace():
    return Workspace()


@pytest.fixture
def cifar():
    if not CIFAR:
        pytest.skip("needs CIFAR-10: set BENCH_DATA")
    return CIFAR


class Bench:
    """The command line, in this process. Text is split at spaces; a path or [text] is not."""

    def invoke(self, *arguments):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [a])]
        words = [word[0] if isinstance(word, list) else str(word) for word in words]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    def __call__(self, *arguments):
        result = self.invoke(*arguments)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--format json").stdout)

    def quick(self, models, *arguments):
        """The one board of a run under the quick protocol."""
        (board,) = self.json("run --protocol quick.toml --models", models, *arguments)["boards"]
        return board | {"by_name": {model["name"]: model for model in board["models"]}}

    def error(self, *arguments):
        result = self.invoke(*arguments)
        assert result.exit_code == 1, result.output
        assert "Traceback" not in result.stderr
        return result.stderr

    def register(self, name="mine", *arguments, seed=0, baseline=None):
        """A small trained digits model from the user's own file, by default its own baseline."""
        if not Path("net.py").exists():
            Path("net.py").write_text(MODEL_FILE)
        torch.save(trained_net(seed).state_dict(), "net.pt")
        command = "register net.pt --arch net.py:Net --dataset digits --normalize none"
        return self(command, f"--name {name} --baseline {baseline or name}", *arguments)


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def snapshot():
    """Every file below the current folder, with its content."""
    return lambda: {p: p.read_bytes() for p in Path().rglob("*") if p.is_file()}
