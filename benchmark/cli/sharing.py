"""The commands that pass runs on, and clear them away."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmark import api
from benchmark.cli import options as o
from benchmark.messages.console import say


def export(
    out: Annotated[Path, Option(help="The zip file to write.")],
    run: o.RunArgument = None,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Write a run as one small file, with no weights, code or images."""
    api.export(run, out=out, workspace=workspace)
    say(f"Wrote {out}.")


def import_run(
    file: Annotated[Path, Argument(help="A file from `bench export`.")],
    name: o.RunName = None,
    replace: o.Replace = False,
    workspace: o.WorkspaceOption = None,
) -> None:
    """Add someone else's run to the workspace. No code runs."""
    kept = api.import_run(file, name=name, replace=replace, workspace=workspace)
    say(f"Imported {kept}. Show it with: bench leaderboard {kept}")


def delete_run(
    names: Annotated[list[str], Argument()], workspace: o.WorkspaceOption = None
) -> None:
    """Delete runs of your own. Their outcomes stay until `bench prune`."""
    api.delete_run(names, workspace=workspace)
    say(f"Deleted {', '.join(names)}.")


def prune(
    yes: Annotated[bool, Option("--yes", help="Delete them.")] = False,
    workspace: o.WorkspaceOption = None,
) -> None:
    """List the stored outcomes that no run uses, and with --yes delete them."""
    api.prune(yes=yes, workspace=workspace)


COMMANDS = (export, import_run, delete_run, prune)
