"""A table as Markdown or HTML. Text stays text in each."""

import html
import re

from benchmark.messages.console import printable
from benchmark.report.tables import Table

_COLOURED = ("better", "worse", "mixed")
_ON_A_PHONE = {"verdict": " verdict", "seeds": " minor", "clean": " minor"}  # classes, by heading
_PROSE = 40  # characters; a longer cell wraps


def to_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", printable(text))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = [escaped(table.lead)] if table.lead else []
    parts += [f"**{escaped(table.title)}**"] if table.title else []
    if table.header:
        rule = ["---:" if numeric else "---" for numeric in table.numeric()]
        header, *rows = ([escaped(cell) for cell in row] for row in [table.header, *table.rows])
        parts.append("\n".join(map(line, [header, rule, *rows])))
    if table.notes:
        parts.append("\n".join(f"- {escaped(note)}" for note in table.notes))
    if table.verbatim:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", table.verbatim))])
        parts.append(f"{fence}\n{table.verbatim}\n{fence}")
    return "\n\n".join(parts) + "\n"


def html_grid(table: Table) -> str:
    kinds = [
        ("number" if numeric else "text") + _ON_A_PHONE.get(heading, "")
        for numeric, heading in zip(table.numeric(), table.header, strict=True)
    ]

    def cell(row: int, column: int, text: str) -> str:
        verdict = f" {text}" if text in _COLOURED and table.header[column] == "verdict" else ""
        prose = " prose" * (len(text) > _PROSE and " " in text)
        shown = f"<b>{html.escape(text)}</b>" if (row, column) in table.bold else html.escape(text)
        return f'<td class="{kinds[column]}{verdict}{prose}">{shown}</td>'

    def words(text: str) -> str:
        """Each in a span, so that a heading need not break at a hyphen."""
        return " ".join(f"<span>{html.escape(word)}</span>" for word in text.split(" "))

    head = "".join(
        f'<th scope="col" class="{kind}">{words(text)}</th>'
        for kind, text in zip(kinds, table.header, strict=True)
    )
    body = "\n".join(
        f"<tr>{''.join(cell(at, column, text) for column, text in enumerate(row))}</tr>"
        for at, row in enumerate(table.rows)
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"


def to_html(table: Table) -> str:
    """For a notebook. The two classes keep it from reading text between dollars as maths."""

    def tag(name: str, text: str) -> str:
        return f"<{name}>{html.escape(text)}</{name}>" if text else ""

    parts = [tag("p", table.lead), tag("b", table.title), html_grid(table) if table.header else ""]
    parts += [f"<div>{tag('small', note)}</div>" for note in table.notes]
    parts.append(tag("pre", table.verbatim))
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
