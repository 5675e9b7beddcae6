import pytest
import torch
from small_models import Wrapped, trained_net

from benchmark import api
from benchmark.hardware import exact_float32

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_tf32_is_off_inside_and_restored_after():
    def settings():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    before = settings()
    with exact_float32():
        assert settings() == ("ieee", "ieee")
    assert settings() == before


@needs_gpu
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (api.run("digits-resnet18-cbam", device=d, fresh=True) for d in ("cpu", "cuda"))
    cpu, gpu = (board.set_index("name").loc["digits-resnet18-cbam"] for board in (cpu, gpu))
    assert gpu["rank"] and gpu["clean"] == cpu["clean"]
    for threat in ("pgd", "pgd-paper", "gaussian"):
        assert gpu[f"{threat}:accuracy"] == pytest.approx(cpu[f"{threat}:accuracy"], abs=0.015)


@needs_gpu
def test_a_module_on_a_gpu_stays_there():
    model, state = Wrapped(trained_net()).cuda(), torch.cuda.get_rng_state()
    api.run(model, dataset="digits", normalize="none", protocol="quick.toml", baseline="model")
    assert all(parameter.is_cuda for parameter in model.parameters())
    assert torch.equal(torch.cuda.get_rng_state(), state)


@needs_gpu
def test_training_on_a_gpu():
    (card,) = api.train("resnet18-sk", dataset="digits", epochs=3, device="cuda")
    assert card.origin.clean_accuracy > 0.8


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_one_worker_per_gpu():
    board = api.run("digits-*", device="cuda:0,cuda:1", protocol="quick.toml")
    assert board["rank"].notna().all()
