"""A table as Markdown or LaTeX. Text stays text in each."""

import re

from benchmark.messages.console import printable
from benchmark.report.tables import Table


def to_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", printable(text))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = [f"**{escaped(table.title)}**"] if table.title else []
    if table.header:
        rule = ["---:" if numeric else "---" for numeric in table.numeric()]
        header, *rows = ([escaped(cell) for cell in row] for row in [table.header, *table.rows])
        parts.append("\n".join(map(line, [header, rule, *rows])))
    if table.notes:
        parts.append("\n".join(f"- {escaped(note)}" for note in table.notes))
    return "\n\n".join(parts) + "\n"


_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "τ": r"$\tau$", "ε": r"$\epsilon$", "σ": r"$\sigma$"}
)


def to_latex(table: Table) -> str:
    """Needs the booktabs package."""

    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    caption = escaped(" ".join(filter(None, [table.title and f"{table.title}.", *table.notes])))
    if not table.header:
        return f"{caption}\n"
    columns = "".join("r" if numeric else "l" for numeric in table.numeric())
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.header), r"\midrule"]
    lines += [*map(line, table.rows), r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
