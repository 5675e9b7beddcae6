"""Exporting and importing runs, and clearing them away."""

import json
import zipfile
from pathlib import Path

import pytest
from small_models import MODEL_FILE

from benchmark import api
from benchmark.store import exchange
from benchmark.store.housekeeping import MEASURING
from benchmark.store.runs import without_folders


@pytest.fixture
def exported(bench):
    Path("net.py").write_text(MODEL_FILE.replace("classes=10", "classes=10, log=None"))
    bench.register("a", "--arch-arg", [f"log={Path.cwd()}/private/log.txt"])
    bench.register("b", seed=1, baseline="a")
    bench.quick("b", "--images 100 --name ours")
    bench("export ours --out ours.zip")


def rewritten(change):
    with zipfile.ZipFile("ours.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile("bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edited(old, new):
    return lambda m: m.update({"export.json": m["export.json"].replace(old, new)})


def test_an_import_gives_the_same_board_and_holds_nothing_private(bench, exported):
    for _ in range(2):
        bench("import ours.zip --workspace theirs")
    ours, theirs = (api.leaderboard("ours", workspace=place) for place in (".", "theirs"))
    assert ours.equals(theirs) and len(list(Path("theirs").rglob("*.parquet"))) == 4
    bench("report ours --out r.html --workspace theirs")
    with zipfile.ZipFile("ours.zip") as archive:
        text = archive.read("export.json").decode()
    assert "private" not in text and Path.cwd().parent.name not in text and "class Net" not in text

    bench("import ours.zip --name again")
    assert set(api.compare("ours", "again")["accuracy_change"]) == {0}


def test_a_shipped_run_travels_too(bench):
    bench("export published --out p.zip")
    assert api.leaderboard(api.import_run("p.zip")).equals(api.leaderboard("published"))


def test_imported_outcomes_never_stand_in_for_a_measurement(bench, exported):
    honest = api.leaderboard("ours")
    rewritten(lambda m: m.update({"digits/b/pgd/correct": bytes([1] * 300)}))
    assert "exists and keeps its numbers" in bench.error("import bad.zip")
    bench("import bad.zip --name forged")
    assert api.run("b", protocol="quick.toml", images=100).equals(honest)


BAD = {
    "damaged": lambda m: m.pop("digits/a/pgd/clean"),
    "damaged: cannot reshape": lambda m: m.update({"digits/a/pgd/correct": bytes(8)}),
    "other values than shares": lambda m: m.update({"digits/a/pgd/clean": bytes([7] * 100)}),
    "not a plain name": edited(b'"name": "ours"', b'"name": "../../out"'),
    "upgrade rnae-bench": edited(b'{"format": 1, "run"', b'{"format": 99, "run"'),
    "not written by": lambda m: m.pop("export.json"),
    "over the limit|more than the limit": lambda m: m.update({"filler": bytes(2**21)}),
}


def test_a_bad_file_is_refused_and_nothing_is_written(exported, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_UNPACKED_BYTES", 2**20)
    for message, change in BAD.items():
        rewritten(change)
        with pytest.raises(api.BenchError, match=message):
            api.import_run("bad.zip", workspace="theirs")
    whole = Path("ours.zip").read_bytes()
    for content in (whole[: len(whole) // 2], whole[:60] + bytes(8) + whole[68:], b""):
        Path("bad.zip").write_bytes(content)
        with pytest.raises(api.BenchError, match="damaged"):
            api.import_run("bad.zip", workspace="theirs")
    assert not Path("theirs").exists()
    with pytest.raises(api.BenchError, match="not an export"):
        api.export("ours", out="bad.zip")


def test_pruning_shows_first_and_frees_only_what_no_run_uses(bench, exported, workspace):
    bench.quick("b", "--images 100 --seed 1 --name other")
    assert api.prune().empty and "ships with bench" in bench.error("delete-run zoo")
    bench("delete-run other")
    assert json.loads(Path("results/runs/latest.json").read_text())["name"] == "ours"
    assert "a on digits: 2 files" in bench("prune").stderr
    with workspace.holding(MEASURING):
        assert "under way" in bench.error("prune --yes")
    assert len(list(Path("results").rglob("*.parquet"))) == 8
    bench("prune --yes")
    assert len(list(Path("results").rglob("*.parquet"))) == 4
    assert bench.quick("b", "--images 100")["measured_units"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "file:///home/alice/u",
        "sqlite:////home/alice/x.db",
        "/a/b:/home/alice/lib",
        "~alice/logs",
        r"C:\Users\alice\w",
    ],
)
def test_no_form_of_a_path_keeps_its_users_name(text):
    assert "alice" not in without_folders(f"{{'x': '{text}'}}") + without_folders(text)
    assert without_folders("at 1/255,2/255, hf:lab/net") == "at 1/255,2/255, hf:lab/net"
