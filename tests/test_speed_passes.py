"""Each pass keeps the function, in our networks and in one written as users write theirs."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from small_models import digits, prepare
from torch import nn
from torch.nn import functional as F

from benchmark.hardware.device import choose_device
from benchmark.nets.attention import ATTENTION
from benchmark.nets.resnet import ResNet
from benchmark.speed import integer_relu
from benchmark.speed.passes import BFLOAT16, PASSES, apply_passes, passes_for

CONV_PASSES = ("matrix-convs", "linear-shortcuts", "halving-gradients", "merged-groups")


class UsersNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16)
        self.pool, self.gate = nn.AdaptiveAvgPool2d(1), nn.Conv2d(2, 1, 7, padding=3)
        self.grouped, self.down = nn.Conv2d(16, 16, 3, 1, 1, groups=4), nn.Conv2d(16, 40, 1, 2)
        self.fc = nn.Linear(44, 10)

    def forward(self, x):
        x = F.relu(self.norm(self.stem(x)))
        x = x * torch.sigmoid(self.pool(x))
        peak, _ = torch.max(x, dim=1, keepdim=True)
        x = self.gate(torch.cat([torch.max(x, 1)[0].unsqueeze(1), x.mean(1, True)], 1)) * x + peak
        x = self.grouped(x)
        groups = x.view(x.size(0), 4, 4, x.size(2), x.size(3)).sum(dim=2).amax((2, 3))
        return self.fc(torch.cat([torch.mean(self.down(x), dim=[-1, -2]), groups], 1))


NETWORKS = {"users": UsersNet} | {
    name: lambda name=name: ResNet(18, ATTENTION[name], width=8, stem="compact")
    for name in ATTENTION
}


def values_and_gradients(network, weights, x):
    x = x.clone().requires_grad_()
    out = network(x)
    return out, *torch.autograd.grad(out.square().sum(), (x, *weights), materialize_grads=True)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("training", [False, True], ids=["search", "training"])
def test_each_pass_and_all_together_keep_values_and_gradients(network, training):
    plain, x = NETWORKS[network]().double(), torch.randn(3, 3, 16, 16).double()
    for weight in plain.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    plain(x)  # moves the batch statistics
    exact = [name for name in PASSES if name != BFLOAT16]
    for names in [*([name] for name in exact), exact]:
        pair = [copy.deepcopy(plain).requires_grad_(training).eval() for _ in range(2)]
        fast = apply_passes(pair[1], names, x[:2], training=training).train(training)
        weights = [list(each.parameters()) * training for each in pair]
        expected = values_and_gradients(pair[0].train(training), weights[0], x)
        got = values_and_gradients(fast, weights[1], x)
        torch.testing.assert_close(got, expected, msg=lambda text, names=names: f"{names}: {text}")
        if training:  # which goes on in the network's own weights and statistics
            torch.testing.assert_close(*(each.state_dict() for each in pair))


@pytest.mark.parametrize("training", [False, True], ids=["search", "training"])
def test_bfloat16_keeps_the_function_to_its_precision(training):
    plain, x = UsersNet().eval(), torch.randn(3, 3, 16, 16)
    fast = apply_passes(copy.deepcopy(plain), PASSES, x, training=training)
    torch.testing.assert_close(fast(x).float(), plain(x), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_finds_its_pattern_in_a_users_network(name):
    def operators(names):
        x = torch.randn(64, 3, 16, 16, requires_grad=True)
        fast = apply_passes(UsersNet().eval(), names, x)
        with torch.profiler.profile(record_shapes=True) as profile:
            fast(x).sum().backward()
        return {(e.name, str(e.input_shapes)) for e in profile.events()}

    beside = {BFLOAT16} if name == "integer-relu" else set()
    assert operators({name, *beside}) != operators(beside)


@pytest.mark.parametrize("channels", [4, 16, 32])
@pytest.mark.parametrize(
    "plain",
    [
        lambda x: x.mean((2, 3)),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: x.mean(1),
        lambda x: x.max(1).values,
        lambda x: x.max(1).values * x.max(1).indices,
        lambda x: x * x[:, :1],
        lambda x: x * x.unflatten(1, (2, -1)).sum(2).repeat_interleave(x.shape[1] // 2, 1),
        lambda x: x * x.unflatten(1, (-1, 2)).sum(2).repeat_interleave(2, dim=1),
    ],
)
def test_narrow_bfloat16_maps_give_the_plain_values_and_gradients(plain, channels):
    # Small whole numbers and powers of two, so that bfloat16 is exact.
    x = torch.randint(-1, 2, (3, channels, 4, 2)).bfloat16().requires_grad_()
    network = type("Net", (nn.Module,), {"forward": lambda self, x: plain(x)})()
    fast = apply_passes(network, ["spatial-sums", "pooled-maxima", "group-products"], x)
    slope = torch.randint_like(plain(x), -2, 3)
    got, expected = ((f(x), *torch.autograd.grad(f(x), x, slope)) for f in (fast, plain))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_a_users_attention_module_is_not_frozen_by_tracing_in_training():
    class Counting(nn.Identity):
        calls = 0

        def forward(self, x):
            Counting.calls += 1
            return x

    x = torch.rand(2, 3, 8, 8)
    fast = apply_passes(ResNet(18, Counting, width=4).eval(), PASSES, x, training=True)
    Counting.calls = 0
    fast(x)
    assert Counting.calls == 8


@pytest.mark.parametrize("module", ATTENTION)
def test_our_networks_take_every_pass(module):
    pixels, labels = (part[:32] for part in digits())
    net = ResNet(18, ATTENTION[module], width=8, stem="imagenet", channels=1)
    for _ in range(30):  # settles the batch statistics
        net(pixels)
    precise = prepare(net, pixels, labels).searcher.precise
    assert set(PASSES) - set(precise.passes) == {BFLOAT16, "integer-relu"}
    assert not any(isinstance(part, nn.BatchNorm2d) for part in precise.model.modules())


def test_a_device_gets_only_the_passes_that_suit_it():
    gpu_like = replace(choose_device("cpu"), cpu_kernels=False, precision=torch.bfloat16)
    general = ["fold-batch-norm", "spatial-sums", "group-products", "channels-last", BFLOAT16]
    assert passes_for(gpu_like) == general
    assert passes_for(replace(gpu_like, precision=torch.float32)) == general[:-1]


def test_a_network_that_refuses_a_pass_prints_no_traceback(capsys):
    class Flat(nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x).view(x.size(0), -1))

    passes = prepare(
        Flat(nn.Conv2d(1, 4, 3), nn.Linear(144, 10)), *digits()
    ).searcher.precise.passes
    assert "fold-batch-norm" in passes and "channels-last" not in passes
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "relu",
    [
        nn.ReLU(),
        nn.ReLU(inplace=True),
        torch.relu,
        lambda x: x.relu(),
        lambda x: x.relu_(),
        lambda x: nn.functional.relu(x),
        lambda x: nn.functional.relu(x, True),
    ],
)
def test_a_relu_on_bits_is_the_same_relu(relu):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.relu = relu

        def forward(self, x):
            x = x.clone()
            return torch.stack([self.relu(x), x])  # x shows whether it worked in place

    fast = torch.fx.symbolic_trace(Net())
    integer_relu.use_integer_relus(fast).recompile()
    assert integer_relu.relu in [node.target for node in fast.graph.nodes]
    every_value = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16)
    x = every_value.masked_fill(every_value.isnan(), 0).requires_grad_()
    slope = torch.randn(2, len(x)).bfloat16()
    got, expected = ((net(x), *torch.autograd.grad(net(x), x, slope)) for net in (fast, Net()))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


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
    assert_same_convolution(plain, pick([1, 2, 4, 5]), pick([1, 2, 6]))


@pytest.mark.parametrize("kernel", [1, 3, 5, 7])
@pytest.mark.parametrize("size", [(8, 12), (7, 8), (4, 4), (2, 10)])
def test_a_fast_stem_is_the_same_stem(kernel, size):
    assert_same_convolution(nn.Conv2d(3, 5, kernel, 2, kernel // 2).double(), *size)


@pytest.mark.parametrize("dilation", [(2, 2), (1, 3)])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (4, 4), (3, 5)])
def test_a_fast_dilated_branch_is_the_same_branch(dilation, size):
    assert_same_convolution(nn.Conv2d(12, 6, 3, 1, dilation, dilation, groups=3).double(), *size)


@pytest.mark.parametrize("size", [(16, 16), (3, 9), (17, 16)])
def test_a_fast_gate_is_the_same_gate(size):
    assert_same_convolution(nn.Conv2d(2, 1, 7, padding=3).double(), *size)


def assert_same_convolution(plain, height, width):
    fast = apply_passes(copy.deepcopy(plain), CONV_PASSES, None)
    x = torch.randn(3, plain.in_channels, height, width).double().requires_grad_()
    for after in (nn.Identity(), nn.ReLU(inplace=True)):
        results = [
            (conv(x), *torch.autograd.grad(after(conv(x)).square().sum(), (x, *conv.parameters())))
            for conv in (plain, fast)
        ]
        torch.testing.assert_close(*results)
