"""Finding, among all that a checkpoint holds, the one set of weights that fits a network."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, look_up

type State = dict[str, Tensor]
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
        named = {
            k: v for k, v in checkpoint.items() if isinstance(k, str) and isinstance(v, Tensor)
        }
        if named:
            yield ".".join(path), named
        for key, value in checkpoint.items():
            if isinstance(value, Mapping | list | tuple):
                yield from tensor_sets(value, (*path, str(key)))


def choose_weights(checkpoint: Any, expected: State, key: str | None) -> State:
    """The weights under the network's own names. Every one must be there, in its shape."""
    wanted = {_bare(name): name for name in expected}
    fits: dict[str, tuple[State, list[str]]] = {}
    closest: tuple[tuple[int, int], list[str]] = ((0, 0), [])
    for place, tensors in tensor_sets(checkpoint):
        bare = {_bare(name): tensor for name, tensor in tensors.items()}
        for prefix in _prefixes(bare, wanted):
            inside = {n.removeprefix(prefix): t for n, t in bare.items() if n.startswith(prefix)}
            # Beside unprefixed weights, a second full set (`ema.`) is no stray.
            others = tuple(p for p in _prefixes(inside, wanted, complete=True) if p)
            inside = {n: t for n, t in inside.items() if n in wanted or not n.startswith(others)}
            inside.pop("n_averaged", None)  # the counter of torch's AveragedModel
            if not (problems := _problems(inside, wanted, expected)):
                state = {name: inside.get(short, expected[name]) for short, name in wanted.items()}
                unused = [name for name in bare if not name.startswith(prefix)]
                fits[f"{place}.{prefix}".strip(".") or "."] = state, unused
            elif (likeness := (len(inside.keys() & wanted.keys()), len(inside))) > closest[0]:
                closest = likeness, problems
    if not fits:
        raise (
            WeightMismatch(closest[1])
            if closest[1]
            else BenchError("The file holds no named tensors.")
        )
    state, unused = look_up("--key", key, fits) if key else next(iter(fits.values()))
    if not key and not all(_equal(state, other) for other, _ in fits.values()):
        names = " and ".join(f"'{name}'" for name in fits)
        raise BenchError(f"Several sets of weights fit: {names}. Choose one with --key.")
    if broken := [name for name, tensor in state.items() if not _finite(tensor, expected[name])]:
        raise BenchError(
            f"The weights are not finite (NaN or infinity) in {', '.join(broken[:SHOWN])}. "
            "Use a checkpoint from before the training diverged."
        )
    if unused and len(fits) == 1:
        say(f"Left out {len(unused)} tensors that lie outside the model, such as {unused[0]}.")
    return state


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


def _problems(tensors: State, wanted: Mapping[str, str], expected: State) -> list[str]:
    shapes = [
        f"{name} is {list(tensors[short].shape)} in the file "
        f"and {list(expected[name].shape)} in the model"
        for short, name in wanted.items()
        if short in tensors and tensors[short].shape != expected[name].shape
    ]
    missing = [f"{n} is not in the file" for n in wanted if n not in tensors and not _optional(n)]
    extra = [f"{name} is not in the model" for name in tensors if name not in wanted]
    return shapes + missing[:1] + extra[:1] + missing[1:] + extra[1:]


def _equal(a: State, b: State) -> bool:
    return all(torch.equal(a[name], b[name]) for name in a)


def _finite(tensor: Tensor, built: Tensor) -> bool:
    """An infinity that the architecture itself puts there, as in an attention mask, is allowed."""
    return bool((tensor.isfinite() | (tensor == built)).all())
