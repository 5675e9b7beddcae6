"""Training models and adding them to the workspace."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from benchmark.classifiers.classifier import Classifier
from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import Dataset
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import choose_device
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, look_up
from benchmark.nets.architectures import ARCHITECTURES
from benchmark.training.attention_slot import require_fitting_attention
from benchmark.training.augment import Batches
from benchmark.training.loop import Training
from benchmark.training.recipe import RECIPES, Recipe
from benchmark.training.together import Group
from benchmark.workspace.hashing import bytes_sha256, fingerprint, seed_from
from benchmark.workspace.layers import Workspace
from benchmark.workspace.selection import select
from benchmark.zoo.accuracy import clean_accuracy
from benchmark.zoo.baselines import default_baseline
from benchmark.zoo.building import Blueprint, make_blueprint
from benchmark.zoo.cards import Card, Normalization
from benchmark.zoo.catalog import add_model, read_zoo, require_free
from benchmark.zoo.fingerprints import take_fingerprint
from benchmark.zoo.loading import load
from benchmark.zoo.models import PackedModel
from benchmark.zoo.stored_weights import Weights


def train_models(
    architectures: str | Sequence[str],
    *,
    recipe: str | Path | None = None,
    dataset: str = "cifar10",
    seeds: Sequence[int] = (0,),
    epochs: int | None = None,
    name: str | None = None,
    attention: str | None = None,
    data: str | Path | None = None,
    device: str | None = None,
    workspace: str | Path | None = None,
) -> list[Card]:
    place, hardware = Workspace(workspace), choose_device(device)
    built_in = look_up("dataset for training", dataset, BUILT_IN)
    steps = Recipe.built_in_or_file(recipe or built_in.recipe, RECIPES)
    if epochs is not None:
        steps = Recipe.checked(steps.plain() | {"epochs": epochs})
    arguments = {"width": steps.width, "stem": steps.stem}
    arguments |= {"classes": built_in.classes, "channels": built_in.shape[0]}
    arguments |= {"attention": attention} if attention else {}
    # Plain models first: they are the baselines of the rest.
    chosen = sorted(select("architecture", architectures, ARCHITECTURES), key=lambda a: "-" in a)
    if not seeds or min(seeds) < 0:
        raise BenchError("Seeds are whole numbers from 0 up.")
    blueprints = [make_blueprint(a, arguments, torch.zeros(2, *built_in.shape)) for a in chosen]
    jobs = [(blueprint, seed) for blueprint in blueprints for seed in dict.fromkeys(seeds)]
    if name and len(jobs) > 1:
        raise BenchError(f"--name names one model, but this would train {len(jobs)}.")

    cards = [_draft(blueprint, steps, seed, dataset, name) for blueprint, seed in jobs]
    zoo = read_zoo(place)
    pending: deque[tuple[Card, Blueprint]] = deque()
    for card, (blueprint, _) in zip(cards, jobs, strict=True):
        known = zoo.get(card.name)
        if known and _purpose(known.card, known.code) == _purpose(card, blueprint.files.code):
            say(f"{card.name} is already trained.")
        else:
            require_free(card.name, place)
            pending.append((card, blueprint))
    if pending:
        test = Dataset(dataset, place, data)
        batches = Batches(built_in.open(test.data, True), steps, hardware)
        while pending:
            _train_group(pending, batches, test, place)
            hardware.free_memory()
    zoo = read_zoo(place)
    return [zoo[card.name].card for card in cards]


def _draft(blueprint: Blueprint, recipe: Recipe, seed: int, dataset: str, name: str | None) -> Card:
    own_module = blueprint.arguments.get("attention", "").rpartition(":")[2].lower()
    prefix = "" if dataset == "cifar10" else dataset
    parts = (prefix, blueprint.architecture, own_module, recipe.name, f"s{seed}")
    name = name or "-".join(filter(None, parts))
    return Card.checked(
        {
            "name": name,
            "dataset": dataset,
            **blueprint.card_fields,
            "baseline": name,
            "normalization": Normalization.named(BUILT_IN[dataset].normalization),
            "origin": {"seed": seed, "recipe": recipe.plain()},
        }
    )


def _purpose(card: Card, code: Mapping[str, bytes]) -> str:
    """A hash of what was asked for, so that other settings never resume this training."""
    files = {name: bytes_sha256(text) for name, text in code.items()}
    origin = card.origin
    return fingerprint(
        card.dataset, card.architecture, card.arguments, files, origin.seed, origin.recipe
    )


def _train_group(
    pending: deque[tuple[Card, Blueprint]], batches: Batches, test: Dataset, workspace: Workspace
) -> None:
    """Take as many models off `pending` as can train at once, and train them."""
    group, drafts = Group(), []
    with ExitStack() as locks:
        while pending and group.has_room:
            card, blueprint = pending.popleft()
            locks.enter_context(workspace.locked(f"training-{card.name}", wait=False))
            group.add(_start(card, blueprint, batches, workspace))
            drafts.append((card, blueprint))
        group.fit()
        for training, (card, blueprint) in zip(group.members, drafts, strict=True):
            if card.name not in group.errors:
                _finish(training, card, blueprint, test, workspace)
    if group.errors:
        raise BenchError("\n".join(map(str, group.errors.values())))


def _start(card: Card, blueprint: Blueprint, batches: Batches, workspace: Workspace) -> Training:
    seed = card.origin.seed or 0
    state_file = (
        workspace.root / ".bench" / f"{card.name}-{_purpose(card, blueprint.files.code)[:16]}.pt"
    )
    with seeded(seed_from(seed, "init"), choose_device("cpu")):
        network = blueprint.build(seed_from(seed, "init"))
        require_fitting_attention(network, batches.example().cpu())
    return Training(
        Classifier(network, card.normalization.mean, card.normalization.std),
        batches,
        name=card.name,
        seed=seed,
        state_file=state_file,
        own_code="attention" in card.arguments,
    )


def _finish(
    training: Training, card: Card, blueprint: Blueprint, test: Dataset, workspace: Workspace
) -> None:
    weights = Weights(training.model.network.half().state_dict()).to_bytes()
    card = card.model_copy(update={"sha256": bytes_sha256(weights)})
    packed = PackedModel(card, "", weights, dict(blueprint.files.code))
    rounded = load(packed)
    if packed.code:
        outputs = take_fingerprint(rounded.network, packed, test.shape)
        card = card.model_copy(update={"fingerprint": outputs})
    accuracy = clean_accuracy(rounded, test.images, test.size, training.device)
    origin = card.origin.model_copy(update={"clean_accuracy": accuracy, "clean_images": test.size})
    baseline = default_baseline(card, read_zoo(workspace), card.dataset)
    card = card.model_copy(update={"origin": origin, "baseline": baseline})
    add_model(card, weights, blueprint.files.code, workspace)
    training.state_file.unlink(missing_ok=True)
    say(f"{card.name}: {accuracy:.2%} clean accuracy; baseline {baseline}.")
