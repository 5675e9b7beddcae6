"""Whose fault an exception is: the user's model's, at which line, or ours."""

import os
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from benchmark.messages.console import say
from benchmark.messages.errors import BenchError

# Starts the name of the temporary folder from which a model's stored files run.
CODE_FOLDER_PREFIX = "bench-code-"

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_ways_into_models: set[CodeType] = set()


def is_installed(path: Path) -> bool:
    """Whether the file belongs to Python or to an installed package."""
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or any(map(path.is_relative_to, _LIBRARIES))


class _Line(NamedTuple):
    code: CodeType
    number: int

    @property
    def path(self) -> Path:
        return Path(self.code.co_filename)

    @property
    def is_ours(self) -> bool:
        return self.path.is_relative_to(_PACKAGE)

    @property
    def is_plumbing(self) -> bool:
        generated = self.code.co_filename.startswith(("<frozen", "<eval_with_key"))
        return generated or ("torch" in self.path.parts and self.is_installed)

    @property
    def is_installed(self) -> bool:
        return is_installed(self.path)

    def __str__(self) -> str:
        """The file as its owner knows it, without the folders that only say where it ran."""
        for folder in self.path.parents:
            known = folder in (_PACKAGE.parent, Path.cwd()) or folder.name == "site-packages"
            if known or folder.name.startswith(CODE_FOLDER_PREFIX):
                return f"{self.path.relative_to(folder)}, line {self.number}"
        return f"{self.path.name}, line {self.number}"


def runs_model_code[F: Callable[..., object]](function: F) -> F:
    """Marks where we hand over to a model. Only what fails below such a call can be its fault."""
    _ways_into_models.add(function.__code__)
    return function


def line_in_model(error: BaseException) -> str | None:
    """Where the model failed: in the user's own file if that was on the way. None if it did not."""
    lines = _lines(error)
    entered = next((at for at, line in enumerate(lines) if line.code in _ways_into_models), None)
    inside = [] if entered is None else lines[entered:]
    written = [line for line in inside if not line.is_plumbing]
    theirs = [line for line in written if not line.is_ours]
    if not written:
        return None
    if (last := written[-1]).is_ours:
        # torch's own layers failed, or a network of ours on what the user's code fed it.
        handed_over = last.code in _ways_into_models and last is not inside[-1]
        if not handed_over and not (theirs and last.path.is_relative_to(_PACKAGE / "nets")):
            return None
    return str(([line for line in theirs if not line.is_installed] or theirs or inside)[-1])


@contextmanager
def blaming_the_model(lead: str = "The model failed", advice: str = "") -> Iterator[None]:
    """Turn a fault of the model into a short error. Any other exception passes as it is."""
    try:
        yield
    except BenchError:
        raise
    except (Exception, SystemExit) as error:
        if not (line := line_in_model(error)):
            raise
        where = "in its backward pass" if line.startswith("torch/autograd/") else f"at {line}"
        raise BenchError(f"{lead} {where}: {one_line(error)}{advice}") from error


def as_our_bug(error: Exception) -> BenchError:
    if isinstance(error, MemoryError):
        return BenchError("Out of memory. Free some, and run the same command again.")
    ours = [line for line in _lines(error) if line.is_ours]
    return BenchError(
        f"A bug in bench{f', at {ours[-1]}' if ours else ''}: {one_line(error)} "
        "Please report it, with the traceback that BENCH_DEBUG=1 prints."
    )


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())[:400].rstrip(".")
    return f"{type(error).__name__}{': ' if text else ''}{text}."


def traceback_of(error: BaseException) -> str:
    error.__suppress_context__ = False  # a short message hides its cause from users only
    return "".join(traceback.format_exception(error)).rstrip()


def say_if_debugging(trace: str) -> None:
    if os.environ.get("BENCH_DEBUG", "0") not in ("", "0"):
        say(trace)


def _lines(error: BaseException) -> list[_Line]:
    return [_Line(frame.f_code, at) for frame, at in traceback.walk_tb(error.__traceback__)]
