"""On stand-ins with the layout of CIFAR-10-C, against direct counts."""

import hashlib
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from small_models import digits, trained_net

from benchmark import api
from benchmark.datasets.cifar import Download
from benchmark.datasets.corrupted import DOWNLOADS
from benchmark.evaluation.evaluator import Evaluator
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.threats.methods import COMMON_CORRUPTIONS

RUN = "run --protocol corruptions --data data --models mine"
ROWS = 60


@pytest.fixture
def folder(bench):
    bench.register()
    folder, (pixels, labels) = Path("data/digits-C"), (part[:ROWS].numpy() for part in digits())
    folder.mkdir(parents=True)
    np.save(folder / "labels.npy", np.tile(labels, 5).astype(np.uint8))
    for seed, name in enumerate(COMMON_CORRUPTIONS):
        noise = np.random.default_rng(seed).normal(size=(5, *pixels.shape))
        noisy = pixels + noise * 0.1 * np.arange(1, 6).reshape(5, 1, 1, 1, 1)
        images = (255 * noisy.clip(0, 1)).astype(np.uint8).reshape(5 * ROWS, 8, 8, 1)
        np.save(folder / f"{name}.npy", images)
    return folder


def test_every_cell_is_a_direct_count_on_the_first_images_of_its_severity(folder, monkeypatch):
    passes, accuracy = [], PreparedModel.accuracy
    monkeypatch.setattr(PreparedModel, "accuracy", lambda *a: passes.append(1) or accuracy(*a))
    monkeypatch.setattr("benchmark.running.plan.BLOCK_IMAGES", 25)
    threats = {name: {"levels": [1, 2, 3, 4, 5]} for name in COMMON_CORRUPTIONS[:15]}
    (row,) = api.run("mine", protocol={"threats": threats}, data="data", images=40).to_dict(
        "records"
    )
    assert len(passes) == 2 * (1 + 75)
    for name in COMMON_CORRUPTIONS[:15]:
        images = torch.tensor(np.load(folder / f"{name}.npy")).view(5, ROWS, 1, 8, 8) / 255
        for severity in range(5):
            right = trained_net()(images[severity, :40]).argmax(1) == digits()[1][:40]
            assert row[f"{name}:{severity + 1}"] == pytest.approx(right.float().mean().item())


def work(bench, *arguments):
    return bench.json(RUN, "--dry-run", *arguments)["work"]


def test_only_a_changed_file_is_measured_again(bench, folder):
    assert [row["threat"] for row in work(bench)] == list(COMMON_CORRUPTIONS[:15])
    bench(RUN, "--only fog,snow")
    np.save(folder / "fog.npy", np.load(folder / "frost.npy"))
    assert [row["threat"] for row in work(bench) if row["stored"]] == ["snow"]
    assert {row["images"] for row in work(bench)} == {ROWS}


def test_a_file_that_changes_during_the_run_stops_it(bench, folder, monkeypatch):
    measure = Evaluator.measure

    def meddling(*arguments, **named):
        (folder / "fog.npy").write_bytes(b"")
        return measure(*arguments, **named)

    monkeypatch.setattr(Evaluator, "measure", meddling)
    assert "fog.npy changed during the run" in bench.error(RUN)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("fog", lambda array: array / 255, "should hold uint8"),
        ("fog", lambda array: array[:ROWS], "shaped (300, 8, 8, 1)"),
        ("fog", None, "cut short"),
        ("labels", lambda array: array[::-1], "does not repeat the labels"),
        ("labels", lambda array: array[1:], "5 times over"),
    ],
)
def test_bad_files_are_named_before_any_work(bench, folder, name, spoil, message):
    path = folder / f"{name}.npy"
    if spoil:
        np.save(path, spoil(np.load(path)))
    else:
        path.write_bytes(path.read_bytes()[:500])
    assert message in bench.error(RUN) and not Path("results").exists()


def test_bad_severities_and_datasets_are_refused(bench, folder):
    assert "a severity" in bench.error(RUN, "--levels 2.5")
    assert "Name them" in bench.error(RUN, "--levels auto")
    assert "no corrupted test set" in bench.error("run --protocol corruptions --models mine")


def test_all_models_are_those_with_a_corrupted_set_and_a_dry_run_downloads_nothing(bench):
    planned = bench.json("run --protocol corruptions --models all --dry-run")["work"]
    assert {row["dataset"] for row in planned} == {"cifar10"}
    assert "Cannot download CIFAR-10-C" in bench.error("run --protocol corruptions --models all")


def test_an_absent_set_is_downloaded_once_and_checked(bench, folder, monkeypatch):
    with tarfile.open("digits-C.tar", "w") as archive:
        archive.add(folder, "digits-C")
    path = Path("digits-C.tar").resolve()
    md5 = hashlib.md5(path.read_bytes()).hexdigest()
    download = Download("digits-C", "digits-C", path.name, path.as_uri(), md5, "1 MB")
    command = "run --protocol corruptions --models mine --only fog"
    monkeypatch.setitem(DOWNLOADS, "digits", replace(download, md5="0" * 32))
    assert "MD5 sum differs" in bench.error(command)
    monkeypatch.setitem(DOWNLOADS, "digits", download)
    assert "Downloading" in bench(command).stderr
    path.unlink()
    assert "1 reused" in bench(command).stderr
