"""Training several models side by side, since one small network leaves most of a GPU idle."""

import torch

from benchmark.messages.console import progress
from benchmark.messages.errors import BenchError
from benchmark.training.loop import Training

# torch has 32 streams a GPU and then hands them out again; each model needs its own.
MOST_TOGETHER = 24


class Group:
    """The models that train at once: one, unless their steps are replayed on a GPU."""

    def __init__(self) -> None:
        self.members: list[Training] = []
        self.errors: dict[str, BenchError] = {}  # by name; one does not stop the rest

    @property
    def has_room(self) -> bool:
        if not self.members:
            return True
        if not self.members[-1].replayed or len(self.members) == MOST_TOGETHER:
            return False
        free, total = torch.cuda.mem_get_info(self.members[-1].device.torch_device)
        return free >= total / 2

    def add(self, training: Training) -> None:
        self.members.append(training)
        for _ in range(2):  # it then holds all the memory that it will need
            self._step(training)

    def fit(self) -> None:
        steps, done = sum(t.steps for t in self.members), sum(t.done for t in self.members)
        with progress(steps, done) as advance:
            while busy := [training for training in self.members if self._step(training)]:
                others = f", and {len(busy) - 1} more" if len(busy) > 1 else ""
                advance(len(busy), busy[0].caption + others)

    def _step(self, training: Training) -> bool:
        """Whether it had a step left to take."""
        if training.done == training.steps or training.name in self.errors:
            return False
        try:
            training.step()
        except BenchError as error:
            self.errors[training.name] = error
        return True
