import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmark.cli.main import app
from benchmark.zoo.cards import NORMALIZATIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_generated_tables_are_current():
    subprocess.run([sys.executable, ROOT / "tools/render_docs.py", "--check"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_example_protocol_runs(bench):
    Path("mine.toml").write_text(re.findall(r"```toml\n(.*?)```", text("protocols.md"), re.S)[-1])
    bench.register()
    (board,) = bench.json("run --models mine --protocol mine.toml --images 10")["boards"]
    assert list(board["models"][0]["threats"]) == ["l2", "blur", "worst", "deepfool"]


@pytest.mark.slow
def test_the_clipping_example_prints_what_the_study_page_shows(cifar, monkeypatch, capsys):
    monkeypatch.setenv("BENCH_DATA", str(cifar))
    code, shown = re.findall(r"```(?:python|text)\n(.*?)```", text("study.md"), re.S)
    exec(code, {})
    got, shown = ([*map(int, re.findall(r"\d+", out))] for out in (capsys.readouterr().out, shown))
    assert len(got) == 8 and got == pytest.approx(shown, abs=2)


def test_every_command_and_normalisation_is_documented():
    for command in app.registered_commands:
        assert f"`bench {command.name or command.callback.__name__.replace('_', '-')}" in text(
            "commands.md"
        )
    for name, (mean, std) in NORMALIZATIONS.items():
        (row,) = re.findall(rf"^\| `{name}` \|(.*)", text("models.md"), re.MULTILINE)
        assert [float(value) for value in re.findall(r"[\d.]+", row)] == [*mean, *std]
