"""What `bench register` is given: one checkpoint, a published model, or a pattern of files."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmark.datasets.describe import known_or_new_dataset
from benchmark.messages.console import progress, say
from benchmark.messages.errors import BenchError
from benchmark.workspace.hashing import file_sha256
from benchmark.workspace.layers import Workspace
from benchmark.zoo.baselines import named_baseline
from benchmark.zoo.building import Blueprint
from benchmark.zoo.cards import Card
from benchmark.zoo.catalog import read_zoo
from benchmark.zoo.checkpoint_patterns import Checkpoint, find_checkpoints, is_pattern
from benchmark.zoo.kinship import difference
from benchmark.zoo.models import Model
from benchmark.zoo.published import Published, open_published, timm_defaults
from benchmark.zoo.register import Registrar, Registration


@dataclasses.dataclass(frozen=True)
class TestSet:
    name_or_path: str | Path | None
    data: str | Path | None
    reading: Mapping[str, Any]


def register(
    source: Checkpoint,
    name: str | None,
    test_set: TestSet,
    workspace: Workspace,
    given: dict[str, Any],
) -> Card | list[Card]:
    """`given` holds the fields of a Registration that the user set."""
    many = is_pattern(source.file)
    if many and name:
        raise BenchError("A pattern's models are named after their family. Use --family.")
    if not many and not (name := name or (source.family and source.name)):
        raise BenchError("Name the model with --name, or with --family and --seed.")
    sources = find_checkpoints(source) if many else []
    published = None if many else open_published(source.file)
    dataset = test_set.name_or_path
    if given.get("replace") and (old := read_zoo(workspace).get(name or "")):
        source, dataset = _in_place_of(old, source), dataset or old.card.dataset
        given = _settings_of(old, with_code=not published and "architecture" not in given) | given
    if not published and "architecture" not in given:
        raise BenchError("Say what builds the model with --arch, as in net.py:MyNet.")
    architecture = given.get("architecture")
    config = published or (timm_defaults(architecture) if isinstance(architecture, str) else None)
    given, expected = (_filled_from(config, given), config.expected) if config else (given, None)
    images = known_or_new_dataset(
        dataset or "cifar10", workspace, test_set.data, test_set.reading, expected
    )
    registrar = Registrar(Registration(workspace=workspace, dataset=images, **given))
    if many:
        return _register_each(registrar, sources)
    card = registrar.add(str(name), source, published)
    _announce(card)
    say(f"Rank it with: bench run --models {card.name}")
    return card


def _filled_from(config: Published, given: dict[str, Any]) -> dict[str, Any]:
    filled: dict[str, Any] = {"architecture": config.architecture}
    filled |= {"normalization": config.normalization} | given
    if filled["architecture"].partition(":")[0] == config.architecture.partition(":")[0]:
        filled["arguments"] = config.arguments | given.get("arguments", {})
    if (usual := config.normalization) and "normalization" not in given:
        say(f"From the model's config: mean {list(usual.mean)}, std {list(usual.std)}.")
    return filled


def _in_place_of(old: Model, source: Checkpoint) -> Checkpoint:
    if source.family or not old.card.family:
        return source
    return Checkpoint(source.file, old.card.family, old.card.origin.seed, old.card.origin.epoch)


def _settings_of(old: Model, *, with_code: bool) -> dict[str, Any]:
    kept = {key: getattr(old.card, key) for key in ("baseline", "description")}
    if with_code:
        kept |= {"architecture": Blueprint.on_card(old.card, old.code), "output": old.card.output}
        kept["normalization"] = old.card.normalization
    return kept


def _register_each(registrar: Registrar, sources: list[Checkpoint]) -> list[Card]:
    """One bad file stops only itself. The error comes once the others are in."""
    baseline, families = registrar.asked.baseline, {str(each.family) for each in sources}
    if baseline and baseline not in families | {each.name for each in sources}:
        named_baseline(baseline, registrar.zoo, families)
    sources.sort(key=lambda each: (baseline != each.name, baseline != each.family))
    cards, known, failures = [], 0, dict[str, list[str]]()
    registrar.outgoing = {each.name for each in sources if registrar.asked.replace}
    _require_same_options(registrar, sources)
    with progress(len(sources)) as advance:
        for source in sources:
            try:
                if card := _already_registered(registrar, source):
                    known += 1
                else:
                    _announce(card := registrar.add(source.name, source))
                cards.append(card)
            except (BenchError, OSError) as error:
                failures.setdefault(str(error), []).append(source.file)
            advance(1, source.name)
    say(f"{len(cards) - known} added, {known} already there, {len(sources) - len(cards)} failed.")
    if failures:
        lines = (f"{', '.join(files)}: {error}" for error, files in failures.items())
        raise BenchError("\n".join(lines))
    say(f"Rank them with: bench run --models {','.join(sorted(families))}")
    return cards


def _require_same_options(registrar: Registrar, sources: list[Checkpoint]) -> None:
    """One known file of each family is tried again, or changed options would pass unheeded."""
    known = {each.family: each for each in reversed(sources) if each.name in registrar.zoo}
    for source in () if registrar.asked.replace else known.values():
        model = registrar.zoo[source.name]
        if model.card.origin.sha256 == file_sha256(Path(source.file)):
            now = registrar.draft(source.name, source)
            same_weights = now.card.sha256 == model.card.sha256
            if what := difference(now.card, now.code, model) or (not same_weights and "weights"):
                raise BenchError(
                    f"This would differ in its {what} from {source.name} as it was registered. "
                    "Add --replace to register all the files anew."
                )


def _already_registered(registrar: Registrar, source: Checkpoint) -> Card | None:
    if registrar.asked.replace or not (model := registrar.zoo.get(source.name)):
        return None
    if model.card.origin.sha256 != file_sha256(Path(source.file)):
        raise BenchError("Another file was registered under this one's name. Add --replace.")
    return model.card


def _announce(card: Card) -> None:
    against = "its own baseline" if card.baseline == card.name else f"reference {card.baseline}"
    say(
        f"Registered {card.name}: {card.origin.clean_accuracy:.2%} clean accuracy on "
        f"{card.origin.clean_images:,} {card.dataset} images; {against}."
    )
    if card.depends_on:
        say(f"It needs these packages wherever it is run: {', '.join(card.depends_on)}.")
    if card.reads:
        more = f", and {len(card.reads) - 3} more" if card.reads[3:] else ""
        say(f"It reads files outside the workspace: {', '.join(card.reads[:3])}{more}.")
