"""A folder's images against torchvision's ImageFolder with the same transform."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import CenterCrop, InterpolationMode, Resize

from benchmark.datasets.catalog import find_dataset

FILES = {"a/1.png": "RGBA", "a/2.tif": "CMYK", "b/3.png": "LA", "b/4.ppm": "RGB", "b/5.png": "P"}


@pytest.fixture(autouse=True)
def folder():
    rng = np.random.default_rng(0)
    for scale, (name, mode) in enumerate(FILES.items(), 4):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        values = rng.integers(256, size=(4 * scale, 6 * scale, 4), dtype=np.uint8)
        Image.fromarray(values).convert(mode).save(Path("set", name))


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("--resize 12", [Resize(12), CenterCrop(12)]),
        ("--resize 12x12", [Resize((12, 12))]),
        ("--resize (10,14) --crop 8", [Resize((10, 14)), CenterCrop(8)]),
        ("--resize 12 --crop none", [Resize(12)]),
        ("--crop 8,10", [CenterCrop((8, 10))]),
        ("--resize 9,9 --interpolation LANCZOS", [Resize((9, 9), InterpolationMode.LANCZOS)]),
    ],
)
def test_the_pixels_are_image_folders(bench, workspace, options, steps):
    bench("add-dataset set", options)
    images = find_dataset("set", workspace).images
    plain = ImageFolder("set", transforms.Compose([*steps, transforms.ToTensor()]))
    expected = torch.stack([plain[at][0] for at in images.order])
    assert len(images) == 5 and torch.equal(torch.from_numpy(images.pixels(0, 5)), expected)


@pytest.mark.parametrize(
    ("size", "message"), [("10x14", "both ways"), ("big", "HEIGHT,WIDTH"), ("0", "from 1 to")]
)
def test_an_unclear_size_is_refused(bench, size, message):
    assert message in bench.error("add-dataset set --resize", size)
