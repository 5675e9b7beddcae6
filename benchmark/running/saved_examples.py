"""The files of --save-examples. A folder never holds those of two runs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.messages.errors import BenchError
from benchmark.running.plan import DatasetPlan, Unit
from benchmark.workspace.files import write_atomically


def _path(plan: DatasetPlan, model: str, unit: Unit) -> Path:
    folder = Path(plan.request.save_examples or "").expanduser() / plan.dataset.name / model
    return folder / unit.threat / f"{unit.block.start}-{unit.block.stop}.npz"


def require_no_other_examples(plan: DatasetPlan) -> None:
    units = ((name, unit) for name, model in plan.models.items() for unit in plan.pending(model))
    ours = {_path(plan, name, unit) for name, unit in units}
    for folder in {path.parent for path in ours}:
        if others := sorted(set(folder.glob("*-*.npz")) - ours):
            raise BenchError(
                f"{others[0]} is from a run on other images, and would be mixed with this run's "
                "examples. Choose another folder for --save-examples, or remove that one."
            )


def save_examples(
    plan: DatasetPlan, model: str, unit: Unit, examples: dict[str, NDArray[Any]] | None
) -> None:
    if not examples:
        _path(plan, model, unit).unlink(missing_ok=True)
        return
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **examples)
    write_atomically(_path(plan, model, unit), content.getvalue())
