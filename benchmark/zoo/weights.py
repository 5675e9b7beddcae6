"""Finding, among all that a checkpoint holds, the one set of weights that fits a network."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from benchmark.messages.console import say
from benchmark.messages.culprit import one_line
from benchmark.messages.errors import BenchError, look_up
from benchmark.zoo.stored_weights import Weights

type State = Mapping[str, Any]
WRAPPERS = ("module", "_orig_mod")  # added by DataParallel and torch.compile
DEEPEST = 6
SHOWN = 3


class WeightMismatch(BenchError):
    def __init__(self, problems: list[str]) -> None:
        more = f"; and {len(problems) - SHOWN} more" if len(problems) > SHOWN else ""
        super().__init__(
            f"The weights do not fit the architecture: {'; '.join(problems[:SHOWN])}{more}. "
            "Check --arch and --arch-arg."
        )
        self.count = len(problems)


def tensor_sets(checkpoint: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, State]]:
    """Every dict of tensors in the checkpoint, with the path that leads to it."""
    if isinstance(checkpoint, list | tuple):
        checkpoint = dict(enumerate(checkpoint))
    if isinstance(checkpoint, Mapping) and len(path) <= DEEPEST:
        named: Any = OrderedDict(
            (key, value)
            for key, value in checkpoint.items()
            if isinstance(key, str) and (isinstance(value, Tensor) or key.endswith("_extra_state"))
        )
        named._metadata = getattr(checkpoint, "_metadata", None)
        if named:
            yield ".".join(path), named
        for key, value in checkpoint.items():
            if isinstance(value, Mapping | list | tuple):
                yield from tensor_sets(value, (*path, str(key)))


def choose_weights(checkpoint: Any, network: nn.Module, key: str | None) -> Weights:
    """The one set that the network's own `load_state_dict` takes. It is tried on `network`."""
    fitter = _Fitter(network)
    fits: dict[str, tuple[Weights, list[str]]] = {}
    closest: list[str] = []
    for place, tensors, prefix, inside in _candidates(checkpoint, fitter.wanted):
        weights, problems = fitter.fit(inside, _versions(tensors, prefix))
        if problems:
            closest = closest or problems
        else:
            unused = [name for name in map(_bare, tensors) if not name.startswith(prefix)]
            fits[f"{place}.{prefix}".strip(".") or "."] = weights, unused
    if not fits:
        raise WeightMismatch(closest) if closest else BenchError("The file holds no named tensors.")
    weights, unused = look_up("--key", key, fits) if key else next(iter(fits.values()))
    if not key and not all(_equal(weights.state, other.state) for other, _ in fits.values()):
        names = " and ".join(f"'{name}'" for name in fits)
        raise BenchError(f"Several sets of weights fit: {names}. Choose one with --key.")
    if broken := [name for name, each in weights.state.items() if not fitter.is_finite(name, each)]:
        raise BenchError(
            f"The weights are not finite (NaN or infinity) in {', '.join(broken[:SHOWN])}. "
            "Use a checkpoint from before the training diverged."
        )
    if unused and len(fits) == 1:
        say(f"Left out {len(unused)} tensors that lie outside the model, such as {unused[0]}.")
    return weights


def _candidates(checkpoint: Any, wanted: Mapping[str, str]) -> list[tuple[str, State, str, State]]:
    """(place, its tensors, prefix, those under it), with most of the network's names first."""
    found = []
    for place, tensors in tensor_sets(checkpoint):
        bare = {_bare(name): tensor for name, tensor in tensors.items()}
        for prefix in _prefixes(bare, wanted):
            inside = {n.removeprefix(prefix): t for n, t in bare.items() if n.startswith(prefix)}
            # Beside unprefixed weights, a second full set (`ema.`) is no stray.
            others = tuple(p for p in _prefixes(inside, wanted, complete=True) if p)
            inside = {n: t for n, t in inside.items() if n in wanted or not n.startswith(others)}
            inside.pop("n_averaged", None)  # the counter of torch's AveragedModel
            found.append((place, tensors, prefix, inside))
    found.sort(key=lambda each: (len(each[3].keys() & wanted.keys()), len(each[3])), reverse=True)
    # A hook may rename every key, so the first few are tried even if no name is the network's.
    return [each for at, each in enumerate(found) if at < SHOWN or each[3].keys() & wanted.keys()]


def _versions(tensors: Any, prefix: str) -> dict[str, Any] | None:
    """What the file says of its modules, by their bare names with a dot after each."""
    if not isinstance(tensors._metadata, Mapping):
        return None
    return {
        _bare(f"{name}.").lstrip(".").removeprefix(prefix): about.get("version")
        for name, about in tensors._metadata.items()
        if isinstance(about, Mapping) and _bare(f"{name}.").startswith(prefix)
    }


class _Fitter:
    def __init__(self, network: nn.Module) -> None:
        self.network, built = network, network.state_dict(keep_vars=True)
        self.wanted = {_bare(name): name for name in built}
        self.versions = {n: m.get("version") for n, m in getattr(built, "_metadata", {}).items()}
        self.built = {n: t for n, t in built.items() if isinstance(t, Tensor) and not is_lazy(t)}
        self.infinite = {n: t.clone() for n, t in self.built.items() if not t.isfinite().all()}

    def fit(self, inside: State, saved: dict[str, Any] | None) -> tuple[Weights, list[str]]:
        state = {self.wanted.get(name, name): value for name, value in inside.items()}
        # safetensors writes tied weights once, and old files have no count of batches.
        tied = {id(self.built[name]): state[name] for name in state.keys() & self.built.keys()}
        for name in self.built.keys() - state.keys():
            if id(self.built[name]) in tied or _optional(name):
                state[name] = tied.get(id(self.built[name]), torch.tensor(0))
        as_saved = {
            name: theirs
            for name, ours in self.versions.items()
            if (theirs := (saved or {}).get(_bare(f"{name}.").lstrip("."), ours)) != ours
        }
        # A file that does not say is from today's modules, or from before they had versions.
        unversioned = {name: None for name, version in self.versions.items() if version != 1}
        first = Weights(state, as_saved or None)
        if (problems := self._problems(first)) and saved is None:
            second = Weights(state, unversioned)
            return (first, problems) if self._problems(second) else (second, [])
        return first, problems

    def _problems(self, weights: Weights) -> list[str]:
        try:
            missing, extra = weights.load_into(self.network, strict=False)
        except Exception as error:
            return [
                f"{name} is {list(given.shape)} in the file and {list(built.shape)} in the model"
                for name, built in self.built.items()
                if (given := weights.state.get(name, built)).shape != built.shape
            ] or [one_line(error).rstrip(".")]
        missing = [f"{name} is not in the file" for name in missing]
        extra = [f"{name} is not in the model" for name in extra]
        return missing[:1] + extra[:1] + missing[1:] + extra[1:]

    def is_finite(self, name: str, value: object) -> bool:
        """An infinity that the architecture itself puts there, as in a mask, is allowed."""
        if not isinstance(value, Tensor) or not value.is_floating_point():
            return True
        return bool((value.float().isfinite() | (value == self.infinite.get(name, 0))).all())


def _bare(name: str) -> str:
    *modules, last = name.split(".")
    return ".".join([*(part for part in modules if part not in WRAPPERS), last])


def _optional(name: str) -> bool:
    return name.endswith("num_batches_tracked")  # old checkpoints lack it; eval mode ignores it


def _prefixes(tensors: State, wanted: Mapping[str, str], complete: bool = False) -> list[str]:
    """The prefixes under which most of the wanted names are found."""
    found: Counter[str] = Counter()
    for name in tensors:
        for cut in [0, *(at + 1 for at, char in enumerate(name) if char == ".")]:
            if name[cut:] in wanted and not _optional(name):
                found[name[:cut]] += 1
    most = (
        sum(not _optional(name) for name in wanted) if complete else max(found.values(), default=0)
    )
    return [prefix for prefix, count in found.items() if count == most] or (
        [] if complete else [""]
    )


def _equal(a: State, b: State) -> bool:
    return a.keys() == b.keys() and all(
        torch.equal(a[name], b[name]) for name in a if isinstance(a[name], Tensor)
    )
