import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from small_models import MODEL_FILE, QUICK_PROTOCOL

from benchmark.evaluation.evaluator import Evaluator
from benchmark.running import plan
from benchmark.store import outcomes

RUN = "run --protocol quick.toml --models"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_IMAGES", 200)


def work(board):
    return board["measured_units"], board["reused_units"]


def numbers(board, name="mine"):
    return board["by_name"][name]["clean"], board["by_name"][name]["threats"]


def stored():
    return sorted(Path("results/outcomes").rglob("*.parquet"))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_reuse_slicing_extending_and_fresh(bench):
    bench.register()
    part = bench.quick("mine", "--images 250")
    assert work(part) == (4, 0)
    whole = bench.quick("mine")
    assert work(whole) == (4, 2) and whole["images"] == 599
    sliced = bench.quick("mine", "--images 330")
    assert work(sliced) == (0, 4)
    before = {path: path.read_bytes() for path in stored()}
    fresh = bench.quick("mine", "--images 330 --fresh")
    assert work(fresh) == (4, 0) and numbers(fresh) == numbers(sliced)
    assert len(stored()) == len(before) + 4
    assert all(path.read_bytes() == content for path, content in before.items())


def test_pandas_opens_the_outcomes_and_gets_the_boards_numbers(bench):
    bench.register()
    model = bench.quick("mine")["models"][0]
    frames = [frame for frame in map(pd.read_parquet, stored()) if "16/255" in frame]
    table = pd.concat(frames).sort_values("image")
    assert table["image"].tolist() == list(range(599))
    assert table["16/255"].mean() == model["threats"]["pgd"]["accuracy"]["16/255"]
    assert table["clean"].mean() == pytest.approx(model["clean"])


def test_a_new_model_costs_only_itself_and_brings_its_baseline_and_peers(bench):
    bench.register("base")
    bench.register("peer", seed=1, baseline="base")
    bench.register("mine", seed=2, baseline="base")
    assert set(bench.quick("peer")["by_name"]) == {"base", "peer"}
    board = bench.quick("mine")
    assert work(board) == (6, 12) and set(board["by_name"]) == {"base", "peer", "mine"}


def test_outcomes_do_not_depend_on_order_company_or_resumes(bench, monkeypatch):
    bench.register()
    bench.register("other", seed=1)
    alone = numbers(bench.quick("mine"))
    shutil.rmtree("results")
    measure, calls = Evaluator.measure, iter(range(8))

    def interrupted(*args, **kwargs):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return measure(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "measure", interrupted)
        assert bench.invoke(RUN, "other,mine").exit_code == 130
    resumed = bench.quick("mine,other")
    assert work(resumed) == (4, 8) and numbers(resumed) == alone


@pytest.mark.parametrize(
    ("change", "measured"),
    [
        (lambda b: (b("unregister mine"), b.register(seed=1)), 2),
        (lambda b: edit("models/mine.code/net.py", "nn.ReLU()", "nn.GELU()"), 2),
        (lambda b: edit("models/mine.toml", "0.0,", "0.01,"), 2),
        (lambda b: edit("quick.toml", "pgd]", "pgd]\nsteps = 6"), 1),
        (lambda b: edit("quick.toml", "80", "81"), 1),
        (lambda b: edit("quick.toml", "[threats.pgd]", "[threats.x]\nmethod = 'pgd'"), 0),
        (lambda b: edit("models/mine.toml", 'description = ""', 'description = "new"'), 0),
    ],
    ids=["weights", "code", "normalisation", "steps", "level", "threat's name", "description"],
)
def test_outcomes_are_reused_only_while_their_meaning_holds(bench, change, measured):
    bench.register()
    bench.quick("mine", "--images 50")
    change(bench)
    assert bench.quick("mine", "--images 50")["measured_units"] == measured


def test_another_seed_is_measured_anew(bench):
    bench.register()
    first, second = bench.quick("mine"), bench.quick("mine", "--seed 1")
    assert second["reused_units"] == 0 and numbers(first) != numbers(second)


@pytest.mark.parametrize("arch", ["their_lab.nets:Net", "thin.py:Net"])
def test_editing_a_package_that_a_card_depends_on_is_noticed(bench, tmp_path, monkeypatch, arch):
    Path("thin.py").write_text("from their_lab.nets import Net")
    for module in ("their_lab", "their_lab.nets"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    package = tmp_path / "site" / "their_lab"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "nets.py").write_text(MODEL_FILE)
    monkeypatch.syspath_prepend(package.parent)
    assert "wherever it is run: their_lab" in bench.register("mine", "--arch", arch).stderr
    bench.quick("mine", "--images 50")
    (package / "__init__.py").write_text("changed = True")
    assert work(bench.quick("mine", "--images 50")) == (2, 0)


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "swapped", "deleted"])
def test_a_damaged_outcome_is_named_and_measured_again(bench, damage):
    bench.register()
    good = numbers(bench.quick("mine", "--images 100"))
    path, other = stored()
    content = bytearray(path.read_bytes())
    content[40] ^= 1
    if damage in ("swapped", "deleted"):
        path.unlink()
        if damage == "swapped":
            shutil.copy(other, path.parent)
    else:
        path.write_bytes({"flipped": content, "cut": content[:99], "empty": b""}[damage])
    assert path.name in bench.error("leaderboard")
    again = bench(RUN, "mine --images 100")
    assert "1 units measured now" in again.stderr
    assert ("damaged" in again.stderr) == (damage != "deleted")
    assert numbers(bench.quick("mine", "--images 100")) == good


def test_a_damaged_check_is_done_again(bench):
    bench.register()
    bench.quick("mine", "--images 50")
    (path,) = Path("results/checks").rglob("*.json")
    edit(path, '"images": 200', '"images": 201')
    assert "damaged" in bench(RUN, "mine --images 50").stderr
    assert bench.quick("mine", "--images 50")["models"][0]["checks"]["images"] == 200


def test_newer_formats_are_refused(bench, monkeypatch):
    bench.register()
    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "OUTCOMES_FORMAT", 3)
        patch.setattr(outcomes, "PLAIN_FORMAT", 3)
        bench.quick("mine", "--images 50")
    assert "upgrade rnae-bench" in bench.error("leaderboard")
    assert "upgrade rnae-bench" in bench.error(RUN, "mine --images 50")
    edit("results/runs/latest.json", '{\n "format": 2', '{\n "format": 3, "novelty": 1')
    assert "upgrade rnae-bench" in bench.error("leaderboard")
    edit("models/mine.toml", "format = 2", "format = 3")
    assert "upgrade rnae-bench" in " ".join(bench("models").output.split())


def test_a_named_run_keeps_its_numbers(bench):
    bench.register()
    bench.quick("mine", "--images 50 --name kept")
    kept = bench.json("leaderboard kept")
    bench.quick("mine", "--images 50 --name kept")  # the same command again is no clash
    assert "--replace" in bench.error(RUN, "mine --images 60 --name kept")
    assert "--replace" in bench.error(RUN, "mine --images 50 --name KEPT --fresh")
    bench("unregister mine")
    bench.register(seed=1)
    bench.quick("mine", "--images 50 --fresh")
    assert bench.json("leaderboard kept") == kept != bench.json("leaderboard")
    bench.quick("mine", "--images 50 --name kept --replace")
    assert bench.json("leaderboard kept") != kept


@pytest.mark.parametrize(
    "name", ["zoo", "seeds", "latest", "published", "Published", "../out", "a/b"]
)
def test_reserved_and_unsafe_run_names(bench, snapshot, name):
    before = snapshot()
    assert name in bench.error(RUN, "digits-resnet18 --replace --name", name)
    assert snapshot() == before


def test_reading_changes_no_file(bench, snapshot):
    bench.register()
    bench.quick("mine", "--images 50")
    Path("quick.toml").write_text(QUICK_PROTOCOL.replace("40", "41"))
    before = snapshot()
    for command in ("models", "runs", "leaderboard", "compare zoo latest"):
        bench(command)
    planned = bench.json(RUN, "mine --images 50 --dry-run")["work"]
    assert [(row["stored"], row["to_measure"]) for row in planned] == [(1, 0), (0, 1)]
    assert snapshot() == before


def test_a_users_own_latest_json_is_left_alone(bench):
    bench.register()
    Path("results/runs").mkdir(parents=True)
    Path("results/runs/latest.json").write_text('{"mine": 1}')
    assert "left as it is" in bench(RUN, "mine --images 30 --name Kept").stderr
    assert Path("results/runs/latest.json").read_text() == '{"mine": 1}'
    assert bench.json("leaderboard kept")["boards"][0]["run"] == "Kept"


def test_saved_examples_are_never_mixed_with_another_runs(bench, snapshot):
    bench.register()
    for _ in range(2):
        bench.quick("mine", "--images 30 --save-examples out")
    before = snapshot()
    assert "0-30.npz is from a run" in bench.error(RUN, "mine --images 40 --save-examples out")
    assert snapshot() == before
