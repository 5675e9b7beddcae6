"""A test set that a caller holds: tensors or arrays, a torch Dataset, or a DataLoader."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data as torch_data

from benchmark.datasets.archive import IMAGE_KEYS, LABEL_KEYS, ROUNDING
from benchmark.datasets.catalog import Dataset
from benchmark.datasets.images import ArrayImages
from benchmark.datasets.own_images import fair_order
from benchmark.messages.errors import BenchError

MAX_BYTES = 8 * 2**30
FORMS = "Pass (images, labels), or a Dataset or DataLoader that gives such pairs."


class InMemory(Dataset):
    def __init__(self, held: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        """Images that were normalised with `mean` and `std` are turned back into pixels."""
        self.name = self.family = "in-memory"
        self.own = self.built_in = self.data = None
        images, labels = _read(held)
        self.holds_pixels = images.is_floating_point() and _in_range(images)
        # As in a folder, so that the first images, on which the checks run, are a fair sample.
        self.order = fair_order(labels.numpy(), list(map(str, range(len(labels)))))
        pixels = _as_pixels(images, mean, std).permute(0, 2, 3, 1).numpy()
        self.images = ArrayImages(pixels[self.order], labels.numpy()[self.order])

    @property
    def classes(self) -> int:
        return max(2, int(self.images.labels.max()) + 1)

    @property
    def outputs(self) -> None:
        return None


def _read(held: Any) -> tuple[Tensor, Tensor]:
    images, labels, size = [], [], 0
    with torch.random.fork_rng([]):  # a loader draws a seed, and may shuffle
        torch.default_generator.manual_seed(0)
        for some, their_labels in _batches(held):
            images.append(some)
            labels.append(their_labels)
            if (size := size + some.nbytes) > MAX_BYTES:
                raise BenchError("The images are over the limit of 8 GiB. Pass a Subset of them.")
    if not size:
        raise BenchError("The test set is empty.")
    if len(shapes := {tuple(some.shape[1:]) for some in images}) > 1:
        raise BenchError(f"The images differ in size: {sorted(shapes)[:2]}. Resize them.")
    return _channels_first(torch.cat(images)), _classes(torch.cat(labels), sum(map(len, images)))


def _batches(held: Any) -> Iterator[tuple[Tensor, Tensor]]:
    if isinstance(held, tuple | list) and len(held) == 2 and all(hasattr(x, "shape") for x in held):
        yield _pair(held)
    elif isinstance(held, torch_data.DataLoader):
        yield from map(_pair, held)
    elif hasattr(held, "shape") or not (hasattr(held, "__getitem__") or hasattr(held, "__iter__")):
        raise BenchError(f"A {type(held).__name__} is not a test set. {FORMS}")
    else:
        by_index = hasattr(held, "__len__") and not isinstance(held, torch_data.IterableDataset)
        for item in (held[at] for at in range(len(held))) if by_index else held:
            image, label = _pair(item)
            yield (image, label) if image.ndim == 4 else (image[None], label[None])


def _pair(item: Any) -> tuple[Tensor, Tensor]:
    if isinstance(item, Mapping):
        names = (("pixel_values", "img", *IMAGE_KEYS), LABEL_KEYS)
        item = [next((item[key] for key in keys if key in item), None) for keys in names]
    try:
        image, label = (np.array(x) if isinstance(x, Image.Image) else x for x in item[:2])
        return torch.as_tensor(image).detach().cpu(), torch.as_tensor(label).detach().cpu()
    except TypeError, ValueError, RuntimeError:
        raise BenchError(f"Cannot find an image and a numbered label in an item. {FORMS}") from None


def _channels_first(images: Tensor) -> Tensor:
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4 and {images.shape[1], images.shape[3]} & {1, 3}:
        return images if images.shape[1] in (1, 3) else images.permute(0, 3, 1, 2)
    raise BenchError(
        f"Images shaped {list(images.shape)} are not [N, C, H, W] with 1 or 3 channels."
    )


def _classes(labels: Tensor, count: int) -> Tensor:
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(1)
    if labels.shape != (count,) or (labels < 0).any() or (labels != labels.long()).any():
        raise BenchError(f"{count} images need {count} labels, as whole numbers from 0 up.")
    return labels.long()


def _in_range(images: Tensor) -> bool:
    return bool(images.min() >= -ROUNDING and images.max() <= 1 + ROUNDING)


def _as_pixels(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    if images.dtype == torch.uint8:
        return images
    images = images.float()
    if _in_range(images):
        return images.clamp(0, 1)
    shift, scale = (torch.tensor(each).float().view(1, -1, 1, 1) for each in (mean, std))
    if (pixels := images * scale + shift).shape == images.shape and _in_range(pixels):
        return pixels.clamp_(0, 1)
    raise BenchError(
        f"The images hold values from {images.min():.3g} to {images.max():.3g}, and attacks work "
        "on pixels in [0, 1]. If they are normalised, pass the same `mean` and `std`."
    )
