import copy
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import pytest
import torch
from small_models import Wrapped, digits, prepare, trained_net
from torch import nn

from benchmark import api
from benchmark.classifiers.gradients import input_gradient_and_margins
from benchmark.evaluation.isolation import isolated
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.hardware.determinism import exact_float32, seeded
from benchmark.hardware.device import choose_device
from benchmark.speed.cuda_graphs import Replayed
from benchmark.training import loop, train
from benchmark.training.recipe import RECIPES

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

OPERATIONS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn"]
OPERATIONS += ["mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]
CALLERS_SETTINGS = [
    "pass",
    "backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = True",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "backends.fp32_precision = 'tf32'",
    "backends.cudnn.fp32_precision = 'tf32'",
    "backends.mkldnn.fp32_precision = 'bf16'",
    *(
        f"backends.{name}.fp32_precision = '{'bf16' if 'mkldnn' in name else 'tf32'}'"
        for name in OPERATIONS
    ),
    "stack.enter_context(torch.autocast(device, torch.bfloat16))",
    "stack.enter_context(torch.autocast(device, torch.float16))",
    "torch.set_default_dtype(torch.float64)",
    "torch.set_default_dtype(torch.bfloat16)",
]


def precisions():
    return [attrgetter(name)(torch.backends).fp32_precision for name in OPERATIONS]


@contextmanager
def as_a_caller_set(setting, device):
    backends, before = torch.backends, precisions()
    try:
        with ExitStack() as stack:
            exec(setting, {"torch": torch, "backends": backends, "stack": stack, "device": device})
            yield
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
        for level in (backends, backends.cudnn, backends.mkldnn):
            level.fp32_precision = "none"
        for name, precision in zip(OPERATIONS, before, strict=True):
            attrgetter(name)(backends).fp32_precision = precision


class EveryOperation(nn.Module):
    """Wide enough for the kernels that round."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(64, 64, 3, bias=False), nn.Linear(128, 64, bias=False)
        self.rnn = nn.LSTM(64, 128, bias=False, batch_first=True)

    def forward(self, x):
        return self.head(self.rnn(self.conv(x).flatten(2).mT)[0][:, -1])


@pytest.mark.parametrize("setting", CALLERS_SETTINGS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_verdicts_are_true_float32_whatever_the_caller_set(device, setting):
    with seeded(0, choose_device("cpu")):
        net, pixels = EveryOperation(), torch.rand(64, 64, 5, 5)
    exact = copy.deepcopy(net).double()(pixels.double())
    pixels, labels = pixels.to(device), exact.argmax(1).to(device)
    with as_a_caller_set(setting, device):
        before = precisions(), torch.get_default_dtype()
        with isolated(0, choose_device(device)):
            assert set(precisions()) == {"ieee"} and torch.get_default_dtype() == torch.float32
            scores = prepare(net, pixels, labels, fast=False).scores(pixels)
        assert (precisions(), torch.get_default_dtype()) == before
    assert scores.dtype == torch.float32
    assert (scores.cpu() - exact).abs().max() < 2e-5 * exact.abs().max()  # TF32 is off by more


def test_an_inherited_precision_is_still_inherited_afterwards():
    with as_a_caller_set("backends.fp32_precision = 'tf32'", "cpu"):
        with exact_float32(choose_device("cpu")):
            pass
        torch.backends.fp32_precision = "ieee"
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"


@needs_gpu
def test_tf32_would_fail_the_test_of_verdicts():
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no TF32")
    net, pixels = EveryOperation(), torch.rand(64, 64, 5, 5)
    exact = copy.deepcopy(net).double()(pixels.double())
    with as_a_caller_set("backends.fp32_precision = 'tf32'", "cuda"):
        scores = net.cuda()(pixels.cuda())
    assert (scores.cpu() - exact).abs().max() > 2e-5 * exact.abs().max()


@needs_gpu
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (api.run("digits-resnet18-cbam", device=d, fresh=True) for d in ("cpu", "cuda"))
    cpu, gpu = (board.set_index("name").loc["digits-resnet18-cbam"] for board in (cpu, gpu))
    assert gpu["rank"] and gpu["clean"] == cpu["clean"]
    for threat in ("pgd-margin", "pgd", "pgd-paper", "gaussian"):
        assert gpu[f"{threat}:accuracy"] == pytest.approx(cpu[f"{threat}:accuracy"], abs=0.015)


@needs_gpu
def test_a_module_on_a_gpu_stays_there():
    model, state = Wrapped(trained_net()).cuda(), torch.cuda.get_rng_state()
    api.run(model, dataset="digits", normalize="none", protocol="quick.toml", baseline="model")
    assert all(parameter.is_cuda for parameter in model.parameters())
    assert torch.equal(torch.cuda.get_rng_state(), state)


@needs_gpu
@pytest.mark.parametrize("module", ["", "-se", "-sk", "-eca", "-cbam", "-sge"])
def test_replayed_gradients_equal_plain_ones(module):
    pixels, labels = (part.cuda() for part in digits())
    with exact_float32(choose_device()):
        model = api.load(f"digits-resnet18{module}")
        prepared = PreparedModel(model, choose_device(), pixels, labels, fast=True)
        assert (
            isinstance(prepared.searcher.quick.gradient_and_margins, Replayed)
            and prepared.searcher.is_coarse
        )
        rivals = (labels + 1) % 10
        parts = [slice(at, at + size) for at in (0, 100, 200) for size in (64, 16)]
        replayed = [
            prepared.searcher.quick.gradient_and_margins(pixels[part], labels[part], rivals[part])
            for part in parts
        ]
        for part, got in zip(parts, replayed, strict=True):
            torch.testing.assert_close(
                got,
                input_gradient_and_margins(
                    prepared.searcher.quick.model, pixels[part], labels[part], rivals[part]
                ),
            )


@needs_gpu
def test_a_model_that_waits_for_the_gpu_is_not_replayed():
    pixels, labels = (part.cuda() for part in digits())
    net = Wrapped(trained_net(), after=lambda x: x - x.max().item())
    with exact_float32(choose_device()):
        prepared = prepare(net, pixels, labels)
        assert not isinstance(prepared.searcher.quick.gradient_and_margins, Replayed)
        assert prepared.searcher.quick.gradient_and_margins(pixels, labels, (labels + 1) % 10)[
            0
        ].any()


def trained(architectures, folder, **options):
    options |= {"dataset": "digits", "epochs": 8, "device": "cuda", "workspace": folder}
    return {card.architecture: card for card in api.train(architectures, **options)}


@needs_gpu
def test_replayed_training_in_company_equals_plain_training_alone(monkeypatch):
    together = trained("resnet18,resnet18-sk,resnet18-cbam,resnet18-sge", "together")
    monkeypatch.setattr(Replayed, "__call__", lambda self, *inputs: self.work(*inputs))
    for name, card in together.items():
        assert card.origin.clean_accuracy > 0.8 and card.baseline == together["resnet18"].name
        assert trained(name, "alone")[name].sha256 == card.sha256


@needs_gpu
def test_resuming_on_a_gpu(monkeypatch):
    step = loop.Training.step

    def broken(training):
        if training.done == training.batches.per_epoch + 3:
            raise KeyboardInterrupt
        step(training)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            train,
            "choose_device",
            lambda name: replace(choose_device(name), seconds_between_saves=0),
        )
        patch.setattr(loop.Training, "step", broken)
        trained("resnet18", "resumed")
    assert list(Path("resumed/.bench").glob("*.pt"))
    assert trained("resnet18", "resumed") == trained("resnet18", "whole")


@needs_gpu
def test_adversarial_training_on_a_gpu():
    adversary = '\n[adversary]\neps = "8/255"\nsteps = 1\n'
    Path("adv.toml").write_text((RECIPES / "tiny.toml").read_text() + adversary)
    assert trained("resnet18", ".", recipe="adv.toml")["resnet18"].origin.clean_accuracy > 0.8


@needs_gpu
def test_two_workers_on_one_gpu_equal_one_process():
    options = {"device": "cuda", "protocol": "quick.toml", "fresh": True}
    alone, shared = (api.run("digits-resnet18-se", workers=n, **options) for n in (1, 2))
    assert alone["pgd:accuracy"].tolist() == shared["pgd:accuracy"].tolist()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_one_worker_per_gpu():
    board = api.run("digits-*", device="cuda:0,cuda:1", protocol="quick.toml")
    assert board["rank"].notna().all()
