"""The datasets that need no description. Their hashes are constants, so a look-up needs no data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmark.datasets.cifar import open_cifar
from benchmark.datasets.digits import open_digits
from benchmark.datasets.images import ArrayImages
from benchmark.workspace.hashing import fingerprint


@dataclass(frozen=True)
class BuiltIn:
    open: Callable[[Path | None, bool], ArrayImages]  # (--data, training split or not)
    sha256: str  # of the test split
    test_images: int
    shape: tuple[int, int, int]
    classes: int
    normalization: str
    recipe: str
    reference: str | None = None  # the shipped plain ResNet-18
    class_names: tuple[str, ...] = ()


BUILT_IN = {
    "cifar10": BuiltIn(
        partial(open_cifar, "CIFAR10"),
        "658b173a229036d11a0299be841c6829152631eda459d1b1aa00295005a90795",
        10_000,
        (3, 32, 32),
        10,
        normalization="cifar10",
        recipe="compact",
        reference="resnet18",
        class_names=tuple("airplane automobile bird cat deer dog frog horse ship truck".split()),  # noqa: SIM905
    ),
    "cifar100": BuiltIn(
        partial(open_cifar, "CIFAR100"),
        # The test file's MD5 sum, which torchvision enforces, stands for its pixels.
        fingerprint("cifar100", "f0ef6b0ae62326f3e7ffdfab6717acfc"),
        10_000,
        (3, 32, 32),
        100,
        normalization="cifar100",
        recipe="compact",
    ),
    "digits": BuiltIn(
        open_digits,
        "a1bccaef57cc128282c59e072da29428170e5dd1d10c757b2f4e6116c3413820",
        599,
        (1, 8, 8),
        10,
        normalization="half",
        recipe="tiny",
        reference="digits-resnet18",
        class_names=tuple("0123456789"),
    ),
}
