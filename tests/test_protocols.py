from pathlib import Path

import numpy as np
import pytest
from small_models import QUICK_PROTOCOL, threat

from benchmark.messages.errors import BenchError
from benchmark.threats.methods import METHODS
from benchmark.threats.noise import NOISES, add_noise
from benchmark.threats.protocol import read_protocol


def test_the_standard_protocol_is_as_documented():
    threats = read_protocol("standard")[1].for_dataset("cifar10")
    assert {name: each.levels for name, each in threats.items()} == {
        "pgd-margin": ("0.5/255", "1/255", "2/255"),
        "pgd": ("0.5/255", "1/255", "2/255"),
        "pgd-paper": ("2/255", "4/255", "8/255"),
        "gaussian": ("5", "15", "25"),
        "salt-pepper": ("0.02", "0.04", "0.06"),
    }
    assert threats["pgd"].stages[0].settings == {"steps": 20, "reach": 2.5, "random_start": True}
    paper = threats["pgd-paper"]
    assert (paper.repeats, paper.stages[0].settings["steps"]) == (3, 40)
    assert paper.stages[0].settings["reach"] == 1


@pytest.mark.parametrize("dataset", ["cifar10", "digits", "anything-else"])
def test_protocols_share_their_common_threats(dataset):
    standard, paper, strong = (
        read_protocol(name)[1].for_dataset(dataset) for name in ("standard", "paper", "strong")
    )
    assert all(standard[name].key == each.key for name, each in paper.items())
    assert strong["strong"].levels == standard["pgd"].levels


def test_spelling_does_not_change_what_a_threat_means():
    plain = threat(method="pgd", levels=["1/4", "1/8"])
    assert plain.key == threat(method="pgd", levels=[0.125, " 1 / 4 "], steps=20).key
    assert plain.key != threat(method="pgd", levels=[0.125, 0.25], steps=21).key


@pytest.mark.parametrize(
    "content",
    [
        QUICK_PROTOCOL.replace("\n", "\r\n").encode(),
        b"\xef\xbb\xbf" + QUICK_PROTOCOL.encode(),
        ("# été\n" + QUICK_PROTOCOL.replace("\n", " \t\n").rstrip()).encode(),
    ],
)
def test_files_as_editors_save_them(content):
    Path("my protocol é.toml").write_bytes(content)
    assert read_protocol("my protocol é.toml")[1] == read_protocol("quick.toml")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[threats.pgd]\neps = 8", 'Did you mean "8/255"'),
        ("[threats.pgd]\nlevels = [8]", 'Did you mean "8/255"'),
        ("[threats.pgd]\nlevels = [0.5, 1]", 'Did you mean "0.5/255"'),
        ('[threats.pgd]\neps = "8/255"', "write levels = ['8/255']"),
        ("[threats.salt-pepper]\namount = 6", 'Did you mean "0.06"'),
        ("[threats.gaussian]\nlevels = [0.1]", 'Did you mean "25.5"'),
        ("[threats.pgd]\nlevels = [0.1]\nlevels_for.digits = [8]", 'Did you mean "8/255"'),
        ("[threats.pgd]\nlevels = [8/255]", "straight quotes"),
        ("[threats.pgd]\nlevels =\xa0[0.1]", r"'levels =\xa0[0.1]'"),
        ("[threats.pgd]\nlevles = [0.1]", "Did you mean 'levels'"),
        ("[threats.pgd]\nlevels = [0.1]\nstep = 5", "Did you mean 'steps'"),
        ("[threat.pgd]\nlevels = [0.1]", "Did you mean 'threats'"),
        ("[threats.gausian]\nlevels = [5]", "Did you mean 'gaussian'"),
        ("rank_by = 'pdg'\n[threats.pgd]\nlevels = [0.1]", "Did you mean 'pgd'"),
        ("[threats.pgd]\nsteps = 5", "levels: this key is missing"),
        ("[threats.pgd]\nlevels = []", "levels"),
        ("[threats.pgd]\nlevels = [0]", "above 0"),
        ("[threats.pgd]\nlevels = [nan]", "above 0"),
        ("[threats.pgd]\nlevels = [0.1, '1/10']", "twice"),
        ("[threats.pgd]\nlevels = [0.1]\nsteps = 1000000", "limit"),
        ("[threats.pgd]\nlevels = [0.1]\nsteps = 0", "limit"),
        ("[threats.pgd]\nlevels = [0.1]\nrandom_start = 'false'", "must be like True"),
        (f"[threats.gaussian]\nlevels = {list(range(1, 40))}", "limit of 32"),
        ("[threats.x]\nlevels = [0.1]\nworst_of = ['pgd', 'pgd-l2']", "one norm"),
        ("[threats.'../x']\nmethod = 'pgd'\nlevels = [0.1]", "not a plain name"),
        ("format = 2\nnovelty = 1", "upgrade"),
        ("", "threats: this key is missing"),
    ],
)
def test_a_bad_protocol_is_refused_with_its_likely_meaning(text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(BenchError, match=r"Bad protocol bad\.toml") as error:
        read_protocol("bad.toml")
    assert message in str(error.value)


def test_noise_has_the_stated_strength():
    grey = np.full((50, 3, 32, 32), 0.5, np.float32)

    def noisy(method, level):
        return add_noise(grey, method, level, seed=0, first=0)

    assert noisy("gaussian", 15).std() == pytest.approx(15 / 255, rel=0.01)
    assert noisy("speckle", 0.2).std() == pytest.approx(0.1, rel=0.01)
    flipped = noisy("salt-pepper", 0.06)
    assert set(np.unique(flipped)) == {0, 0.5, 1}
    assert (flipped != 0.5).mean() == pytest.approx(0.06, abs=0.002)
    assert (flipped != 0.5).any(1).mean() == pytest.approx(1 - 0.94**3, abs=0.005)


def test_blur_spreads_a_point_within_its_own_channel():
    point = np.zeros((1, 3, 21, 21), np.float32)
    point[0, 1, 10, 10] = 1
    blurred = add_noise(point, "blur", 2, seed=0, first=0)[0]
    assert blurred[1, 10, 10] == pytest.approx(1 / (2 * np.pi * 4), rel=0.01)
    assert not blurred[[0, 2]].any()


@pytest.mark.parametrize("method", [name for name, m in METHODS.items() if not m.is_attack])
def test_an_images_noise_does_not_depend_on_its_block(method):
    assert method in NOISES
    pixels = np.random.default_rng(0).random((6, 3, 8, 8), np.float32)
    level = 20 if method == "gaussian" else 0.5
    whole = add_noise(pixels, method, level, seed=1, first=0)
    assert (whole[4:] == add_noise(pixels[4:], method, level, seed=1, first=4)).all()
    assert whole.dtype == np.float32 and whole.min() >= 0 and whole.max() <= 1
    assert (whole != add_noise(pixels, method, level, seed=2, first=0)).any() == (method != "blur")
