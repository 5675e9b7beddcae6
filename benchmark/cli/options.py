"""The options that several commands share, and parsing what users type into them."""

import ast
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from benchmark.api import BenchError, Output
from benchmark.messages.console import say


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


FormatOption = Annotated[Format, Option("--format", help="How to print the result.")]
WorkspaceOption = Annotated[
    Path | None,
    Option(help="The folder of your models and results. Default: BENCH_WORKSPACE, else this one."),
]
Data = Annotated[
    Path | None, Option(help="The folder that holds CIFAR. Default: BENCH_DATA, else a download.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. Default: a GPU if there is one.")]
Devices = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N, or cuda:0,cuda:1 for a worker on each.")
]
Models = Annotated[str, Option(help="all, NAME,NAME or a quoted glob such as 'resnet18*'.")]
OnlyDataset = Annotated[str | None, Option(help="Only this dataset.")]
Images = Annotated[
    int | None, Option(help="The first N test images. Default: the protocol's, or all.")
]
Seed = Annotated[int, Option(help="Seeds the random starts and the noise.")]
RunName = Annotated[str | None, Option(help="Keep the run under this name.")]
Replace = Annotated[bool, Option("--replace", help="Let --name replace an earlier run.")]
Fresh = Annotated[bool, Option("--fresh", help="Measure again what is stored.")]
Workers = Annotated[int | None, Option(help="Worker processes on this machine (Dask).")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler.")]
RunArgument = Annotated[str | None, Argument(help="Default: the newest run, else the shipped zoo.")]
RankBy = Annotated[str | None, Option(help="THREAT, THREAT:nae or THREAT:accuracy.")]
Baseline = Annotated[str | None, Option(help="Rank everything against this model.")]
Details = Annotated[bool, Option("--details", help="Every level's accuracy, NAE and RNAE.")]

_READING = "Your own test set"
Classes = Annotated[
    str | None,
    Option(
        help="Class to logit: sorted, numbers, or a file with a class a line in logit order.",
        rich_help_panel=_READING,
    ),
]
Resize = Annotated[
    str | None,
    Option(help="The shorter side, before a crop; or HEIGHT,WIDTH.", rich_help_panel=_READING),
]
Crop = Annotated[
    str | None,
    Option(
        help="The centre: a side, HEIGHT,WIDTH or none. Default: a one-sided --resize.",
        rich_help_panel=_READING,
    ),
]
Interpolation = Annotated[
    str | None,
    Option(
        help="bilinear (default), bicubic, nearest, lanczos, box or hamming.",
        rich_help_panel=_READING,
    ),
]
Channels = Annotated[
    int | None, Option(help="1 or 3. Default: 3 if any image has colour.", rich_help_panel=_READING)
]


def show(output: Output, form: Format) -> None:
    sys.stdout.write(output.text(form))
    if output.advice and form is Format.table:
        sys.stdout.flush()
        say(f"\n{output.advice}")
    output.raise_failures()


def comma_list[T](option: str, text: str, kind: Callable[[str], T]) -> list[T]:
    try:
        return [kind(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise BenchError(
            f"{option} takes numbers with commas between them, not '{text}'."
        ) from None


def key_values(pairs: list[str]) -> dict[str, Any]:
    """KEY=VALUE, where VALUE is a Python literal, true, false, or else plain text."""
    arguments = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not key.isidentifier():
            raise BenchError(f"--arch-arg takes KEY=VALUE, not '{pair}'.")
        try:
            arguments[key] = ast.literal_eval(text.title() if text in ("true", "false") else text)
        except ValueError, SyntaxError:
            arguments[key] = text
    return arguments
