from pathlib import Path

import numpy as np
import pytest
from small_models import Net

from benchmark.classifiers.classifier import Classifier
from benchmark.datasets.digits import open_digits
from benchmark.datasets.images import ArrayImages
from benchmark.hardware.device import choose_device
from benchmark.training import loop
from benchmark.training.augment import Batches
from benchmark.training.recipe import RECIPES, Recipe
from benchmark.training.together import Group
from benchmark.zoo.catalog import read_zoo

TRAIN = "train --dataset digits --epochs 2 --arch"


def test_resuming_gives_the_weights_of_an_unbroken_run(bench, workspace, monkeypatch):
    bench(TRAIN, "resnet18 --name whole")
    step = loop.Training.step

    def broken(training):
        if training.done == training.batches.per_epoch + 3:
            raise KeyboardInterrupt
        step(training)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Training, "step", broken)
        stopped = bench.invoke(TRAIN, "resnet18 --name resumed")
    assert stopped.exit_code == 130 and "run the same command" in stopped.stderr
    assert "resuming after epoch 1" in bench(TRAIN, "resnet18 --name resumed").stderr
    zoo = read_zoo(workspace)
    assert zoo["resumed"].card.sha256 == zoo["whole"].card.sha256
    assert zoo["whole"].card.origin.clean_accuracy > 0.8
    assert not list(Path(".bench").glob("*.pt"))


def test_names_seeds_and_matched_baselines(bench, workspace):
    command = "train --dataset digits --epochs 1 --arch resnet18-eca,resnet18 --seeds 0,1"
    bench(command)
    own = {name: model.card for name, model in read_zoo(workspace).items() if not model.shipped}
    assert set(own) == {f"digits-resnet18{m}-tiny-s{seed}" for m in ("", "-eca") for seed in (0, 1)}
    assert len({card.sha256 for card in own.values()}) == 4
    # One epoch does not match the shipped recipe, so the shipped plain model is not the baseline.
    assert {card.baseline for card in own.values()} == {"digits-resnet18-tiny-s0"}
    assert bench(command).stderr.count("already trained") == 4
    assert "is taken" in bench.error(TRAIN, "resnet18")


def test_a_users_attention_module_trains_and_travels_with_the_workspace(bench):
    Path("gate.py").write_text(
        "import torch\n"
        "class Gate(torch.nn.Module):\n"
        "    def __init__(self, channels):\n"
        "        super().__init__()\n"
        "        self.gain = torch.nn.Parameter(torch.ones(channels, 1, 1))\n"
        "    def forward(self, x):\n"
        "        return x * self.gain\n"
    )
    bench(TRAIN, "resnet18 --attention gate.py:Gate")
    Path("gate.py").unlink()
    name = "digits-resnet18-gate-tiny-s0"
    model = bench.quick(name, "--images 40 --baseline", name)["by_name"][name]
    assert model["clean"] > 0.5  # chance is 0.1


def test_an_adversarial_recipe_trains_on_examples_within_eps(bench, monkeypatch):
    adversary = '\n[adversary]\neps = "16/255"\nsteps = 1\nwarm_up = 0.5\n'
    Path("adv.toml").write_text((RECIPES / "tiny.toml").read_text() + adversary)
    attacked, sizes = loop._attacked, []

    def watched(model, pixels, *rest):
        examples = attacked(model, pixels, *rest)
        assert model.training
        sizes.append(float((examples - pixels).abs().max()))
        return examples

    monkeypatch.setattr(loop, "_attacked", watched)
    bench("train --dataset digits --epochs 1 --arch resnet18 --recipe adv.toml")
    assert sizes[0] < sizes[-1] == pytest.approx(16 / 255, abs=1e-6)


def test_augmentation_gives_shifted_and_mirrored_copies_with_their_labels():
    array = np.random.default_rng(0).integers(1, 256, (64, 6, 5, 3), dtype=np.uint8)
    recipe = Recipe.built_in_or_file("compact", RECIPES)
    recipe = recipe.model_copy(update={"batch": 32, "crop_padding": 1})
    seen = {}
    batches = Batches(ArrayImages(array, np.arange(64)), recipe, choose_device("cpu"))
    for pixels, labels in map(batches.make, batches.draw_epoch([0])):
        for image, label in zip(pixels, labels.tolist(), strict=True):
            padded = np.pad(array[label], ((1, 1), (1, 1), (0, 0)))
            got = (image.permute(1, 2, 0) * 255).round().numpy()
            (seen[label],) = [
                (top, left, way)
                for top in range(3)
                for left in range(3)
                for way in (1, -1)
                if (padded[top : top + 6, left : left + 5][:, ::way] == got).all()
            ]
    assert len(seen) == 64 and len(set(seen.values())) > 14


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resnet18-cbma", "Did you mean 'resnet18-cbam'"),
        ("resnet18 --name digits-resnet18-se", "is taken"),
        ("resnet18 --seeds 0,1 --name one", "--name names one model"),
        ("resnet18 --seeds a", "--seeds takes numbers"),
        ("resnet18 --recipe compcat", "Did you mean 'compact'"),
        ("resnet18 --epochs 0", "epochs"),
        ("resnet18 --device gpu", "Use cpu, cuda or cuda:N"),
    ],
)
def test_mistakes_are_named(bench, arguments, message):
    assert message in bench.error(TRAIN, arguments)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_built_in_recipes_are_valid(path):
    assert Recipe.read(path).name == path.stem


def test_a_model_whose_loss_blows_up_does_not_stop_those_beside_it():
    recipe = Recipe.built_in_or_file("tiny", RECIPES).model_copy(update={"epochs": 2})
    batches = Batches(open_digits(None, True), recipe, choose_device("cpu"))
    group = Group()
    for name, std in (("broken", 0.0), ("sound", 1.0)):
        model = Classifier(Net(), [0.0], [std])
        group.add(loop.Training(model, batches, name=name, seed=0, state_file=Path(name)))
    group.fit()
    assert list(group.errors) == ["broken"] and "not finite" in str(group.errors["broken"])
    assert [each.done for each in group.members] == [batches.per_epoch, 2 * batches.per_epoch]
