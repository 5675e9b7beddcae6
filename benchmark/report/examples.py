"""A few test images under each threat, with what one model makes of them."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark.datasets.catalog import Dataset, find_dataset
from benchmark.datasets.cifar import is_at_hand
from benchmark.datasets.images import Pixels
from benchmark.leaderboard.board import Board
from benchmark.messages.errors import BenchError
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_zoo

IMAGES = 8


@dataclass(frozen=True)
class Example:
    png: bytes
    prediction: str
    correct: bool


@dataclass(frozen=True)
class Gallery:
    model: str
    rows: dict[str, list[Example]]  # by caption


def make_gallery(board: Board, workspace: Workspace, data: str | Path | None) -> Gallery:
    """For the best-placed model that is still in the workspace. Raises if that cannot be done."""
    dataset = find_dataset(board.section.dataset, workspace, data)
    if not is_at_hand(dataset.name, dataset.data):
        raise BenchError("The data is not at hand; pass --data.")
    if dataset.sha256 != board.section.data:
        raise BenchError("The test set has changed since this run.")
    zoo, identities = read_zoo(workspace), {e.name: e.identity for e in board.section.entries}
    same = (n for n in board.rows["name"] if n in zoo and zoo[n].identity == identities[n])
    if (name := next(same, None)) is None:
        raise BenchError("None of this run's models is in the workspace.")

    from benchmark.evaluation.block import Block
    from benchmark.evaluation.evaluator import Evaluator
    from benchmark.hardware.device import choose_device

    block = Block(
        dataset.sha256, 0, dataset.images.pixels(0, IMAGES), dataset.images.labels[:IMAGES]
    )
    evaluator, model = Evaluator(choose_device()), zoo[name].pack()
    versions = {"clean": block.pixels}
    for title, threat in board.section.threats.items():
        if strongest := _shown(threat):
            method = strongest.stages[0].method if len(threat.stages) > 1 else title
            caption = f"{method}, {threat.levels[-1]}"
            versions[caption] = evaluator.perturbed(model, block, strongest, board.run.seed)
    class_names = _class_names(dataset)
    rows = {}
    for caption, pixels in versions.items():
        predictions = evaluator.predictions(model, block, pixels)
        rows[caption] = [
            Example(_png(image), class_names.get(guess, str(guess)), guess == label)
            for image, guess, label in zip(pixels, predictions, block.labels.tolist(), strict=True)
        ]
    return Gallery(name, rows)


def _shown(threat: Threat) -> Threat | None:
    """The top level of the threat's first method, unless that needs more than the model."""
    stage: Stage = threat.stages[0]
    if stage.source or not stage.is_self_contained:
        return None
    return Threat(levels=threat.levels[-1:], stages=(stage,), target=threat.target)


def _class_names(dataset: Dataset) -> dict[int, str]:
    if dataset.own:
        return {logit: name for name, logit in dataset.own.classes.items()}
    return dict(enumerate(dataset.built_in.class_names if dataset.built_in else ()))


def _png(pixels: Pixels) -> bytes:
    rows = np.rint(pixels * 255).astype(np.uint8).transpose(1, 2, 0)
    image, content = Image.fromarray(rows[:, :, 0] if len(pixels) == 1 else rows), io.BytesIO()
    image.thumbnail((256, 256))
    image.save(content, "png")
    return content.getvalue()
