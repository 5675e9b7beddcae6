"""Reading a model's logits from inside it, before whatever function follows them.

A final sigmoid or tanh keeps every prediction and weakens every gradient attack. No function is
recognised here: the tap is the earliest value on the way that decides just as the model does.
"""

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchmark.classifiers.classifier import as_two

HALVINGS = 10  # of the way between two images, to get on either side of a decision boundary
SELECTIONS = ("__getitem__", "index_select", "narrow")  # of some classes, or of all in a new order


class Tap(NamedTuple):
    function: str
    earlier_values: int  # that this function gave, with one entry for each image and class
    classes: int


class _Recording(TorchFunctionMode):
    def __init__(self, images: int, classes: int) -> None:
        super().__init__()
        self.images, self.classes = images, classes
        self.values: dict[Tap, Tensor] = {}
        self._tables: list[Tensor] = []  # every [image, feature] value so far
        self._counts = Counter[str]()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "")
        by_image = isinstance(result, Tensor) and result.shape[:1] == (self.images,)
        if not by_image or not result.is_floating_point():
            return result
        for value in self._candidates(func, args, kwargs or {}, result):
            self.values[Tap(name, self._counts[name], self.classes)] = value.flatten(1).clone()
            self._counts[name] += 1
        if result.ndim == 2:
            self._tables.append(result.clone())  # copies, since the next function may work in place
        return result

    def _candidates(
        self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor
    ) -> list[Tensor]:
        if result.numel() == self.images * self.classes:
            # Classes may be picked after the squashing, so pick them from before it too.
            picks = getattr(func, "__name__", "") in SELECTIONS
            tables = [table for table in self._tables if picks and table.shape == args[0].shape]
            return [*(func(table, *args[1:], **kwargs) for table in tables), result]
        if result.numel() == self.images and self.classes == 2:  # one logit, of either class
            pair = torch.stack([-result.flatten(), result.flatten()], 1)
            return [pair, -pair]
        return []


def tapped(model: nn.Module, pixels: Tensor, tap: Tap) -> Tensor:
    if len(pixels) == 1:
        return tapped(model, as_two(pixels), tap)[:1]
    with _Recording(len(pixels), tap.classes) as recording:
        scores = model(pixels)
    return recording.values.get(tap, scores)


@torch.no_grad()
def find_tap(model: nn.Module, pixels: Tensor, logits: Tensor) -> Tap | None:
    """None if nothing inside improves on `logits`, which are read off the model's own output."""
    classes = logits.shape[1]
    deciding = _deciding(model, pixels, classes)
    if all(_is_rescaled(logits, values.float()) for values in deciding.values()):
        return None
    # One member of an ensemble also agrees on most images, but its boundaries lie elsewhere.
    for side in _across_boundaries(model, pixels):
        still = _deciding(model, side, classes)
        deciding = {tap: values for tap, values in deciding.items() if tap in still}
    tap = next(iter(deciding), None)
    return None if tap is None or _is_rescaled(logits, deciding[tap].float()) else tap


def _deciding(model: nn.Module, pixels: Tensor, classes: int) -> dict[Tap, Tensor]:
    """The values whose top class has the model's top score. Saturation may tie it with others."""
    with _Recording(len(pixels), classes) as recording:
        scores = model(pixels)
    return {
        tap: values
        for tap, values in recording.values.items()
        if (scores.gather(1, values.argmax(1, True)) == scores.amax(1, True)).all()
    }


def _across_boundaries(model: nn.Module, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Close pairs of points, which differ in class wherever an image and the one before it do."""
    near, far, classes = pixels, pixels.roll(1, 0), model(pixels).argmax(1)
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        same = (model(middle).argmax(1) == classes)[:, None, None, None]
        near, far = middle.where(same, near), far.where(same, middle)
    return near, far


def _is_rescaled(first: Tensor, second: Tensor) -> bool:
    """Whether they differ only by a positive factor, and a shift of each row."""
    finite = first.isfinite() & second.isfinite()
    a, b = ((each - each.amax(1, True))[finite] for each in (first, second))
    return torch.allclose(a / a.min(), b / b.min(), atol=1e-3)
