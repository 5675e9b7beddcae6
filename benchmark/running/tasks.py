"""One call of the Evaluator, as any executor does it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from benchmark.evaluation.evaluator import Evaluator
from benchmark.messages.culprit import as_our_bug, traceback_of
from benchmark.messages.errors import BenchError


@dataclass(frozen=True)
class Task:
    tag: Any  # comes back with the result, and stays on the client
    method: Literal["check", "measure"]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Failure:
    """As text, since an exception loses its traceback on the way from a worker."""

    message: str
    traceback: str = ""


class Executor(Protocol):
    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Each task's tag, with its result or its Failure. Draws tasks only as it needs them."""


def attempt(evaluator: Evaluator, method: str, arguments: dict[str, Any]) -> Any:
    try:
        return getattr(evaluator, method)(**arguments)
    except Exception as error:
        short = error if isinstance(error, BenchError) else as_our_bug(error)
        return Failure(str(short), traceback_of(error))
