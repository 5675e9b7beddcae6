import numpy as np
import pytest
import scipy.stats

from benchmark import api
from benchmark.leaderboard.bootstrap import resampled_sums
from benchmark.leaderboard.seed_variance import family_ratio, seed_spread


@pytest.mark.parametrize(
    ("seed_sd", "own_share"),
    [(0.1, 0.2), (0.03, 0.2), (0.0, 0.2), (0.01, 0.8)],
    ids=["seeds dominate", "both", "no seed effect", "images dominate"],
)
def test_the_interval_covers_the_true_ratio(seed_sd, own_share):
    rng, trials, images, cuts = np.random.default_rng(0), 600, 400, np.array([0, 0.15, -0.1, 0.05])

    def draw(*shape):
        return rng.standard_normal((trials, *shape), np.float32)

    # An image is hard for all models, for one architecture, or for one checkpoint.
    hardness = (0.9 - own_share) ** 0.5 * draw(1, 1, images) + own_share**0.5 * draw(4, 1, images)
    hardness = hardness + 0.1**0.5 * draw(4, 3, images)
    lost = hardness < cuts[:, None, None] + seed_sd * draw(4, 3, 1)
    sums = resampled_sums(lost.reshape(-1, images).astype(float)).reshape(trials, 4, 3, -1)
    rates = scipy.stats.norm.cdf(cuts / np.hypot(1, seed_sd))
    covered = 0
    for base, *others in sums:
        spread = seed_spread([(family, base) for family in (base, *others)])
        low, high = family_ratio(others[0], base, spread).interval()
        covered += low <= rates[1] / rates[0] <= high
    assert 0.93 <= covered / trials <= 0.975


def test_cards_that_differ_only_by_seed_are_ranked_together(bench):
    train = "train --dataset digits --epochs 1 --arch"
    bench(train, "resnet18 --seeds 0,1")
    bench(train, "resnet18-se --seeds 0")
    bench(train, "resnet18 --name twin-of-seed-0-with-a-long-name")
    bench.register()
    models = bench.quick("*-tiny-*,twin*,mine", "--images 100")["by_name"]
    (board,) = bench.json("leaderboard --by family")["boards"]
    plain, se = sorted(board["families"], key=lambda family: -family["seeds"])
    assert (plain["name"], plain["seeds"], se["seeds"]) == ("digits-resnet18-tiny-s*", 2, 1)
    own = {name: model["threats"]["pgd"]["rnae"] for name, model in models.items()}
    expected = own[se["name"]] / np.mean([own[f"digits-resnet18-tiny-s{seed}"] for seed in (0, 1)])
    score = se["threats"]["pgd"]
    assert score["rnae"] == pytest.approx(expected) and score["rnae_low"] < expected
    assert "borrowed" in board["notes"][1] and board["notes"][2].endswith(": mine.")
    assert "family" in bench("leaderboard --by family").stdout
    assert len(api.leaderboard(by="family")) == 2
    assert "no families" in bench.error("leaderboard published --by family")
