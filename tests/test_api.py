import inspect
import logging
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from small_models import Wrapped, digits, trained_net

from benchmark import api
from benchmark.cli.main import app

OPTIONS = {"dataset": "digits", "normalize": "none", "protocol": "quick.toml", "baseline": "model"}


def test_a_module_gives_what_its_registered_file_gives(bench):
    bench.register()
    from_file = api.run("mine", protocol="quick.toml")
    in_memory = api.run(trained_net(), **OPTIONS)
    same = [column for column in from_file if column not in ("name", "baseline")]
    pd.testing.assert_frame_equal(from_file[same], in_memory[same])
    pd.testing.assert_frame_equal(api.leaderboard(), in_memory)
    assert "mine" in api.models()["name"].tolist()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_callers_model_and_state_are_left_as_they_were(mode):
    net = trained_net().double().train()
    net.features[1].eval()
    net.head.bias.requires_grad_(False)
    net.kept = net.head.weight * 2  # deepcopy refuses this

    def state():
        return (
            [(type(m), m.training, len(m._forward_hooks)) for m in net.modules()],
            [(p.requires_grad, p.dtype, p.stride(), p.grad.tolist()) for p in net.parameters()],
            {key: value.tolist() for key, value in net.state_dict().items()},
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
            (torch.get_num_threads(), torch.is_grad_enabled(), torch.backends.cudnn.allow_tf32),
            (logging.root.level, list(logging.root.handlers)),
        )

    for parameter in net.parameters():
        parameter.grad = torch.ones_like(parameter)
    with mode():
        before = state()
        board = api.run(net, images=50, **OPTIONS)
        assert state() == before
    assert board["rank"].tolist() == [1] and board["pgd:32/255"][0] < 0.6


def test_importing_art_leaves_logging_alone():
    code = """
import logging
logging.basicConfig(filename="log.txt", filemode="w", level=logging.WARNING)
from benchmark.evaluation.cross_check import _art
_art()
logging.warning("still here")
assert not logging.getLogger("tests").handlers
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "still here" in Path("log.txt").read_text()


def test_a_module_in_memory_is_never_taken_for_an_earlier_one():
    model = Wrapped(trained_net())
    first = api.run(model, images=100, **OPTIONS)
    model.before = lambda x: x * 0.6
    assert api.run(model, images=100, **OPTIONS)["pgd:accuracy"][0] != first["pgd:accuracy"][0]


def test_normalisation_must_be_stated_for_a_module():
    with pytest.raises(api.BenchError, match="usual choices"):
        api.run(trained_net(), dataset="digits")


def test_a_loaded_model_has_its_cards_accuracy():
    model, (pixels, labels) = api.load("digits-resnet18-se"), digits()
    assert not model.training
    assert torch.equal(model(pixels), model.network((pixels - model.mean) / model.std))
    assert int((model(pixels).argmax(1) == labels).sum()) == 593  # 99.00% of 599
    with pytest.raises(api.BenchError, match="Did you mean 'resnet18'"):
        api.load("resnet1")


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda c: c.callback.__name__)
def test_every_option_of_a_command_is_a_typed_keyword_of_the_api(command):
    keywords = inspect.signature(getattr(api, command.callback.__name__)).parameters
    options = inspect.signature(command.callback).parameters.keys() - {"form"}
    assert {{"arch_arg": "arch_args"}.get(option, option) for option in options} <= keywords.keys()
    for keyword in keywords.values():
        assert keyword.kind is not keyword.VAR_KEYWORD and keyword.annotation is not keyword.empty


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown", "latex"])
def test_a_notebook_gets_the_text_that_the_command_line_prints(bench, form):
    printed = bench("leaderboard published --details --format", form).stdout
    assert api.results.leaderboard("published", details=True).text(form) == printed


def test_a_dry_run_and_the_regression_gate_from_a_notebook():
    assert set(api.run("resnet18", dry_run=True)["to_measure"]) == {0}
    assert "zoo" in api.runs()["name"].tolist()
    assert api.compare("zoo", "zoo", fail_on_regression=True).attrs["regressions"] == []
    with pytest.raises(api.BenchError, match="cannot be ruled out"):
        api.compare("published", "zoo", fail_on_regression=True)
