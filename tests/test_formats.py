"""Users' text stays text in every format."""

import csv
import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from small_models import board_of, first, outcomes

from benchmark.report import figures
from benchmark.report.boards import boards_output
from benchmark.report.output import Output
from benchmark.report.plot_style import figure_bytes
from benchmark.report.tables import Table

NASTY = [
    "<script>x</script>",
    "=1+1",
    "a|b",
    "_a_ *b*",
    "5% $x$",
    "[bold]b[/bold]",
    r"a\b&amp;",
    ":cat:",
]


def rendered(text, form):
    table = Table(text, ["h"], [[text]], [text])
    return Output(lambda: [table], lambda: pd.DataFrame({"h": [text]}), dict).text(form)


@pytest.mark.parametrize("text", NASTY)
def test_terminal_and_markdown(text):
    assert rendered(text, "table").count(text) == 3
    tokens = MarkdownIt().enable("table").parse(rendered(text, "markdown"))
    shown = [
        "".join(c.content for c in t.children if c.type == "text") for t in tokens if t.children
    ]
    assert shown == [text, "h", text, text]


def test_control_characters_do_not_reach_the_terminal():
    assert "\x1b" not in rendered("a\x1b[2Jb", "table")
    assert rendered("a\nb", "markdown").count("a\\\\nb") == 3


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1"])
def test_csv_holds_no_formula(text):
    assert list(csv.reader(io.StringIO(rendered(text, "csv")))) == [["h"], [f"'{text}"]]


def test_csv_keeps_numbers_as_numbers(bench):
    rows = list(csv.DictReader(io.StringIO(bench("compare published zoo --format csv").stdout)))
    assert any(row["accuracy_change"].startswith("-0.") for row in rows)
    assert rows[0]["rank_a"].isdecimal() and rows[0]["rnae_low"] == ""


def test_latex_escapes():
    assert r"a\_b 5\% \$x\$ \& \#\{\} \textbackslash{}input \\" in rendered(
        r"a_b 5% $x$ & #{} \input", "latex"
    )
    assert r"{[}bold{]} \textless{}\textbar{}\textgreater{} a-{}-b" in rendered(
        "[bold] <|> a--b", "latex"
    )


def test_plots_show_names_literally():
    name = r"_$\notmath$ 5%"
    board = board_of(
        {"base": outcomes(first(900), first(500)), name: outcomes(first(900), first(400))}
    )
    for plot in (figures.forest_plot, figures.level_plot):
        assert name in figure_bytes(plot(board, "pgd"), "svg").decode()
    assert name in boards_output([board]).text("table")


def test_a_cell_too_long_for_a_listing_breaks_at_a_hyphen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    table = Table("", ["model", "interval"], [["resnet18-simam-compact", "0.908-1.004"]])
    lines = Output(lambda: [table], list, list).text("table").splitlines()
    assert [line.split() for line in lines[2:]] == [["resnet18-simam-", "0.908-1.004"], ["compact"]]


@pytest.mark.parametrize("length", [12, 40, 64])
def test_a_board_fits_80_columns_and_breaks_no_name(length):
    name = ("a-long-name-" * 6)[: length - 1] + "x"
    models = {"base": outcomes(first(900), first(500)), name: outcomes(first(900), first(400))}
    for details in (False, True):
        lines = boards_output([board_of(models)], details=details).text().splitlines()
        rows = [line for line in lines if line.startswith("2 ")]
        assert max(map(len, lines)) <= 80 and all(name in row for row in rows)
        assert "1.250" in "".join(rows) and "worse" in "".join(rows)


@pytest.mark.parametrize("text", NASTY)
def test_a_notebook_shows_text_as_text(text):
    table = Table(text, [text], [[text]], [text], lead=text, verbatim=text)
    shown = ElementTree.fromstring(Output(lambda: [table], list, list)._repr_html_())
    assert "".join(shown.itertext()).count(text) == 6
