"""Plain lists: models, runs, planned work and the transfer matrix."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from benchmark.messages.console import say
from benchmark.report.output import Output
from benchmark.report.tables import Table, percent
from benchmark.store.runs import LATEST
from benchmark.workspace.layers import Workspace
from benchmark.zoo.catalog import read_catalog

if TYPE_CHECKING:
    import pandas as pd

type Records = list[dict[str, Any]]
CLEAR_GAP = 0.03  # in accuracy


def _listing(key: str, records: Records, tables: Callable[[], list[Table]]) -> Output:
    def frame() -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(records)

    return Output(tables, frame, lambda: {key: records})


def models_output(workspace: Workspace) -> Output:
    zoo, damaged = read_catalog(workspace)
    for error in damaged.values():
        say(error)
    records: Records = [
        {
            **model.card.model_dump(include={"name", "dataset", "architecture", "baseline"}),
            "family": model.card.family,
            "clean": model.card.origin.clean_accuracy,
            "shipped": model.shipped,
            "description": model.card.description,
        }
        for model in zoo.values()
    ]

    def tables() -> list[Table]:
        header = ["model", "dataset", "architecture", "baseline", "clean", "owner"]
        rows = [
            [
                r["name"],
                r["dataset"],
                r["architecture"],
                r["baseline"],
                percent(r["clean"], ".2f"),
                "shipped" if r["shipped"] else "yours",
            ]
            for r in records
        ]
        notes = [f"{r['name']}: {r['description']}" for r in records if r["description"]]
        return [Table("Models", header, rows, notes)]

    return _listing("models", records, tables)


def runs_output(workspace: Workspace) -> Output:
    from benchmark.store.housekeeping import readable_runs

    by_name, errors = readable_runs(workspace)
    for error in errors:
        say(error)
    runs = [run for name, run in by_name.items() if name != LATEST]
    records: Records = [
        {
            "name": run.name,
            "created": run.created,
            "protocol": run.protocol,
            "dataset": section.dataset,
            "images": section.images,
            "models": len(section.entries),
        }
        for run in sorted(runs, key=lambda run: run.created)
        for section in run.sections
    ]
    return _listing("runs", records, lambda: [_as_is("Runs", records)])


def work_output(records: Records) -> Output:
    def tables() -> list[Table]:
        errors = {f"{r['model']}: {r['error']}": None for r in records if r["error"]}
        shown = [{key: r[key] for key in r if key != "error"} for r in records if not r["error"]]
        return [_as_is("Units of work: one model, one threat, one block of images", shown, *errors)]

    return _listing("work", records, tables)


def _as_is(title: str, records: Records, *notes: str) -> Table:
    header = [key.replace("_", " ") for key in (records[0] if records else ())]
    return Table(title, header, [list(map(str, record.values())) for record in records], [*notes])


def transfer_title(matrix: pd.DataFrame) -> str:
    return (
        f"Each target's accuracy (%) on PGD examples made on each source, "
        f"at {matrix.attrs['level']}, on {matrix.attrs['images']:,} images"
    )


def transfer_notes(matrix: pd.DataFrame) -> list[str]:
    failed = matrix.attrs["failed_checks"]
    notes = [
        f"{name} failed a check, so examples made on it may be weak: {reasons}."
        for name, reasons in failed.items()
    ] + [
        f"{name} may mask its gradient: examples made on {best} fool it more than its own. "
        f"Check it with `bench run --models {name} --baseline {best}`."
        for name, best in matrix.idxmin().items()
        if name not in failed and matrix[name][name] - matrix[name][best] > CLEAR_GAP
    ]
    return notes or ["Against its own baseline, each model passed the checks for gradient masking."]


def transfer_output(matrix: pd.DataFrame) -> Output:
    def tables() -> list[Table]:
        # Targets go by their row's number: names are too wide for a matrix.
        numbers = [str(at + 1) for at in range(len(matrix))]
        rows = [
            [number, str(source), *map(percent, values)]
            for number, source, values in zip(numbers, matrix.index, matrix.to_numpy(), strict=True)
        ]
        notes = ["Columns are the targets, numbered like the rows.", *transfer_notes(matrix)]
        return [Table(transfer_title(matrix), ["#", "source", *numbers], rows, notes)]

    def with_failed_checks() -> pd.DataFrame:
        failed, rows = matrix.attrs["failed_checks"], matrix.reset_index()
        return rows.assign(**{"failed checks": rows["source"].map(failed)}) if failed else rows

    return Output(
        tables,
        lambda: matrix,
        lambda: matrix.attrs | {"accuracy": matrix.to_dict("index")},
        csv_frame=with_failed_checks,
    )
