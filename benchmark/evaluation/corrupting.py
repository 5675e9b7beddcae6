"""A block's images under a threat that needs no model."""

from collections.abc import Iterator
from itertools import product

import torch

from benchmark.datasets.images import Pixels, to_pixels
from benchmark.evaluation.block import Block
from benchmark.evaluation.isolation import isolated
from benchmark.hardware.device import Device
from benchmark.messages.errors import BenchError
from benchmark.threats.noise import add_noise
from benchmark.threats.own_functions import opened
from benchmark.threats.threat import Stage, Threat
from benchmark.workspace.hashing import seed_from


def corrupted(threat: Threat, block: Block, seed: int, device: Device) -> Iterator[Pixels]:
    """For each level, each repeat. They are the same for every model."""
    (stage,) = threat.stages
    for (at, level), repeat in product(enumerate(threat.values), range(threat.repeats)):
        if block.corrupted is not None:
            yield to_pixels(block.corrupted[at])
        elif stage.is_own:
            own_seed = seed_from(seed, stage.code, level, repeat, block.start)
            yield _by_own_function(stage, block.pixels, level, own_seed, device)
        else:
            yield add_noise(
                block.pixels, stage.method, level, seed=seed, first=block.start, repeat=repeat
            )


def _by_own_function(
    stage: Stage, pixels: Pixels, level: float, seed: int, device: Device
) -> Pixels:
    with isolated(seed, device), opened(stage) as function:
        images = function(torch.from_numpy(pixels), int(level) if level.is_integer() else level)
    if not ((images >= 0) & (images <= 1)).all():
        raise BenchError(
            f"At the level {level:g}, {stage.method} returned values from {images.min():.3g} to "
            f"{images.max():.3g}. They must be finite and in [0, 1]: end it with .clamp(0, 1)."
        )
    return images.numpy()
