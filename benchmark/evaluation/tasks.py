"""The two kinds of work, each carrying all it needs, and the code that does them in any process."""

import contextlib
import datetime
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.images import Pixels
from benchmark.errors import BenchError
from benchmark.evaluation.attacking import survivors
from benchmark.evaluation.checks import run_checks
from benchmark.evaluation.results import Checks, Outcomes
from benchmark.evaluation.subject import Subject
from benchmark.files import seed_from
from benchmark.hardware import describe, exact_float32, keep_freed_memory, seeded
from benchmark.threats.noise import add_noise
from benchmark.threats.threat import Threat
from benchmark.zoo.loading import load
from benchmark.zoo.models import PackedModel

RECORDED_VERSIONS = (
    "rnae-bench",
    "torch",
    "torchattacks",
    "adversarial-robustness-toolbox",
    "scikit-image",
)
KEPT_SUBJECTS = 3


@dataclass(frozen=True)
class Block:
    data: str  # the test set's hash
    start: int
    pixels: Pixels = field(repr=False)
    labels: NDArray[np.int64] = field(repr=False)

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        return torch.tensor(self.pixels, device=device), torch.tensor(self.labels, device=device)


class Evaluator:
    """Does tasks on one device, and keeps the last few models ready."""

    def __init__(self, device: torch.device) -> None:
        keep_freed_memory()
        self.device = device
        self._subjects: dict[tuple[str, str, bool], Subject] = {}
        self._versions = {name: version(name) for name in RECORDED_VERSIONS}

    def check(self, model: PackedModel, sample: Block, baseline: PackedModel | None) -> Checks:
        """Check the model; if ART finds our path weak, check it again without the fast copy."""
        with self._isolated(0) as provenance:
            source = None
            with contextlib.suppress(Exception):  # a broken baseline is reported under its own name
                source = self._subject(baseline, sample, True) if baseline else None
            for fast in (True, False):
                subject = self._subject(model, sample, fast)
                checks = run_checks(subject, *sample.on(self.device), source)
                if all(finding.check != "art" for finding in checks.findings):
                    break
        return checks.model_copy(update={"provenance": provenance})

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

        with self._isolated(unit_seed) as provenance:
            subject = self._subject(model, sample, fast)
            pixels, labels = block.on(self.device)
            subject.require_classes(labels)
            clean = subject.correct(pixels, labels)
            if threat.is_attack:
                correct = survivors(
                    subject,
                    threat,
                    pixels,
                    labels,
                    clean,
                    seed=unit_seed,
                    sources={name: self._subject(m, sample, True) for name, m in sources.items()},
                    on_fooled=keep if keep_examples else None,
                )
            else:
                correct = self._under_noise(subject, threat, block, labels, seed)
            provenance |= {"fast_copy": fast and threat.is_attack, "batch": subject.batch}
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
        with self._isolated(0):
            subject = self._subject(model, sample, True)
            return subject.scores(torch.tensor(pixels, device=self.device)).argmax(1).tolist()

    def _under_noise(
        self, subject: Subject, threat: Threat, block: Block, labels: Tensor, seed: int
    ) -> Tensor:
        def correct(level: float, repeat: int) -> Tensor:
            method, first = threat.stages[0].method, block.start
            noisy = add_noise(block.pixels, method, level, seed=seed, first=first, repeat=repeat)
            return subject.correct(torch.from_numpy(noisy).to(self.device), labels)

        cells = [
            correct(level, repeat) for level in threat.values for repeat in range(threat.repeats)
        ]
        return torch.stack(cells, 1).unflatten(1, (-1, threat.repeats))

    def _subject(self, model: PackedModel, sample: Block, fast: bool) -> Subject:
        key = (model.identity, sample.data, fast)
        subject = self._subjects.pop(key, None)
        if subject is None:
            with seeded(0, self.device):  # so that a unit's draws do not hang on what is cached
                subject = Subject(load(model), *sample.on(self.device), fast=fast)
        self._subjects[key] = subject
        if len(self._subjects) > KEPT_SUBJECTS:
            del self._subjects[next(iter(self._subjects))]
        return subject

    @contextlib.contextmanager
    def _isolated(self, seed: int) -> Iterator[dict[str, Any]]:
        """Seeded, in true float32, with prints kept off standard output. Yields provenance."""
        provenance: dict[str, Any] = {"device": describe(self.device), "versions": self._versions}
        started, states = time.perf_counter(), (random.getstate(), np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            with seeded(seed, self.device), exact_float32(), contextlib.redirect_stdout(sys.stderr):
                yield provenance
        except BenchError:
            raise
        except (Exception, SystemExit) as error:
            cause = " ".join(str(error).split())[:400]
            raise BenchError(f"It crashed: {type(error).__name__}: {cause}") from error
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        provenance |= {"time": now, "seconds": round(time.perf_counter() - started, 3)}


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
