"""Making the record of a user's test set from its path and a few options."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import Dataset, find_dataset, own_datasets, recorded_at
from benchmark.datasets.folder import Folder
from benchmark.datasets.own import OwnDataset
from benchmark.datasets.own_images import OwnImages
from benchmark.datasets.preprocessing import Preprocessing, read_size, sides
from benchmark.datasets.sources import Source, open_source
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, look_up
from benchmark.workspace.layers import Workspace
from benchmark.workspace.records import read_text

SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class Expected(NamedTuple):
    """What a published model takes."""

    preprocessing: Preprocessing
    channels: int = 3
    classes: tuple[str, ...] = ()  # in the order of its logits
    is_certain: bool = True  # false for the user's own weights, which may be for another size


def describe_dataset(
    path: Path,
    workspace: Workspace,
    *,
    name: str | None = None,
    classes: str | Path | None = None,
    resize: int | str | Sequence[int] | None = None,
    crop: int | str | Sequence[int] | None = None,
    interpolation: str | None = None,
    channels: int | None = None,
    like: str | None = None,
    expected: Expected | None = None,
) -> OwnDataset:
    """`expected` is what a model's own config says, and fills in what the user left out."""
    path = path.expanduser().resolve()
    source = open_source(path)
    steps = Preprocessing(read_size("resize", resize), read_size("crop", crop))
    if expected and resize is None and crop is None and _needs_resizing(source, expected):
        steps = expected.preprocessing
        say(f"From the model's config: resize {steps.resize}, crop {steps.crop or 'none'}.")
    if expected and expected.is_certain:
        channels = channels or expected.channels
    original = look_up("dataset", like, BUILT_IN) if like else None
    if original and original.class_names and classes is None and not _numbered(source.classes):
        class_map, outputs = _listed(list(original.class_names))
    elif expected and classes is None and {*source.classes} <= {*expected.classes}:
        class_map = {name: expected.classes.index(name) for name in sorted({*source.classes})}
        outputs = len(expected.classes)
    else:
        class_map, outputs = _class_map(source, classes, path)
    if outputs == 1:
        raise BenchError(
            f"All images of {path} are in one class, '{source.classes[0]}'. Put each class in a "
            "folder of its own, or say which logit this one is with --classes."
        )
    inside = path.is_relative_to(workspace.root)
    record = OwnDataset.checked(
        {
            "name": name or re.sub(r"[^\w.+-]+", "-", path.stem).strip(".+-"),
            "path": (path.relative_to(workspace.root) if inside else path).as_posix(),
            "channels": channels
            or (original.shape[0] if original else 1 + 2 * source.has_colour()),
            "resize": steps.resize,
            "crop": steps.crop,
            "interpolation": (interpolation or steps.interpolation).lower(),
            "like": like,
            "outputs": original.classes if original else outputs,
            "classes": class_map,
        }
    )
    images = OwnImages(record, workspace.root, source)
    if original and images.shape[1:] != original.shape[1:]:
        raise BenchError(
            f"The images of {path} are {images.shape[2]}x{images.shape[1]}, and {like} models "
            f"take {original.shape[2]}x{original.shape[1]}. Add --resize {original.shape[1]}."
        )
    for index in range(len(images)):  # a bad file should stop us now, not hours into a run
        images.pixels(index, index + 1)
    return record


def _needs_resizing(source: Source, expected: Expected) -> bool:
    steps, first = expected.preprocessing, source.image(0).shape[:2]
    if expected.is_certain and first != (steps.window or sides(steps.resize or 0)):
        return True
    return any(source.image(index).shape[:2] != first for index in range(len(source.names)))


def known_or_new_dataset(
    spec: str | Path,
    workspace: Workspace,
    data: str | Path | None,
    reading: Mapping[str, Any],
    expected: Expected | None = None,
) -> Dataset:
    """A dataset by name or path. A new path is described, but not yet recorded."""
    path, own = Path(spec).expanduser(), own_datasets(workspace)
    is_name = spec in BUILT_IN or spec in own
    if is_name and reading and not (spec in own and path.exists()):
        raise BenchError(f"--{next(iter(reading))} applies to a test set given by its path.")
    if reading or (path.exists() and not is_name and not recorded_at(path, workspace)):
        return Dataset(describe_dataset(path, workspace, **reading, expected=expected), workspace)
    return find_dataset(spec, workspace, data)


def _class_map(
    source: Source, classes: str | Path | None, path: Path
) -> tuple[dict[str, int], int | None]:
    """Each class's logit, and the number of logits where the choice implies one."""
    names = source.all_classes if isinstance(source, Folder) else sorted(set(source.classes))
    if classes is None and {name.lower() for name in names} <= SPLITS:
        raise BenchError(f"{path} holds splits, not classes. Name one, as in {path / names[-1]}.")
    if classes is None:
        classes = "numbers" if _numbered(names) else "sorted"
        in_order = classes == "sorted" or list(map(int, names)) == list(range(len(names)))
        if isinstance(source, Folder) and not in_order:
            raise BenchError(
                f"The classes of {path} ({', '.join(names[:5])}, ...) can map to logits in two "
                "ways. Pass --classes numbers if each name is its logit, or --classes sorted for "
                "alphabetical order, as in torchvision's ImageFolder."
            )
    if classes == "sorted":
        return _listed(names)
    if classes == "numbers":
        if not _numbered(names):
            raise BenchError(f"--classes numbers needs every class in {path} to be a number.")
        return {name: int(name) for name in names}, None
    lines = [line.strip() for line in read_text(Path(classes), "class list").rstrip().splitlines()]
    if not lines or "" in lines or len(set(lines)) < len(lines):
        raise BenchError(
            f"The class list {classes} has an empty or repeated line. "
            "It must name one class a line, in the order of the logits."
        )
    return _listed(lines)


def _listed(names: list[str]) -> tuple[dict[str, int], int | None]:
    return {name: logit for logit, name in enumerate(names)}, len(names)


def _numbered(names: list[str]) -> bool:
    return all(name.isdecimal() for name in names)
