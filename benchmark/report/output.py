"""What a command gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from benchmark.messages.errors import BenchError, look_up
from benchmark.report.exports import to_csv, to_json
from benchmark.report.latex import to_latex
from benchmark.report.markup import to_html, to_markdown
from benchmark.report.tables import Table
from benchmark.report.terminal import to_terminal

if TYPE_CHECKING:
    import pandas as pd

type MakeFrame = Callable[[], pd.DataFrame]


@dataclass(frozen=True)
class Output:
    """One result in its three shapes, each made only if it is asked for."""

    tables: Callable[[], list[Table]] = field(repr=False)
    frame: MakeFrame = field(repr=False)
    document: Callable[[], object] = field(repr=False)
    failures: Sequence[str] = ()  # why the command line would exit with 1
    advice: str = ""  # for a person at a terminal
    csv_frame: MakeFrame | None = field(default=None, repr=False)  # where `frame` has an index
    latex: Callable[[], str] | None = field(default=None, repr=False)  # where a paper needs more

    def text(self, format: str = "table") -> str:
        """As the command line prints it: table, json, csv, markdown or latex."""

        def written(render: Callable[[Table], str]) -> str:
            return "\n".join(map(render, self.tables()))

        writers = {
            "table": lambda: written(to_terminal),
            "json": lambda: to_json(self.document()),
            "csv": lambda: to_csv((self.csv_frame or self.frame)()),
            "markdown": lambda: written(to_markdown),
            "latex": self.latex or (lambda: written(to_latex)),
        }
        return look_up("format", format, writers)()

    def _repr_html_(self) -> str:
        return "\n".join(map(to_html, self.tables()))

    def raise_failures(self) -> None:
        if self.failures:
            raise BenchError("\n".join(self.failures))
