"""Measuring a live module on images in memory, with nothing left on disk."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.api import reading, reporting, results
from benchmark.api.reporting import Figure
from benchmark.api.types import DataFrame, Module, Names, Place, Tensor
from benchmark.messages.errors import BenchError, look_up
from benchmark.report.output import Output


class Examples(NamedTuple):
    """One for each image that an attack fooled, at the lowest level that did."""

    images: Tensor  # pixels in [0, 1], exactly as judged
    labels: Tensor
    indices: Tensor  # in the data as it was given
    eps: Tensor


class Evaluation:
    """What `evaluate` found. A notebook shows it as a board."""

    def __init__(self, board: Output, scratch: tempfile.TemporaryDirectory, order: Any) -> None:
        self._board, self._order = board, order
        self._scratch, self._place = scratch, Path(scratch.name)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self._board._repr_html_()

    def text(self, format: str = "table") -> str:
        return self._board.text(format)

    def frame(self) -> DataFrame:
        """A row per model."""
        return self._board.frame()

    def outcomes(self) -> DataFrame:
        """A row per model and image. `image` is its index in the data as it was given."""
        frame = reading.outcomes(workspace=self._place)
        frame = frame.assign(image=self._order[frame["image"]])
        return frame.sort_values(["name", "image"], ignore_index=True)

    def per_class(self) -> DataFrame:
        return reading.per_class(workspace=self._place)

    def figures(self) -> dict[str, Figure]:
        return reporting.figures(workspace=self._place)

    def examples(self, model: str | None = None, threat: str | None = None) -> Examples:
        """By default of the only model, and the threat that ranks."""
        import numpy as np
        import torch

        (board,) = dict(self._board.document())["boards"]  # type: ignore[call-overload]
        models = {each["name"]: each["threats"] for each in board["models"]}
        if model is None and len(models) > 1:
            raise BenchError(f"Name the model: {', '.join(models)}.")
        threats = look_up("model", model := model or next(iter(models)), models)
        look_up("threat", threat := threat or board["rank_by"].partition(":")[0], threats)
        files = [dict(np.load(f)) for f in self._place.glob(f"examples/*/{model}/{threat}/*.npz")]
        images, labels, rows, eps = (
            np.concatenate([file[key] for file in files] or [np.empty(0, int)])
            for key in ("images", "labels", "index", "eps")
        )
        order = self._order[rows].argsort(kind="stable")
        parts = (images, labels, self._order[rows], eps)
        return Examples(*(torch.from_numpy(part[order]) for part in parts))

    def save(self, name: str, *, replace: bool = False, workspace: Place = None) -> None:
        """Keep it as a run in a workspace, to compare, report or export."""
        from benchmark.store.exchange import copy_run
        from benchmark.workspace.layers import Workspace

        copy_run(Workspace(self._place), Workspace(workspace), name, replace=replace)


def evaluate(
    models: Module | Mapping[str, Module],
    data: Any,
    *,
    levels: str | Sequence[str | float] | None = None,
    protocol: str | Path | Mapping[str, Any] | None = None,
    only: Names | None = None,
    images: int | None = None,
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    output: str | None = None,
    device: str | None = None,
    seed: int = 0,
) -> Evaluation:
    """Attack modules with `pgd-margin`, or run a whole `protocol`. The first is the baseline.

    `data` is (images, labels), a Dataset or a DataLoader. If its images are normalised, or the
    modules need them to be, say how. No accuracy is too low, so it can be called from epoch 0.
    """
    from benchmark.datasets.in_memory import InMemory
    from benchmark.zoo.cards import Normalization

    given = Normalization.from_options(normalize, mean, std)
    scaling = given or Normalization.named("none")
    dataset = InMemory(data, scaling.mean, scaling.std)
    if not given and not dataset.holds_pixels:
        raise BenchError(
            'The images are bytes. Say how the model takes them: normalize="none" is /255.'
        )
    named = models if isinstance(models, Mapping) else {"model": models}
    if not named:
        raise BenchError("Pass at least one module.")
    scratch = tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)
    board = results.run(
        named,
        dataset=dataset,
        protocol=protocol or "standard",
        only=only or (None if protocol else "pgd-margin"),
        levels=levels,
        images=images,
        mean=scaling.mean,
        std=scaling.std,
        output=output,
        force=True,
        device=device,
        seed=seed,
        save_examples=Path(scratch.name, "examples"),
        workspace=scratch.name,
    )
    return Evaluation(board, scratch, dataset.order)
