"""A result as CSV or JSON, for other programs."""

import csv
import io
import json
import math
import re
from typing import TYPE_CHECKING, Any

from benchmark.report.tables import Table

if TYPE_CHECKING:
    import pandas as pd


def to_json(document: object) -> str:
    return json.dumps(_json_ready(document), indent=1, allow_nan=False) + "\n"


def _defused(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    starts_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
    return f"'{cell}" if starts_formula else cell


def table_csv(table: Table) -> str:
    """The cells as they are shown."""
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(
        [cell if re.fullmatch(r"[-+]?[\d.]*", cell) else _defused(cell) for cell in row]
        for row in [table.header, *table.rows]
    )
    return content.getvalue()


def to_csv(frame: pd.DataFrame) -> str:
    safe = frame.astype(object).apply(lambda column: column.map(_defused, na_action="ignore"))
    whole = frame.select_dtypes("Int64")  # mapping would turn these into floats
    return safe.assign(**dict(whole.items())).to_csv(index=False, lineterminator="\n")


def _json_ready(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
