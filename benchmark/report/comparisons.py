"""A comparison of two runs as tables and as the JSON document."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from benchmark.leaderboard.compare import Comparison
from benchmark.report.output import Output
from benchmark.report.tables import Table, number


def comparison_output(comparison: Comparison) -> Output:
    def document() -> dict[str, Any]:
        parts = {field.name: getattr(comparison, field.name) for field in fields(comparison)}
        del parts["bystanders"]
        changes = comparison.changes.to_dict("records")
        return parts | {"changes": changes, "regressions": comparison.regressions}

    def frame() -> pd.DataFrame:
        for part in ("differences", "added", "removed", "agreement", "regressions"):
            comparison.changes.attrs[part] = getattr(comparison, part)
        return comparison.changes

    return Output(lambda: list(_tables(comparison)), frame, document)


def _tables(comparison: Comparison) -> Iterator[Table]:
    notes = list(comparison.differences)
    for word, names in (("Added", comparison.added), ("Removed", comparison.removed)):
        notes += [f"{word}: {', '.join(names)}."] if names else []
    same = ["Nothing: the weights, protocol, images and seed are the same."]
    yield Table(f"What differs from {comparison.a} to {comparison.b}", notes=notes or same)

    for (dataset, threat), group in comparison.changes.groupby(["dataset", "threat"], sort=False):
        rows = group.to_dict("records")
        if threat == "clean":
            header = ["model", "rank A", "rank B", "clean A", "clean B"]
            cells = [
                [
                    row["name"],
                    *(str(row[rank] or "-") for rank in ("rank_a", "rank_b")),
                    *_change(row, "accuracy"),
                ]
                for row in rows
            ]
            title = f"{dataset}: rank and clean accuracy"
        else:
            header = ["model", "measure", "A", "B"]
            cells = [
                [row["name"], label, *_change(row, label.lower())]
                for row in rows
                for label in ("RNAE", "accuracy")
                if label == "accuracy" or not row["rnae_a"] == row["rnae_b"] == 1
            ]
            title = f"{dataset}: {threat}"
        yield Table(
            title,
            [*header, "change", "95% interval", "verdict"],
            cells,
            key_columns=1 if threat == "clean" else 2,
        )

    agreement = [
        f"Rank agreement on {each['dataset']}, against {each['baseline']}: "
        f"Kendall's τ = {number(each['kendall_tau'], '.2f')} over {each['models']} models."
        for each in comparison.agreement
    ]
    if comparison.changes.empty:
        yield Table("", notes=["The runs share no model."])
    else:
        yield Table("", notes=["Accuracy is in %, averaged over a threat's levels.", *agreement])


def _change(row: Mapping[Any, Any], measure: str) -> list[str]:
    scale, digits = (100, ".1f") if measure == "accuracy" else (1, ".3f")
    a, b, change, low, high = (
        scale * row[f"{measure}_{part}"] for part in ("a", "b", "change", "low", "high")
    )
    interval = number(low, "") if math.isnan(low) else f"{low:+z{digits}},{high:+z{digits}}"
    values = [number(a, digits), number(b, digits), number(change, f"+z{digits}")]
    return [*values, interval, row[f"{measure}_verdict"]]
