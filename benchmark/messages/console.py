"""Messages and progress bars, on standard error. Results alone go to standard output."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

# No markup or emoji codes: names and paths are the user's text and stay as typed.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """One line, with control characters shown as their codes, so that none reaches a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(message: str) -> None:
    console.print("\n".join(map(printable, message.split("\n"))), soft_wrap=True)


@contextmanager
def progress(total: float, done: int = 0) -> Iterator[Callable[[float, str], None]]:
    """A bar with the time left. Yields a function of the work just done and a new caption."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%"),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
        speed_estimate_period=1800,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda amount, caption: bar.update(task, advance=amount, description=caption)
