"""The `bench` command: it parses, calls the API and renders."""

import functools
import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from benchmark.api import BenchError
from benchmark.cli import managing, measuring, options, sharing, viewing
from benchmark.messages.console import say
from benchmark.messages.culprit import as_our_bug, say_if_debugging, traceback_of

app = typer.Typer(
    help="Which image classifier is more robust, and is the difference real?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _with_short_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except BrokenPipeError:
            raise  # typer ends quietly, as a pipe into `head` expects
        except Exception as error:
            say_if_debugging(traceback_of(error))
            say(f"Error: {error if isinstance(error, BenchError | OSError) else as_our_bug(error)}")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            say("Stopped. Finished work is kept: run the same command, without --fresh, to go on.")
            raise typer.Exit(130) from None

    return guarded


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rnae-bench {version('rnae-bench')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    workspace: options.WorkspaceOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    if workspace:
        context.default_map = {str(context.invoked_subcommand): {"workspace": workspace}}


for _command in (*measuring.COMMANDS, *viewing.COMMANDS, *managing.COMMANDS, *sharing.COMMANDS):
    app.command("import" if _command is sharing.import_run else None)(_with_short_errors(_command))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a time limit cleans up like Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    app()
