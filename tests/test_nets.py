import pytest
import torch
from timm.layers import EcaModule, SEModule
from torch import nn

from benchmark.nets.architectures import ARCHITECTURES
from benchmark.nets.attention import ATTENTION
from benchmark.nets.resnet import STEMS, ResNet


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet50-se", 28_088_024),
        ("resnet50-eca", 25_557_118),
        ("resnet50-cbam", 28_089_624),
        ("resnet50-sge", 25_559_080),
        ("resnet50-simam", 25_557_032),
    ],
)
def test_parameter_counts_are_the_published_ones(name, published):
    with torch.device("meta"):
        network = ResNet(*ARCHITECTURES[name], classes=1000)
    assert sum(parameter.numel() for parameter in network.parameters()) == published


@pytest.mark.parametrize("channels", [16, 64, 256, 2048])
@pytest.mark.parametrize(("name", "reference"), [("se", SEModule), ("eca", EcaModule)])
def test_modules_equal_timms_with_the_same_weights(name, reference, channels):
    ours, theirs = ATTENTION[name](channels), reference(channels)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        mine.data = other.data.reshape(mine.shape)
    x = torch.randn(3, channels, 5, 4)
    torch.testing.assert_close(ours(x), theirs(x))


def test_sge_follows_the_papers_equations():
    module, x = ATTENTION["sge"](8), torch.randn(1, 8, 3, 5)
    nn.init.normal_(module.weight)
    for group, features in enumerate(x[0].split(4)):
        c = torch.einsum("c,chw->hw", features.mean((1, 2)), features)
        a = (c - c.mean()) / (c.std(correction=0) + 1e-5) * module.weight[group] + 1
        torch.testing.assert_close(module(x)[0].split(4)[group], features * a.sigmoid())


def test_cbam_follows_the_papers_equations():
    module, x = ATTENTION["cbam"](8).eval(), torch.randn(2, 8, 4, 5)
    pooled = nn.functional.avg_pool2d(x, (4, 5)), nn.functional.max_pool2d(x, (4, 5))
    refined = x * sum(module.mlp(each[:, :, 0, 0]) for each in pooled).sigmoid().view(2, 8, 1, 1)
    maps = torch.stack([refined.amax(1), refined.sum(1) / 8], 1)
    torch.testing.assert_close(module(x), refined * module.spatial(maps).sigmoid())


def test_sk_mixes_its_branches_by_a_softmax():
    module, x = ATTENTION["sk"](8).eval(), torch.randn(2, 8, 4, 4)
    branches = torch.stack([module.near(x), module.wide(x)], 1).relu()
    weights = module.select(branches.sum(1).mean((2, 3))).view(2, 2, 8, 1, 1).softmax(1)
    torch.testing.assert_close(module(x), (branches * weights).sum(1))


@pytest.mark.parametrize("stem", STEMS)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_logits_and_input_gradients_are_finite(name, stem):
    network = ResNet(*ARCHITECTURES[name], width=4, stem=stem)
    for training in (True, False):
        x = torch.rand(2, 3, 32, 32, requires_grad=True)
        logits = network.train(training)(x)
        (gradient,) = torch.autograd.grad(logits[:, 0].sum(), x)
        assert logits.shape == (2, 10)
        assert logits.isfinite().all() and gradient.isfinite().all() and gradient.any()
