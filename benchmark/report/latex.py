"""A table as LaTeX that pdflatex compiles with booktabs alone, whatever its text holds."""

import re
import unicodedata

from benchmark.messages.console import printable
from benchmark.report.tables import Table

_SYMBOLS = (
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", '"': "''", "†": r"$^\dagger$", "±": r"$\pm$"}
    | {"τ": r"$\tau$", "ε": r"$\epsilon$", "σ": r"$\sigma$", "∞": r"$\infty$", "×": r"$\times$"}
)


def escaped(text: str) -> str:
    def typeset(char: str) -> str:
        accented = char <= "ÿ" and char.isalpha() and unicodedata.normalize("NFD", char) != char
        if char.isascii() or accented or char in _SYMBOLS or char in "ßæøÆØ":
            return _SYMBOLS.get(char, char)
        return f"(U+{ord(char):04X})"  # the default fonts lack it, and it would stop the build

    written = re.sub("-(?=-)", "-{}", "".join(map(typeset, printable(text))))
    return written.replace(r"L$\infty$", r"$L_\infty$")


def _aligned(column: list[str]) -> list[str]:
    """Right-aligned cells, padded so that the decimal points of a mean and its spread line up."""
    spreads = [cell.partition(" ± ")[2] for cell in column]
    widest = max(spreads, key=len, default="")
    cells = []
    for cell, spread in zip(column, spreads, strict=True):
        text = re.sub(r"(^| )-(?=\d)", r"\1$-$", escaped(cell.partition(" ± ")[0]))
        if spread:
            padding = r"\hphantom{0}" * (len(widest) - len(spread))
            text += rf"\,$\pm$\,{padding}{escaped(spread)}"
        elif widest:
            text += rf"\hphantom{{\,$\pm$\,{escaped(widest)}}}"
        cells.append(text)
    return cells


def _heading(text: str, numeric: bool) -> str:
    """Of a column of numbers, on two lines if one would be wider than they are."""
    first, _, rest = text.partition(" ")
    if numeric and rest and len(text) > 10:
        return rf"\shortstack[r]{{{escaped(first)}\\{escaped(rest)}}}"
    return escaped(text)


def to_latex(table: Table) -> str:
    caption = escaped(" ".join(filter(None, [table.lead, table.title and f"{table.title}."])))
    notes = [escaped(note) for note in table.notes]
    comments = [f"% {printable(line)}" for line in table.verbatim.splitlines()]
    if not table.header:
        return "\n".join(filter(None, [caption, *notes, *comments])) + "\n"
    numeric = table.numeric()
    columns = [
        _aligned(list(cells)) if is_number else [*map(escaped, cells)]
        for is_number, cells in zip(numeric, zip(*table.rows, strict=True), strict=False)
    ]
    for row, column in table.bold:  # this bold is as wide as the regular, so digits stay in line
        columns[column][row] = rf"{{\fontseries{{b}}\selectfont {columns[column][row]}}}"
    header, *rows = (
        " & ".join(cells) + r" \\"
        for cells in [
            map(_heading, table.header, numeric, strict=True),
            *zip(*columns, strict=True),
        ]
    )
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", r"\smallskip\footnotesize"]
    lines += [r"\setlength{\tabcolsep}{3pt}", rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}"]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    lines += [r"\par\smallskip\raggedright", *notes] if notes else []
    return "\n".join([*lines, r"\end{table}", *comments]) + "\n"
