"""Finding a dataset by name or path, and opening it only when its images are needed."""

import contextlib
import os
from functools import cached_property
from pathlib import Path

from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.images import Images
from benchmark.datasets.own import OwnDataset
from benchmark.messages.errors import BenchError, suggestion
from benchmark.workspace.layers import Workspace


class Dataset:
    def __init__(
        self, spec: str | OwnDataset, workspace: Workspace, data: str | Path | None = None
    ) -> None:
        self.own = spec if isinstance(spec, OwnDataset) else None
        self.name = spec if isinstance(spec, str) else spec.name
        self.built_in = None if self.own else BUILT_IN[self.name]
        # The dataset whose levels, normalisation and models apply.
        self.family = self.own.like if self.own and self.own.like else self.name
        self._workspace = workspace
        data = data or os.environ.get("BENCH_DATA")
        self.data = Path(data).expanduser() if data else None

    def suits(self, models_dataset: str) -> bool:
        return models_dataset in (self.name, self.family)

    @cached_property
    def images(self) -> Images:
        if self.own:
            from benchmark.datasets.own_images import OwnImages

            return OwnImages(self.own, self._workspace.root)
        return BUILT_IN[self.name].open(self.data, False)

    @property
    def sha256(self) -> str:
        return self.built_in.sha256 if self.built_in else self.images.sha256

    @property
    def size(self) -> int:
        return self.built_in.test_images if self.built_in else len(self.images)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.built_in.shape if self.built_in else self.images.shape

    @property
    def classes(self) -> int:
        """The fewest logits that a model needs."""
        if self.own:
            return self.own.outputs or max(2, max(self.own.classes.values()) + 1)
        return BUILT_IN[self.name].classes

    @property
    def outputs(self) -> int | None:
        """The exact number of logits, unless the classes may be a subset of the model's."""
        return self.own.outputs if self.own else self.classes


def own_datasets(workspace: Workspace) -> dict[str, OwnDataset]:
    """A damaged record is left out. It is reported when it is asked for."""
    records = []
    for path in workspace.files("datasets", ".toml"):
        with contextlib.suppress(BenchError):
            records.append(OwnDataset.read(path))
    return {record.name: record for record in records}


def recorded_at(path: Path, workspace: Workspace) -> list[OwnDataset]:
    records = own_datasets(workspace).values()
    return [each for each in records if (workspace.root / each.path).resolve() == path.resolve()]


def find_dataset(
    spec: str | Path | Dataset, workspace: Workspace, data: str | Path | None = None
) -> Dataset:
    """By name, or by the path of a test set that the workspace knows."""
    if isinstance(spec, Dataset):
        return spec
    if spec in BUILT_IN:
        return Dataset(str(spec), workspace, data)
    own = own_datasets(workspace)
    path = Path(spec).expanduser()
    at_path = recorded_at(path, workspace)
    if spec in own or len(at_path) == 1:
        return Dataset(own.get(str(spec)) or at_path[0], workspace, data)
    if (record := workspace.root / "datasets" / f"{Path(spec).name}.toml").is_file():
        OwnDataset.read(record)
    if at_path:
        raise BenchError(
            f"{spec} is recorded as {' and '.join(r.name for r in at_path)}. Name one."
        )
    if path.exists():
        raise BenchError(
            f"{spec} is not a dataset of this workspace yet. Add it with `bench add-dataset`; "
            "--like cifar10 lets CIFAR-10 models run on it."
        )
    raise BenchError(f"Unknown dataset '{spec}'. {suggestion(str(spec), [*BUILT_IN, *own])}")


def is_recorded(record: OwnDataset, workspace: Workspace) -> bool:
    """Whether this very record is stored. Raises if its name belongs to another dataset."""
    own = own_datasets(workspace)
    if (known := own.get(record.name)) and known.model_copy(
        update={"format": record.format}
    ) == record:
        return True
    files = (path.stem for path in workspace.files("datasets", ".toml"))
    if record.name.casefold() in {name.casefold() for name in [*BUILT_IN, *own, *files]}:
        raise BenchError(
            f"The dataset name '{record.name}' is taken, with another path or other settings. "
            "Choose a new one with `bench add-dataset --name`."
        )
    return False


def record_dataset(record: OwnDataset, workspace: Workspace) -> None:
    with workspace.locked():
        if not is_recorded(record, workspace):
            record.write(workspace.root / "datasets" / f"{record.name}.toml")
