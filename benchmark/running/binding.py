"""A protocol's threats for one test set: at the levels asked for, and tied to their files."""

from pathlib import Path

from benchmark.datasets.catalog import Dataset
from benchmark.datasets.corrupted import DOWNLOADS, CorruptedSet, folder_at_hand
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, look_up
from benchmark.running.request import Request
from benchmark.threats.own_code import with_own_code
from benchmark.threats.signatures import check_signature
from benchmark.threats.threat import RANDOM_TARGET, Stage, Threat


def corruptions_in(request: Request) -> list[str]:
    """Those that are read from files."""
    threats = request.named_protocol[1].for_dataset("").values()
    return sorted({s.method for threat in threats for s in threat.stages if s.is_read_from_files})


def open_corrupted(request: Request, dataset: Dataset) -> CorruptedSet | None:
    if not (names := corruptions_in(request)):
        return None
    if (
        request.dry_run
        and (download := DOWNLOADS.get(dataset.name))
        and not folder_at_hand(dataset)
    ):
        say(f"The run will first download or unpack {download.name} ({download.size}).")
        return None
    return CorruptedSet(dataset, names)


def threats_for(request: Request, dataset: Dataset) -> dict[str, Threat]:
    threats = request.named_protocol[1].for_dataset(dataset.family)
    if levels := request.named_levels:
        ranking = threats[request.ranking_threat]
        for name, threat in threats.items():
            if threat.scale is ranking.scale and threat.values == ranking.values:
                threats[name] = _at(threat, levels)
    is_file = isinstance(request.protocol, str | Path)
    folder = Path(str(request.protocol) if is_file else "").expanduser().absolute()
    return {
        name: _with_own_code(
            _with_class_number(threat, dataset), folder.parent if is_file else folder
        )
        for name, threat in threats.items()
    }


def with_file_hashes(threat: Threat, corrupted: CorruptedSet | None) -> Threat:
    """So that the files are part of the threat's key."""

    def bound(stage: Stage) -> Stage:
        if corrupted and stage.is_read_from_files:
            return stage.model_copy(update={"settings": {"sha256": corrupted.sha256[stage.method]}})
        return stage

    return threat.model_copy(update={"stages": tuple(map(bound, threat.stages))})


def _with_own_code(threat: Threat, folder: Path) -> Threat:
    stages = tuple(with_own_code(s, folder) if s.is_own else s for s in threat.stages)
    for stage in stages:
        if stage.is_own:
            check_signature(stage, targeted=threat.target is not None)
    return threat.model_copy(update={"stages": stages})


def _at(threat: Threat, levels: list[str]) -> Threat:
    try:
        return threat.at(levels)
    except BenchError as error:
        cause = str(error).removeprefix("Bad threat: ").removeprefix("levels: ")
        raise BenchError(f"Bad --levels: {cause}") from None


def _with_class_number(threat: Threat, dataset: Dataset) -> Threat:
    if (target := threat.target) is None or target == RANDOM_TARGET:
        return threat
    if isinstance(target, str):
        names = dataset.built_in.class_names if dataset.built_in else ()
        numbers = dataset.own.classes if dataset.own else {n: at for at, n in enumerate(names)}
        numbers = numbers or {str(number): number for number in range(dataset.classes)}
        target = look_up(f"{dataset.name} target", target, numbers)
    if target >= dataset.classes:
        raise BenchError(
            f"The target {target} is not a class of {dataset.name}, "
            f"which has 0 to {dataset.classes - 1}."
        )
    return threat.model_copy(update={"target": target})
