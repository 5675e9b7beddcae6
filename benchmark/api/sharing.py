"""Passing runs on, and clearing them away."""

from pathlib import Path

from benchmark.api.types import DataFrame, Names, Place
from benchmark.messages.console import say
from benchmark.workspace.layers import Workspace


def export(run: str | None = None, *, out: str | Path, workspace: Place = None) -> None:
    """Write a run as one zip file, with no weights, code, images or paths."""
    from benchmark.store.exchange import export_run
    from benchmark.store.runs import read_run

    place = Workspace(workspace)
    export_run(place, read_run(place, run), Path(out).expanduser())


def import_run(
    file: str | Path, *, name: str | None = None, replace: bool = False, workspace: Place = None
) -> str:
    """Add an exported run to the workspace, and return its name. No code runs."""
    from benchmark.store import exchange

    return exchange.import_run(
        Workspace(workspace), Path(file).expanduser(), name, replace=replace
    ).name


def delete_run(names: Names, *, workspace: Place = None) -> None:
    """Delete runs of your own. Their outcomes stay until `prune`."""
    from benchmark.store.housekeeping import delete_runs

    delete_runs(Workspace(workspace), names.split(",") if isinstance(names, str) else names)


def prune(*, yes: bool = False, workspace: Place = None) -> DataFrame:
    """The stored outcomes that no run uses, by model. They are deleted only with `yes`."""
    import pandas as pd

    from benchmark.store.housekeeping import describe_file, free_unused_outcomes, unused_outcomes

    place = Workspace(workspace)
    files = pd.DataFrame(
        map(describe_file, unused_outcomes(place)), columns=["dataset", "model", "files", "bytes"]
    )
    by_model = files.groupby(["dataset", "model"], as_index=False).sum()
    for row in by_model.to_dict("records"):
        say(f"{row['model']} on {row['dataset']}: {row['files']:,} files")
    total = f"{len(files):,} files ({files['bytes'].sum() / 1e6:.2f} MB) that no run uses"
    if yes:
        free_unused_outcomes(place)
    say(
        f"Deleted {total}."
        if yes
        else f"There are {total}." + " Add --yes to delete them." * bool(len(files))
    )
    return by_model
