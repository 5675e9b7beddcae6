"""Adding a user's model: from a checkpoint, or for one run from a module in memory."""

import dataclasses
from pathlib import Path
from typing import Any

from torch import nn

from benchmark.classifiers.copying import left_alone, private_copy
from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import Dataset, is_recorded, record_dataset
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import choose_device
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import bytes_sha256, file_sha256
from benchmark.workspace.layers import Workspace
from benchmark.zoo.accuracy import is_clearly_better
from benchmark.zoo.baselines import default_baseline, named_baseline, require_baseline
from benchmark.zoo.building import Blueprint
from benchmark.zoo.cards import Card, Normalization
from benchmark.zoo.catalog import add_model, read_zoo, require_free
from benchmark.zoo.checkpoint_files import read_checkpoint
from benchmark.zoo.checkpoint_patterns import Checkpoint
from benchmark.zoo.fingerprints import matches, take_fingerprint
from benchmark.zoo.fitting import Fitted, Fitter
from benchmark.zoo.kinship import require_kin
from benchmark.zoo.libraries import TRANSFORM_INPUT
from benchmark.zoo.models import Model, PackedModel
from benchmark.zoo.probe import ModelProbe
from benchmark.zoo.published import Published


@dataclasses.dataclass(frozen=True, kw_only=True)
class Registration:
    workspace: Workspace
    dataset: Dataset
    architecture: str | Blueprint = ""
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    key: str | None = None
    normalization: Normalization | None = None
    baseline: str | None = None  # a model or a family
    output: str | None = None
    description: str = ""
    force: bool = False
    replace: bool = False
    device: str | None = None


class Registrar:
    """Registers any number of checkpoints in one way. Nothing is written until one has passed."""

    def __init__(self, registration: Registration) -> None:
        self.asked, self.dataset = registration, registration.dataset
        self.zoo, self.fitter = read_zoo(registration.workspace), Fitter(self.dataset)
        self.outgoing: set[str] = set()  # models that are about to be replaced
        if self.dataset.own:
            is_recorded(self.dataset.own, registration.workspace)

    def add(self, name: str, source: Checkpoint, published: Published | None = None) -> Card:
        workspace, replace = self.asked.workspace, self.asked.replace
        require_free(name, workspace, replacing=replace)
        packed = self.draft(name, source, published)
        staying = {other: model for other, model in self.zoo.items() if other not in self.outgoing}
        require_kin(packed.card, packed.code, staying)
        if self.dataset.own:
            record_dataset(self.dataset.own, workspace)
        card = add_model(packed.card, packed.weights, packed.code, workspace, replace=replace)
        self.zoo[name] = Model(card, workspace.root)
        self.outgoing.discard(name)
        return card

    def draft(
        self, name: str, source: Checkpoint, published: Published | None = None
    ) -> PackedModel:
        asked, path = self.asked, Path(source.file).expanduser()
        baseline = self._baseline(name, source)
        architecture = source.filled_in(asked.architecture)
        arguments = {key: source.filled_in(value) for key, value in asked.arguments.items()}
        origin: dict[str, Any] = {"seed": source.seed, "epoch": source.epoch, "file": path.name}
        origin["key"] = asked.key
        with seeded(0, choose_device("cpu")):
            checkpoint = published.checkpoint if published else read_checkpoint(path)
            fitted = self.fitter.fit(checkpoint, architecture, arguments, asked.key)
        if published and published.revision:
            origin |= {"file": source.file, "revision": published.revision}
        elif not published:
            origin["sha256"] = file_sha256(path)
        normalization = asked.normalization or self._usual_normalization(fitted)
        if normalization and fitted.blueprint.architecture in TRANSFORM_INPUT:
            fitted = self._with_transform_input(fitted, normalization, origin.get("sha256", ""))

        blueprint = fitted.blueprint
        fields = blueprint.card_fields | {"family": source.family}
        fields["sha256"] = bytes_sha256(fitted.weights)
        card = self._card(name, fitted.network(), normalization, baseline, fields, origin)
        packed = PackedModel(card, "", fitted.weights, dict(blueprint.files.code))
        fingerprint = take_fingerprint(fitted.network(), packed, self.dataset.shape)
        card = card.model_copy(update={"fingerprint": fingerprint})
        if blueprint.in_place is not None and not matches(fitted.network(in_place=True), card):
            raise BenchError(
                "Built again from a copy of its files, the model computes something else. It may "
                "draw random values that the checkpoint does not hold, or look for a file without "
                "opening it. Keep such values in a buffer, or pass them with --arch-arg."
            )
        return dataclasses.replace(packed, card=card)

    def adopt(self, name: str, module: nn.Module) -> Model:
        """A snapshot of the caller's module, which is itself left exactly as it was."""
        require_free(name, self.asked.workspace)
        if not isinstance(module, nn.Module):
            raise BenchError(f"'{name}' is a {type(module).__name__}, not an nn.Module.")
        network = private_copy(module)
        fields = {"architecture": f"{type(network).__name__} in memory"}
        with left_alone(module):
            card = self._card(name, network, self.asked.normalization, None, fields, {})
        return Model(card, self.asked.workspace.root, module=network.cpu())

    def _baseline(self, name: str, source: Checkpoint) -> str | None:
        if not (asked := self.asked.baseline) or asked == name:
            return asked
        if asked == source.family and all(m.card.family != asked for m in self.zoo.values()):
            return name
        if (baseline := named_baseline(asked, self.zoo)) != name:
            require_baseline(baseline, self.dataset, self.zoo)
        return baseline

    def _usual_normalization(self, fitted: Fitted) -> Normalization | None:
        if ":" not in fitted.blueprint.architecture and self.dataset.family in BUILT_IN:
            return Normalization.named(BUILT_IN[self.dataset.family].normalization)
        return None

    def _probe(self, network: nn.Module) -> ModelProbe:
        device = choose_device((self.asked.device or "auto").partition(",")[0])
        return ModelProbe(network, self.dataset, device, self.asked.output)

    def _with_transform_input(
        self, fitted: Fitted, normalization: Normalization, sha256: str
    ) -> Fitted:
        architecture = fitted.blueprint.architecture
        if {"transform_input", "weights"} & fitted.blueprint.arguments.keys():
            return fitted
        both = [fitted.with_arguments(transform_input=each) for each in (False, True)]
        if sha256.startswith(TRANSFORM_INPUT[architecture]):
            return both[True]
        probes = (self._probe(each.network()) for each in both)
        off, on = (probe.outcomes(normalization, probe.images) for probe in probes)
        if (chosen := is_clearly_better(on, off)) or is_clearly_better(off, on) or self.asked.force:
            say(f"Building {architecture} with transform_input={chosen}.")
            return both[chosen]
        raise BenchError(
            f"The weights do not say whether {architecture} rescaled its input, and the accuracies "
            f"are close: {on.mean():.1%} with, {off.mean():.1%} without. Pass --arch-arg "
            "transform_input=true if training began from torchvision's weights, else false."
        )

    def _card(
        self,
        name: str,
        network: nn.Module,
        normalization: Normalization | None,
        baseline: str | None,
        fields: dict[str, Any],
        origin: dict[str, Any],
    ) -> Card:
        probe = self._probe(network)
        if normalization is None:
            raise probe.ask_for_normalization()
        # An early epoch is near chance by right, and a later one has vouched for the settings.
        has_later_epoch = origin.get("epoch") is not None and any(
            (card.family, card.origin.seed) == (fields["family"], origin["seed"])
            and (card.origin.epoch or 0) > origin["epoch"]
            for card in (model.card for model in self.zoo.values())
        )
        accuracy = probe.accuracy(normalization, force=self.asked.force or has_later_epoch)
        card = Card.checked(
            {
                "name": name,
                "description": self.asked.description,
                "dataset": self.dataset.name,
                "baseline": name,
                "output": probe.output,
                "lone_score": probe.lone_score,
                "normalization": normalization,
                "origin": origin | {"clean_accuracy": accuracy, "clean_images": probe.images},
                **fields,
            }
        )
        baseline = baseline or default_baseline(card, self.zoo, self.dataset.family)
        return card.model_copy(update={"baseline": baseline})
