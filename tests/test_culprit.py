"""An error names whoever is at fault: the user's file and line, or bench itself."""

from pathlib import Path

import pytest
import torch
from small_models import MODEL_FILE, Wrapped, trained_net

from benchmark import api

RUN = "run --protocol quick.toml --images 50 --models"
REGISTER = "register net.pt --name other --arch bad.py:Net --dataset digits --normalize none"
FORWARD = "return self.head(self.features(x))"


def line_of(text, marker="# here"):
    return next(at for at, line in enumerate(text.splitlines(), 1) if marker in line)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("from torch import nn", "import no_such_package  # here", "ModuleNotFoundError"),
        ("super().__init__()", "super().__init__(); len(3)  # here", "TypeError"),
        (FORWARD, "return self.head(x)  # here", "RuntimeError"),
        (FORWARD, "return self.hed(x)  # here", "AttributeError"),
        (FORWARD, f"assert len(x) <= 8  # here\n        {FORWARD}", "AssertionError"),
    ],
    ids=["import", "build", "inside torch", "forward", "large batches"],
)
def test_a_fault_at_registration_gives_the_users_file_and_line(bench, old, new, cause):
    torch.save(trained_net().state_dict(), "net.pt")
    Path("bad.py").write_text(text := MODEL_FILE.replace(old, new))
    error = bench.error(REGISTER)
    assert f"at bad.py, line {line_of(text)}: {cause}" in error and "--arch-arg" not in error


@pytest.mark.parametrize("options", ["", "--workers 2"])
def test_a_fault_under_attack_gives_the_line_in_the_users_neighbour_file(
    bench, monkeypatch, options
):
    Path("guard.py").write_text("def guard(x):\n    assert (x * 16 % 1 == 0).all()\n    return x")
    guarded = MODEL_FILE.replace("features(x)", "features(guard(x))")
    Path("net.py").write_text(f"from guard import guard\n{guarded}")
    bench.register()
    monkeypatch.setenv("BENCH_DEBUG", "1")
    said = bench.invoke(RUN, "mine", options).stderr
    assert "mine: The model failed at guard.py, line 2: AssertionError" in said
    assert "Traceback" in said and "in guard" in said


def test_a_module_in_memory_gives_its_own_line():
    def failing(x):
        return x if (x * 16 % 1 == 0).all() else x[9999]

    line = failing.__code__.co_firstlineno + 1
    options = {"dataset": "digits", "normalize": "none", "baseline": "model", "images": 50}
    with pytest.raises(api.BenchError, match=f"test_culprit.py, line {line}: IndexError"):
        api.run(Wrapped(trained_net(), before=failing), **options)


@pytest.mark.parametrize(
    ("ours", "command"),
    [
        ("evaluation.corrupting.add_noise", f"{RUN} mine"),
        ("evaluation.attack_state.AttackState.judge", f"{RUN} mine"),
        ("leaderboard.board.section_errors", "leaderboard"),
        ("zoo.fitting.choose_weights", REGISTER.replace("bad.py", "net.py")),
    ],
)
def test_our_own_bug_is_never_put_on_the_model(bench, monkeypatch, ours, command):
    bench.register()
    monkeypatch.setattr(f"benchmark.{ours}", lambda *_, **__: {}["planted"])
    error = bench.error(command)
    assert "A bug in bench, at benchmark/" in error and "KeyError: 'planted'" in error
    assert "model failed" not in error
    monkeypatch.setenv("BENCH_DEBUG", "1")
    assert "Traceback" in bench.invoke(command).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x.mean(9)", "at gate.py, line 4: IndexError"),
        ("return x[9999] if self.training else x", "at gate.py, line 4: IndexError"),
        ("return x[:, :3]", "must return one of the same shape"),
    ],
)
def test_a_fault_in_a_users_attention_module(bench, body, message):
    head = "import torch\nclass Gate(torch.nn.Identity):\n    def forward(self, x):\n"
    Path("gate.py").write_text(f"{head}        {body}")
    assert message in bench.error("train --dataset digits --arch resnet18 --attention gate.py:Gate")
