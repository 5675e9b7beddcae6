"""Training several models side by side, since one small network leaves most of a GPU idle."""

from collections.abc import Iterator

import torch

from benchmark.errors import BenchError
from benchmark.messages import progress
from benchmark.training.loop import Training

# torch has 32 streams a GPU and then hands them out again; each model needs its own.
MOST_TOGETHER = 24


def take_group(waiting: Iterator[Training]) -> list[Training]:
    """The next models to train at once: one, unless their steps are replayed on a GPU."""
    group = []
    for training in waiting:
        group.append(training)
        if not training.replayed or len(group) == MOST_TOGETHER:
            break
        for _ in range(min(2, training.steps - training.done)):  # it now holds all it will need
            training.step()
        free, total = torch.cuda.mem_get_info(training.device)
        if free < total / 2:
            break
    return group


def fit(group: list[Training]) -> dict[str, BenchError]:
    """Step each in turn to the end. Returns the errors by name; one does not stop the rest."""
    errors: dict[str, BenchError] = {}
    with progress(sum(t.steps for t in group), sum(t.done for t in group)) as advance:
        while busy := [t for t in group if t.done < t.steps and t.name not in errors]:
            for training in busy:
                try:
                    training.step()
                except BenchError as error:
                    errors[training.name] = error
            others = f", and {len(busy) - 1} more" if len(busy) > 1 else ""
            advance(len(busy), busy[0].caption + others)
    return errors
