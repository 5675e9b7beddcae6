"""The two kinds of work, each carrying all it needs, and the code that does them in any process."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.images import Pixels
from benchmark.evaluation.attacking import Aim, survivors
from benchmark.evaluation.block import Block
from benchmark.evaluation.checks import run_checks
from benchmark.evaluation.corrupting import corrupted
from benchmark.evaluation.isolation import all_seeded, isolated
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.evaluation.randomised import shares_under_attack
from benchmark.evaluation.results import Checks, Outcomes
from benchmark.hardware.device import Device
from benchmark.messages.errors import BenchError
from benchmark.speed.allocator import keep_freed_memory
from benchmark.threats.own_functions import watching
from benchmark.threats.targets import targets_for
from benchmark.threats.threat import Threat
from benchmark.workspace.hashing import bytes_sha256, seed_from
from benchmark.zoo.loading import load
from benchmark.zoo.models import PackedModel

KEPT_MODELS = 3


class Evaluator:
    """Does tasks on one device, and keeps the last few models ready."""

    def __init__(self, device: Device) -> None:
        keep_freed_memory()
        self.device = device
        self._kept: dict[tuple[str, str, bool], PreparedModel] = {}
        self._last_clean: dict[tuple[str, int, str], Tensor] = {}

    def check(self, model: PackedModel, sample: Block, baselines: list[PackedModel]) -> Checks:
        """Check the model; if ART finds our path weak, check it again without the fast copy."""
        with isolated(0, self.device) as provenance:
            sources = {}
            for baseline in baselines:
                with suppress(Exception):  # a broken one is reported under its own name
                    sources[baseline.identity] = self._prepared(baseline, sample, True)
            for fast in (True, False):
                prepared = self._prepared(model, sample, fast)
                checks = run_checks(prepared, *sample.on(self.device), list(sources.values()))
                if all(finding.check != "art" for finding in checks.findings):
                    break
        facts: dict[str, Any] = {"tapped": bool(prepared.logits.tap), "baselines": tuple(sources)}
        facts |= {"draws": prepared.draws or None, "provenance": provenance}
        return checks.model_copy(update=facts)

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
        unit_seed = seed_from(seed, threat.seed_key, block.start)
        # Every threat meets the same draws of a randomised model, and so has one clean accuracy.
        fresh_seed = seed_from(seed, "fresh draws", block.start)
        found: list[tuple[Tensor, ...]] = []

        def keep(level: int, images: Tensor, repeats: Tensor, examples: Tensor) -> None:
            levels = torch.full_like(images, level)
            found.append(tuple(part.cpu() for part in (images, levels, repeats, examples)))

        with isolated(unit_seed, self.device) as provenance, ExitStack() as stack:
            prepared = self._prepared(model, sample, fast)
            pixels, labels = block.on(self.device)
            prepared.require_classes(labels)
            clean, hit = self._clean(model, prepared, block, fresh_seed), None
            targets = None if block.targets is None else labels.new_tensor(block.targets)
            attack: dict[str, Any] = {
                "seed": unit_seed,
                "sources": {name: self._prepared(m, sample, True) for name, m in sources.items()},
                "on_fooled": keep if keep_examples else None,
            }
            stack.enter_context(watching(threat, provenance))
            if not threat.is_attack:
                cells = [
                    prepared.accuracy(pixels.new_tensor(images), labels, fresh_seed)
                    for images in corrupted(threat, block, seed, self.device)
                ]
                correct = torch.stack(cells, 1).unflatten(1, (-1, threat.repeats))
            elif prepared.draws:
                correct, hit = shares_under_attack(
                    prepared,
                    threat,
                    pixels,
                    labels,
                    fresh_seed=fresh_seed,
                    targets=targets,
                    **attack,
                )
            elif targets is None:
                correct = survivors(prepared, threat, pixels, labels, clean, **attack)
            else:
                aim = Aim(targets, labels, prepared.correct(pixels, targets), threat)
                correct = survivors(prepared, threat, pixels, labels, clean, aim=aim, **attack)
                hit = aim.hit
            provenance |= {"fast_copy": fast and threat.is_attack, "batch": prepared.batching.size}
            provenance["tapped"] = bool(prepared.logits.tap)
            if prepared.draws:
                provenance |= {"draws": prepared.draws, "fast_copy": False}
        examples = _example_arrays(found, block, threat) if found else None
        hits = None if hit is None else hit.cpu().numpy()
        return Outcomes(
            block.labels, clean.cpu().numpy(), correct.cpu().numpy(), provenance, examples, hits
        )

    def perturbed(self, model: PackedModel, block: Block, threat: Threat, seed: int) -> Pixels:
        """The block under a one-level threat. Images that an attack does not fool stay clean."""
        if not all(stage.is_self_contained for stage in threat.stages):
            raise BenchError(f"A stored run does not hold the files of {threat.stages[0].method}.")
        if not threat.is_attack:
            return next(corrupted(threat, block, seed, self.device))
        if threat.target is not None:
            with isolated(0, self.device):
                classes = self._prepared(model, block, True).classes
            targets = targets_for(
                threat.target, block.labels, classes, seed=seed, first=block.start
            )
            block = replace(block, targets=targets)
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

    def _clean(
        self, model: PackedModel, prepared: PreparedModel, block: Block, seed: int
    ) -> Tensor:
        """A block's threats come one after another, and share this pass."""
        key = (model.identity, seed, bytes_sha256(block.pixels.tobytes() + block.labels.tobytes()))
        if key not in self._last_clean:
            self._last_clean = {key: prepared.accuracy(*block.on(self.device), seed)}
        return self._last_clean[key]

    def _prepared(self, model: PackedModel, sample: Block, fast: bool) -> PreparedModel:
        key = (model.identity, sample.data, fast)
        prepared = self._kept.pop(key, None)
        if prepared is None:
            with all_seeded(0, self.device):  # a unit's draws must not hang on what is cached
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
    # A restart may fool an image again, at a lower level. Only that last example is kept.
    last = sorted({pair: at for at, pair in enumerate(zip(rows, repeats, strict=True))}.values())
    rows, levels, repeats, pixels = rows[last], levels[last], repeats[last], pixels[last]
    targets = {} if block.targets is None else {"targets": block.targets[rows]}
    return targets | {
        "images": pixels,
        "labels": block.labels[rows],
        "index": rows + block.start,
        "eps": np.array(threat.values)[levels],
        "repeat": repeats,
    }
