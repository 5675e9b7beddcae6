"""Users' text stays text in every format."""

import csv
import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from small_models import board_of, first, outcomes

from benchmark.report import figures
from benchmark.report.boards import boards_output
from benchmark.report.output import Output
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
    for plot in (figures.forest_plot, figures.accuracy_plot):
        assert name in figures.figure_bytes(plot(board, *board.groups()[0]), "svg").decode()
    assert name in boards_output([board]).text("table")


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser.new_context(offline=True).new_page()
        browser.close()


def test_the_report_in_a_browser(bench, page):
    description = "<script>document.title='ran'</script> =1+1 [bold] $x$"
    bench.register("base", "--description", [description])
    for seed, name in enumerate(["z_1", "a_2"], 1):
        bench.register(name, seed=seed, baseline="base")
    bench.quick("z_1,a_2")
    bench("transfer --models base,z_1 --images 50")
    bench("report --out r.html --figures figures")
    assert {path.name for path in Path("figures").iterdir()} == {
        f"digits-{plot}.{form}"
        for plot in ("base-rnae", "base-accuracy", "transfer")
        for form in ("png", "svg", "pdf")
    }
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(Path("r.html").resolve().as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url] and not errors
    assert page.title() != "ran" and description in page.inner_text("body")
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) == 3 + 3 * 8 and all(widths)

    board = page.locator("table").first

    def column(number):
        return board.locator(f"tbody td:nth-child({number})").all_inner_texts()

    board.get_by_role("button", name="model").click()
    assert column(2) == ["a_2", "base", "z_1"]
    for reverse in (False, True):
        board.get_by_role("button", name="pgd RNAE").click()
        assert column(4) == sorted(column(4), key=float, reverse=reverse)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("run", ["zoo", "published"])
def test_a_report_needs_no_data(bench, run):
    assert "no example images" in bench("report --out r.html", run).stderr
    assert "resnet18-cbam" in Path("r.html").read_text()


def test_a_name_too_long_for_the_terminal_breaks_at_a_hyphen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    table = Table("", ["model", "interval"], [["resnet18-simam-compact", "0.908-1.004"]])
    lines = Output(lambda: [table], list, list).text("table").splitlines()
    assert [line.split() for line in lines[2:]] == [["resnet18-simam-", "0.908-1.004"], ["compact"]]
