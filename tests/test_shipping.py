"""Pulling a release into a checkout that is also a workspace."""

import shutil
import subprocess
from pathlib import Path

import pytest

from benchmark.messages.errors import BenchError
from benchmark.workspace.layers import SHIPPED_ROOT
from ship import require_safe_to_pull


def git(folder, command):
    author = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false"
    return subprocess.run(["git", *f"{author} {command}".split()], cwd=folder, capture_output=True)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    "pattern", ["models/{}.toml", "checkpoints/{}.safetensors", "results/runs/{}.json"]
)
@pytest.mark.parametrize(("name", "is_kept"), [("resnet101", False), ("zoo-resnet101", True)])
def test_only_a_name_at_which_a_pull_stops_can_ship(pattern, name, is_kept):
    file, ours, theirs = pattern.format(name), Path("ours"), Path("theirs")
    git(".", "init ours")
    shutil.copy(SHIPPED_ROOT / ".gitignore", ours)
    git(ours, "add .gitignore")
    git(ours, "commit -m first")
    git(".", "clone ours theirs")
    write(theirs / file, "the user's")
    write(ours / file, "shipped")
    if is_kept:
        require_safe_to_pull([file], ours)
    else:
        with pytest.raises(BenchError, match=f"overwrite a user's {file}"):
            require_safe_to_pull([file], ours)

    git(ours, f"add --force {file}")
    git(ours, "commit -m second")
    assert (git(theirs, "pull --ff-only").returncode != 0) == is_kept
    assert (theirs / file).read_text() == ("the user's" if is_kept else "shipped")
