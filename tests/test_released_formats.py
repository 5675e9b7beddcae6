"""A small workspace of each stored format. Never regenerated: later releases must open it."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = sorted(Path(__file__).parent.glob("data/format-*"))


def test_there_is_a_fixture():
    assert FIXTURES


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_it_opens_whole_and_its_outcomes_are_reused(bench, fixture):
    shutil.copytree(fixture, ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    for run, models in expected.items():
        (board,) = bench.json("leaderboard --uncorrected", run)["boards"]
        for model in board["models"]:
            assert model["clean"] == pytest.approx(models[model["name"]]["clean"])
            for threat, scores in models[model["name"]]["threats"].items():
                for key, value in scores.items():
                    assert model["threats"][threat][key] == pytest.approx(value)
        assert len(board["models"]) == len(models)
    assert bench.quick("second", "--images 60 --name kept")["measured_units"] == 0
    assert bench.quick("second", "--dataset few")["measured_units"] == 0
    for card in Path("models").glob("*.toml"):  # each still builds, and computes what it did
        assert bench.quick(card.stem, "--images 10 --fresh")["by_name"][card.stem]["rank"]
    again = bench.quick("second", "--images 60 --fresh")["by_name"]["second"]
    assert again["clean"] == pytest.approx(expected["kept"]["second"]["clean"])
