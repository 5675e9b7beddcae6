"""Turning a function of `results` into one that returns a DataFrame."""

import functools
import inspect
from collections.abc import Callable

from benchmark.api.types import DataFrame
from benchmark.messages.console import say
from benchmark.report.output import Output


def as_frame[**P](
    function: Callable[P, Output], *, raises_failures: bool = False
) -> Callable[P, DataFrame]:
    """Failures are otherwise only said, so that one bad model does not cost the others' rows."""

    @functools.wraps(function)
    def framed(*arguments: P.args, **options: P.kwargs) -> DataFrame:
        output = function(*arguments, **options)
        if raises_failures:
            output.raise_failures()
        for failure in output.failures:
            say(failure)
        return output.frame()

    signature = inspect.signature(function).replace(return_annotation=DataFrame)
    vars(framed)["__signature__"] = signature
    framed.__module__ = "benchmark.api"  # where pickle looks for it
    return framed
