"""The two kinds of work, each carrying all it needs, and the code that does them in any process."""

import contextlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.images import Pixels
from benchmark.evaluation.attacking import survivors
from benchmark.evaluation.block import Block
from benchmark.evaluation.checks import run_checks
from benchmark.evaluation.isolation import isolated
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.evaluation.results import Checks, Outcomes
from benchmark.hardware.determinism import seeded
from benchmark.hardware.device import Device
from benchmark.speed.allocator import keep_freed_memory
from benchmark.threats.noise import add_noise
from benchmark.threats.threat import Threat
from benchmark.workspace.hashing import seed_from
from benchmark.zoo.loading import load
from benchmark.zoo.models import PackedModel

KEPT_MODELS = 3


class Evaluator:
    """Does tasks on one device, and keeps the last few models ready."""

    def __init__(self, device: Device) -> None:
        keep_freed_memory()
        self.device = device
        self._kept: dict[tuple[str, str, bool], PreparedModel] = {}

    def check(self, model: PackedModel, sample: Block, baselines: list[PackedModel]) -> Checks:
        """Check the model; if ART finds our path weak, check it again without the fast copy."""
        with isolated(0, self.device) as provenance:
            sources = {}
            for baseline in baselines:
                with contextlib.suppress(Exception):  # a broken one is reported under its own name
                    sources[baseline.identity] = self._prepared(baseline, sample, True)
            for fast in (True, False):
                prepared = self._prepared(model, sample, fast)
                checks = run_checks(prepared, *sample.on(self.device), list(sources.values()))
                if all(finding.check != "art" for finding in checks.findings):
                    break
        facts = {"tapped": bool(prepared.logits.tap), "baselines": tuple(sources)}
        return checks.model_copy(update=facts | {"provenance": provenance})

    def measure(
        self,
        model: PackedModel,
        sample: Block,
        block: Block,
        threat: Threat,
        sources: dict[str, PackedModel],
        seed: int,
        fast: bool,
        keep_examples: bool,
    ) -> Outcomes:
        unit_seed = seed_from(seed, threat.key, block.start)
        found: list[tuple[Tensor, ...]] = []

        def keep(level: int, images: Tensor, repeats: Tensor, examples: Tensor) -> None:
            levels = torch.full_like(images, level)
            found.append(tuple(part.cpu() for part in (images, levels, repeats, examples)))

        with isolated(unit_seed, self.device) as provenance:
            prepared = self._prepared(model, sample, fast)
            pixels, labels = block.on(self.device)
            prepared.require_classes(labels)
            clean = prepared.correct(pixels, labels)
            if threat.is_attack:
                correct = survivors(
                    prepared,
                    threat,
                    pixels,
                    labels,
                    clean,
                    seed=unit_seed,
                    sources={name: self._prepared(m, sample, True) for name, m in sources.items()},
                    on_fooled=keep if keep_examples else None,
                )
            else:
                correct = self._under_noise(prepared, threat, block, labels, seed)
            provenance |= {"fast_copy": fast and threat.is_attack, "batch": prepared.batching.size}
            provenance["tapped"] = bool(prepared.logits.tap)
        examples = _example_arrays(found, block, threat) if found else None
        return Outcomes(
            block.labels, clean.cpu().numpy(), correct.cpu().numpy(), provenance, examples
        )

    def perturbed(self, model: PackedModel, block: Block, threat: Threat, seed: int) -> Pixels:
        """The block under a one-level threat. Images that an attack does not fool stay clean."""
        if not threat.is_attack:
            method, level = threat.stages[0].method, threat.values[0]
            return add_noise(block.pixels, method, level, seed=seed, first=block.start)
        pixels = block.pixels.copy()
        if found := self.measure(model, block, block, threat, {}, seed, True, True).examples:
            pixels[found["index"] - block.start] = found["images"]
        return pixels

    def predictions(self, model: PackedModel, sample: Block, pixels: Pixels) -> list[int]:
        with isolated(0, self.device):
            prepared = self._prepared(model, sample, True)
            return (
                prepared.scores(torch.tensor(pixels, device=self.device.torch_device))
                .argmax(1)
                .tolist()
            )

    def _under_noise(
        self, prepared: PreparedModel, threat: Threat, block: Block, labels: Tensor, seed: int
    ) -> Tensor:
        def correct(level: float, repeat: int) -> Tensor:
            method, first = threat.stages[0].method, block.start
            noisy = add_noise(block.pixels, method, level, seed=seed, first=first, repeat=repeat)
            return prepared.correct(torch.from_numpy(noisy).to(labels.device), labels)

        cells = [
            correct(level, repeat) for level in threat.values for repeat in range(threat.repeats)
        ]
        return torch.stack(cells, 1).unflatten(1, (-1, threat.repeats))

    def _prepared(self, model: PackedModel, sample: Block, fast: bool) -> PreparedModel:
        key = (model.identity, sample.data, fast)
        prepared = self._kept.pop(key, None)
        if prepared is None:
            with seeded(0, self.device):  # so that a unit's draws do not hang on what is cached
                prepared = PreparedModel(
                    load(model), self.device, *sample.on(self.device), fast=fast
                )
        self._kept[key] = prepared
        if len(self._kept) > KEPT_MODELS:
            del self._kept[next(iter(self._kept))]
        return prepared


def _example_arrays(
    found: list[tuple[Tensor, ...]], block: Block, threat: Threat
) -> dict[str, NDArray[Any]]:
    rows, levels, repeats, pixels = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    return {
        "images": pixels,
        "labels": block.labels[rows],
        "index": rows + block.start,
        "eps": np.array(threat.values)[levels],
        "repeat": repeats,
    }
