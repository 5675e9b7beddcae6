"""Where tasks are done. Every executor calls the same two methods of the same Evaluator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from benchmark.errors import BenchError
from benchmark.evaluation.tasks import Evaluator
from benchmark.hardware import choose_device
from benchmark.running.request import Request


@dataclass(frozen=True)
class Task:
    tag: Any  # comes back with the result, and stays on the client
    method: Literal["check", "measure"]
    arguments: dict[str, Any]


class Executor(Protocol):
    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Each task's tag, with its result or its BenchError. Draws tasks only as it needs them."""


def attempt(evaluator: Evaluator, method: str, arguments: dict[str, Any]) -> Any:
    try:
        return getattr(evaluator, method)(**arguments)
    except BenchError as error:
        return error


class ThisProcess:
    def __init__(self, device: str | None) -> None:
        self.evaluator = Evaluator(choose_device(device))

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        for task in tasks:
            yield task.tag, attempt(self.evaluator, task.method, task.arguments)


@contextmanager
def open_executor(request: Request) -> Iterator[Executor]:
    if request.scheduler or (request.workers or 1) > 1 or "," in (request.device or ""):
        from benchmark.running.cluster import open_cluster

        with open_cluster(request) as cluster:
            yield cluster
    else:
        yield ThisProcess(request.device)
