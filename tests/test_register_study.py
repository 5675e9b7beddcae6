"""Registering a folder of checkpoints, and keeping a workspace in order."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from small_models import MODEL_FILE, Net, digits, trained_net

from benchmark import api
from benchmark.zoo.catalog import read_zoo

OPTIONS = "--arch net.py:Net --dataset digits --normalize none"
PATTERN = "register runs/{family}/seed{seed}.pt --baseline plain " + OPTIONS


def save(path, net):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(net.state_dict(), path)


@pytest.fixture(autouse=True)
def runs():
    Path("net.py").write_text(MODEL_FILE)
    for at, path in enumerate(["plain/seed2", "plain/seed10", "mix up/seed2", "mix up/seed3"]):
        save(f"runs/{path}.pt", trained_net(at))


def own_cards(workspace):
    return {name: m.card for name, m in read_zoo(workspace).items() if not m.shipped}


def test_a_pattern_adds_only_what_is_new_and_a_bad_file_stops_only_itself(bench, workspace):
    Path("runs/plain/seed0.pt").write_text("<html>")
    said = bench.error(PATTERN)
    assert "4 added, 0 already there, 1 failed" in said and "seed0.pt is a web page" in said
    cards = own_cards(workspace)
    assert list(cards) == ["mix-up-s2", "mix-up-s3", "plain-s10", "plain-s2"]
    assert (cards["mix-up-s3"].family, cards["mix-up-s3"].origin.seed) == ("mix-up", 3)
    save("runs/plain/seed0.pt", trained_net(2))
    assert "1 added, 4 already there, 0 failed" in bench(PATTERN).stderr
    assert {card.baseline for card in own_cards(workspace).values()} == {"plain-s2"}

    save("runs/plain/seed0.pt", trained_net(3))
    assert "Add --replace" in bench.error(PATTERN)
    bench(PATTERN, "--replace")
    torch.testing.assert_close(api.load("plain-s0")(digits()[0]), trained_net(3)(digits()[0]))
    assert "baseline of mix-up-s2" in bench.error("unregister plain")
    bench("unregister mix-up")
    assert len(own_cards(workspace)) == len(list(Path("checkpoints").iterdir())) == 3


def test_an_early_epoch_may_be_near_chance(bench, workspace):
    save("e/0.pt", Net())
    save("e/12.pt", trained_net())
    bench("register e/{epoch}.pt --family a --seed 1 --baseline a", OPTIONS)
    cards = own_cards(workspace)
    assert {name: c.baseline for name, c in cards.items()} == dict.fromkeys(
        ["a-s1-e0", "a-s1-e12"], "a-s1-e12"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("runs/{famly}/seed{seed}.pt", "Did you mean 'family'"),
        ("runs/{family}/s{seed}.pt", "No file matches"),
        ("runs/{family}/*.pt", "would both be named"),
        ("runs/plain/seed{seed}.pt", "name the family"),
        ("runs/{family}/seed{seed}.pt --baseline plane", "Did you mean 'plain'"),
        ("runs", "give a pattern"),
    ],
)
def test_a_bad_pattern_is_refused_before_any_work(bench, command, message):
    assert message in bench.error("register", command, OPTIONS, "--name x" * (command == "runs"))
    assert not Path("models").exists()


def test_a_family_shares_its_code_and_counts_no_seed_twice(bench):
    first, second = (f"register runs/plain/seed{n}.pt --family a {OPTIONS}" for n in (2, 10))
    bench(first, "--seed 0")
    assert "the weights of a-s0 again" in bench.error(first, "--seed 1")
    assert "already is this seed" in bench.error(second, "--seed 0 --name b")
    Path("net.py").write_text(MODEL_FILE.replace("ReLU", "LeakyReLU"))
    assert "differs in its code" in bench.error(second, "--seed 1")


def test_new_weights_replace_the_old_under_the_same_name(bench, snapshot):
    bench.register()
    before = bench.quick("mine", "--images 100 --name old")["models"][0]
    Path("net.py").unlink()
    Path("bad.pt").write_text("<html>")
    files = snapshot()
    assert (
        "web page" in bench.error("register bad.pt --name mine --replace") and snapshot() == files
    )
    bench("register runs/plain/seed10.pt --name mine --replace")
    assert len(list(Path("checkpoints").iterdir())) == 1
    torch.testing.assert_close(api.load("mine")(digits()[0]), trained_net(1)(digits()[0]))
    assert bench.json("leaderboard old")["boards"][0]["models"][0] == before
    assert "is taken" in bench.error("register net.pt --name digits-resnet18 --replace")


def test_a_normalisation_that_scores_far_worse_than_another_is_refused(bench):
    command = "register runs/plain/seed2.pt --name m --arch net.py:Net --dataset digits"
    assert "--normalize none scores far better" in bench.error(command, "--mean 0.7 --std 1")
    bench(command, "--mean 0.7 --std 1 --force")


def test_a_familys_name_selects_its_models_and_serves_as_baseline(bench):
    bench(PATTERN)
    board = bench.quick("mix-up", "--images 40 --baseline plain")
    assert {m["name"]: m["baseline"] for m in board["models"]} == dict.fromkeys(
        ["mix-up-s2", "mix-up-s3", "plain-s2", "plain-s10"], "plain-s2"
    )
    assert bench.quick("plain", "--images 40")["by_name"].keys() == {"plain-s2", "plain-s10"}


def test_changed_options_are_never_passed_over_and_replace_corrects_a_family(bench, workspace):
    bench(PATTERN)
    assert "differ in its arguments" in bench.error(PATTERN, "--arch-arg hidden=16")
    Path("net.py").write_text(MODEL_FILE.replace("classes=10", "classes=10, note=0"))
    assert "differ in its code" in bench.error(PATTERN)
    assert "4 added" in bench(PATTERN, "--replace").stderr
    bench("unregister mix-up")
    bench("unregister plain-s10")
    bench("register runs/plain/seed10.pt --name plain-s2 --replace --arch-arg note=1")
    assert own_cards(workspace)["plain-s2"].arguments == {"note": 1}


def test_a_damaged_card_stops_only_its_own_model(bench):
    bench.register("my-a")
    bench.register("my-b", seed=1)
    Path("models/my-b.toml").write_text("")
    Path("models/my-settings.toml").write_text("depth = 3")
    assert bench.quick("my-a", "--images 40")["models"][0]["rank"] == 1
    said = bench.error("run --models my-* --protocol quick.toml --images 40")
    assert "my-b: Bad card" in said and "my-settings" not in said
    assert "my-b.toml" in bench("models").stderr and api.leaderboard()["name"].tolist() == ["my-a"]
    bench("unregister my-b")
    assert {path.stem for path in Path("models").glob("*.toml")} == {"my-a", "my-settings"}


def test_the_labs_page_runs_as_written(bench):
    page = (Path(__file__).parents[1] / "docs/lab.md").read_text(encoding="utf-8")
    Path("runs/mix up").rename("runs/ours")
    for line in re.findall(r"^bench (.*)", page, re.MULTILINE):
        line = line.replace("--normalize cifar10", "--normalize none --dataset digits")
        line = line.replace("--models plain,ours", "--models plain,ours --only pgd --images 60")
        result = bench(*([word] for word in shlex.split(line, comments=True)))
        if line.startswith("run"):
            assert re.search(r"ours +2 .*(unsure|better|worse)", result.stdout)
    assert list(Path("figures").glob("*.pdf")) and not list(Path("results").rglob("*.parquet"))
