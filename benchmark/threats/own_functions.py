"""Calling a user's attack or corruption, from a copy of its files and on copies of the images."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.messages.culprit import CODE_FOLDER_PREFIX, line_in_model, one_line, runs_model_code
from benchmark.messages.errors import BenchError
from benchmark.speed.batches import is_out_of_memory
from benchmark.threats.signatures import keywords_for
from benchmark.threats.threat import Stage, Threat
from benchmark.zoo.cards import CodeLayout
from benchmark.zoo.observing import observing
from benchmark.zoo.sandbox import Sandbox
from benchmark.zoo.user_code import find_callable


@contextmanager
def opened(stage: Stage, *, targeted: bool = False) -> Iterator[Callable[..., Tensor]]:
    """The function with its settings. It is imported anew, so that it remembers no other unit."""
    function = stage.function.source
    with ExitStack() as stack:
        if isinstance(function, str):
            sandbox = Sandbox.of_copy(stage.function.files, CodeLayout(home=".", cwd="."))
            stack.enter_context(sandbox.importing())
            function = find_callable(function, sandbox.home)
        if not callable(function):
            raise BenchError(f"{stage.method} is not a function.")
        settings = keywords_for(stage, function, targeted=targeted)

        def call(*arguments: Any, **more: Tensor) -> Tensor:
            pixels = next(each for each in arguments if isinstance(each, Tensor))
            copies = [each.clone() if isinstance(each, Tensor) else each for each in arguments]
            keywords = settings | {key: each.clone() for key, each in more.items()}
            return _like(pixels, _call(stage, function, copies, keywords), stage)

        yield call


@contextmanager
def watching(threat: Threat, provenance: dict[str, Any]) -> Iterator[None]:
    """Marks a unit as one not to reuse, if it hangs on anything that its key does not hold."""
    functions = [stage.function for stage in threat.stages if stage.is_own]
    if not functions:
        yield
        return
    with observing() as seen:
        yield
    hashed = {path for function in functions for path in function.packages}
    others = sorted(path.name for path in seen.files - hashed if not _is_a_copy(path))
    if others or not all(function.is_hashed_whole for function in functions):
        provenance["unhashed"] = others


@runs_model_code
def _call(stage: Stage, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        return function(*arguments, **keywords)
    except (Exception, SystemExit) as error:
        if isinstance(error, Exception) and is_out_of_memory(error):
            raise
        # Where our own code refused what it was given, the function's line is the one to see.
        frame = traceback.extract_tb(error.__traceback__)[:2][-1]
        line = line_in_model(error) or f"{Path(frame.filename).name}, line {frame.lineno}"
        hint = " Name each file that it reads in a setting." * isinstance(error, FileNotFoundError)
        raise BenchError(f"{stage.method} failed at {line}: {one_line(error)}{hint}") from error


def _like(pixels: Tensor, returned: Any, stage: Stage) -> Tensor:
    images = torch.from_numpy(returned.copy()) if isinstance(returned, np.ndarray) else returned
    if not isinstance(images, Tensor):
        found = type(images).__name__
    elif images.shape != pixels.shape or not images.is_floating_point():
        found = f"{images.dtype} shaped {tuple(images.shape)}"
    else:
        return images.detach().to(pixels, copy=True)
    raise BenchError(
        f"{stage.method} returned {found}. It must return the images, "
        f"as floats in [0, 1] shaped {tuple(pixels.shape)}."
    )


def _is_a_copy(path: Path) -> bool:
    return any(part.startswith(CODE_FOLDER_PREFIX) for part in path.parts)
