"""The report, in a real browser."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up_runs import entry, lab, scoring, store, threat

from benchmark import api


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield (launched := driver.chromium.launch(executable_path=chromium))
        launched.close()


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def show(page, run=None):
    api.report(run, out="r.html", examples=False)
    page.goto(Path("r.html").resolve().as_uri())


def test_a_measured_run_with_examples_and_transfer(bench, page):
    description = "<script>document.title='ran'</script> =1+1 [bold] $x$"
    bench.register("base", "--description", [description])
    for seed, name in enumerate(["z_1", "a_2"], 1):
        bench.register(name, seed=seed, baseline="base")
    bench.quick("z_1,a_2")
    bench("transfer --models base,z_1 --images 50")
    bench("report --out r.html --figures figures")
    plots = ("pgd-rnae", "pgd-accuracy", "gaussian-rnae", "gaussian-accuracy", "transfer")
    assert {path.name for path in Path("figures").iterdir()} == {
        f"digits-{plot}.{form}" for plot in plots for form in ("png", "svg", "pdf")
    }
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(Path("r.html").resolve().as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url] and not errors
    assert page.title() != "ran" and description in page.inner_text("body")
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) == 3 * 8 and all(widths) and page.locator("svg").count() == len(plots)
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))
    command = page.inner_text("pre >> text=bench run").removeprefix("bench")
    assert bench.json(command)["boards"][0]["measured_units"] == 0
    show(page, "transfer")
    assert "source" in page.locator("table").first.inner_text()


def test_families_lead_and_the_page_suits_phone_dark_mode_and_paper(page):
    store(lab(plain=[0.5, 0.51, 0.49], mine=[0.6, 0.61, 0.59]))
    show(page)
    assert "mine ranks first" in page.locator(".finding").first.inner_text()
    assert "RNAE: the accuracy" in page.inner_text("aside") and "training seeds" in page.inner_text(
        "aside"
    )
    single = page.locator("td", has_text="mine-s1").first
    assert not single.is_visible()
    page.locator("summary").first.press("Enter")
    assert single.is_visible()

    page.set_viewport_size({"width": 320, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    verdict = page.locator("td.verdict").first.bounding_box()
    assert verdict["x"] + verdict["width"] <= 320

    def brightness(selector, part):
        colour = page.eval_on_selector(selector, f"each => getComputedStyle(each).{part}")
        return np.mean([int(channel) for channel in colour[4:-1].split(",")])

    for media, is_dark in (("screen", True), ("print", False)):
        page.emulate_media(media=media, color_scheme="dark")
        contrast = brightness("svg text", "fill") - brightness("body", "backgroundColor")
        assert contrast > 150 if is_dark else contrast < -150
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0


def test_tables_and_figures_can_be_saved(page):
    store(lab(plain=[0.5, 0.51, 0.49], mine=[0.6, 0.61, 0.59]))
    show(page)

    def saved(label):
        with page.expect_download() as download:
            page.locator("a", has_text=label).first.press("Enter")
        return Path(download.value.path())

    assert pd.read_csv(saved("CSV"))["pgd:rnae"].tolist() == pytest.approx([0.8, 1])
    assert saved("LaTeX").read_text() == api.results.leaderboard().text("latex")
    assert "one seed" in ElementTree.parse(saved("SVG")).getroot().itertext()
    assert "@inproceedings{madry2018towards" in saved("BibTeX").read_text()


def test_200_models_can_be_sorted_and_filtered_by_keyboard(page):
    store(
        [
            (entry(f"m{at}", "m0"), scoring(0.9, 0.3 + at / 500, 0.1, images=100))
            for at in range(200)
        ]
    )
    show(page)
    board = page.locator(".grid").first
    assert board.bounding_box()["height"] < page.viewport_size["height"]
    for reverse in (False, True):
        board.get_by_role("button", name="pgd RNAE").press("Enter")
        column = board.locator("td:nth-child(5)").all_inner_texts()
        assert len(column) == 200 and column == sorted(column, key=float, reverse=reverse)
    page.get_by_role("searchbox").first.fill("m19")
    assert board.locator("tbody tr:visible").count() == 11


def test_the_studys_page_needs_no_data_and_credits_its_source(bench):
    assert "no example images" in bench("report published --out r.html").stderr
    page = Path("r.html").read_text()
    assert '<a href="https://doi.org/10.57237/j.se.2023.01.005"' in page
    assert "copied, not measured" in page and "bench run" not in page


def test_no_view_holds_an_absolute_path():
    models = lab(plain=[0.5], mine=[0.6])
    card = models[1][0].card.model_copy(update={"architecture": "/home/ada/x/net.py:Net"})
    models[1] = models[1][0].model_copy(update={"card": card}), models[1][1]
    attack = threat(method="torchattacks:PGD", levels=["1/255", "2/255"], file="/home/ada/w.pt")
    store(models, {"pgd": attack}, options={"--data": "/home/ada/cifar"})
    api.report(out="r.html")
    views = [each.text("json") for each in (api.results.leaderboard(), api.methods())]
    assert not any(
        "/home" in view or "/ada" in view for view in [Path("r.html").read_text(), *views]
    )
