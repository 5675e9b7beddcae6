import copy
import random

import pytest
import torch
from timm.layers import EcaModule, SEModule
from torch import nn

from benchmark.nets.architectures import ARCHITECTURES
from benchmark.nets.attention import ATTENTION
from benchmark.nets.fast_conv import use_fast_convs
from benchmark.nets.narrow import channel_max, channel_mean, gate_pixels, spatial_mean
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


@pytest.mark.parametrize("seed", range(200))
def test_a_fast_convolution_is_the_same_convolution(seed):
    pick = random.Random(seed).choice
    groups, kernel, dilation = pick([1, 1, 2, 4, 6, 8]), pick([1, 3, 7]), pick([1, 2])
    plain = nn.Conv2d(
        groups * pick([1, 2, 4, 16]),
        groups * pick([1, 3]),
        kernel,
        pick([1, 2]),
        dilation * (kernel // 2) + pick([0, 1]),
        dilation,
        groups,
        bias=pick([True, False]),
    ).double()
    assert_same_when_fast(plain, pick([1, 2, 4, 5]), pick([1, 2, 6]))


@pytest.mark.parametrize("kernel", [1, 3, 5, 7])
@pytest.mark.parametrize("size", [(8, 12), (7, 8), (4, 4), (2, 10)])
def test_a_fast_stem_is_the_same_stem(kernel, size):
    assert_same_when_fast(nn.Conv2d(3, 5, kernel, 2, kernel // 2).double(), *size)


@pytest.mark.parametrize("dilation", [(2, 2), (1, 3)])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (4, 4), (3, 5)])
def test_a_fast_dilated_branch_is_the_same_branch(dilation, size):
    assert_same_when_fast(nn.Conv2d(12, 6, 3, 1, dilation, dilation, groups=3).double(), *size)


@pytest.mark.parametrize("size", [(16, 16), (3, 9), (17, 16)])
def test_a_fast_gate_is_the_same_gate(size):
    assert_same_when_fast(nn.Conv2d(2, 1, 7, padding=3).double(), *size)


@pytest.mark.parametrize("channels", [4, 16, 32])
@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (spatial_mean, lambda x: x.mean((2, 3))),
        (channel_mean, lambda x: x.mean(1)),
        (channel_max, lambda x: x.max(1).values),
        (lambda x: gate_pixels(x, x[:, :1]), lambda x: x * x[:, :1]),
    ],
)
def test_the_narrow_forms_give_the_plain_values_and_gradients(ours, plain, channels):
    # Small whole numbers and powers of two, so that bfloat16 is exact.
    x = torch.randint(-2, 3, (3, channels, 4, 2)).bfloat16().requires_grad_()
    slope = torch.randint_like(plain(x), -2, 3)
    got, expected = ((f(x), *torch.autograd.grad(f(x), x, slope)) for f in (ours, plain))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def assert_same_when_fast(plain, height, width):
    fast = copy.deepcopy(plain)
    use_fast_convs(fast)
    x = torch.randn(3, plain.in_channels, height, width).double().requires_grad_()
    for after in (nn.Identity(), nn.ReLU(inplace=True)):
        results = [
            (conv(x), *torch.autograd.grad(after(conv(x)).square().sum(), (x, *conv.parameters())))
            for conv in (plain, fast)
        ]
        torch.testing.assert_close(*results)
