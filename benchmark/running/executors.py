"""Where tasks are done. Every executor calls the same two methods of the same Evaluator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmark.evaluation.evaluator import Evaluator
from benchmark.hardware.device import choose_device
from benchmark.running.cluster import open_cluster
from benchmark.running.request import Request
from benchmark.running.tasks import Executor, Task, attempt


class ThisProcess:
    def __init__(self, device: str | None) -> None:
        self.evaluator = Evaluator(choose_device(device))

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        for task in tasks:
            yield task.tag, attempt(self.evaluator, task.method, task.arguments)


@contextmanager
def open_executor(request: Request) -> Iterator[Executor]:
    if request.scheduler or (request.workers or 1) > 1 or "," in (request.device or ""):
        with open_cluster(request) as cluster:
            yield cluster
    else:
        yield ThisProcess(request.device)
