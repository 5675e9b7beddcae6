"""The models of a workspace: listing, adding and removing them."""

import contextlib
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchmark.messages.errors import BenchError, look_up
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256
from benchmark.workspace.layers import SHIPPED_ROOT, Workspace
from benchmark.workspace.records import checked_name, read_text
from benchmark.workspace.selection import select
from benchmark.zoo.cards import Card
from benchmark.zoo.models import Model, code_folder

type Zoo = Mapping[str, Model]


def read_zoo(workspace: Workspace) -> dict[str, Model]:
    """Without the models whose cards are damaged."""
    return read_catalog(workspace)[0]


def read_catalog(workspace: Workspace) -> tuple[dict[str, Model], dict[str, str]]:
    """The models, and what is wrong with each damaged card.

    A release may ship a name that the user already has. The user's model then keeps it.
    """
    zoo: dict[str, Model] = {}
    damaged, hidden = {}, set()
    for path in workspace.files("models", ".toml"):
        try:
            card = _read_card(path)
        except BenchError as error:
            if not _is_the_users_own_toml(path):
                damaged[path.stem] = str(error)
                hidden |= {path.stem} if zoo.pop(path.stem, None) else set()
            continue
        if card.name in zoo and card != zoo[card.name].card:
            hidden.add(zoo.pop(card.name).name)
        shipped = _ships(path, workspace) or card.name in zoo
        zoo[card.name] = Model(card, path.parents[1], shipped)
    # What ships with a hidden baseline would be ranked against the wrong model.
    shown = [m for m in zoo.values() if not (m.shipped and m.card.baseline in hidden)]
    return {m.name: m for m in sorted(shown, key=lambda m: (m.card.dataset, m.name))}, damaged


def _ships(card: Path, workspace: Workspace) -> bool:
    return card.parents[1] == SHIPPED_ROOT and workspace.ships("models", card.name)


def _read_card(path: Path) -> Card:
    card = Card.read(path)
    if card.name != path.stem:
        raise BenchError(f"Bad card {path}: its name is '{card.name}'; make the two agree.")
    if card.sha256 is None:
        raise BenchError(f"Bad card {path}: sha256: this key is missing; add it.")
    return card


def _is_the_users_own_toml(path: Path) -> bool:
    """A project may have had a folder named models before it became a workspace."""
    if (path.parents[1] / "checkpoints" / f"{path.stem}.safetensors").exists():
        return False
    try:
        keys = tomllib.loads(read_text(path, "card")).keys()
    except BenchError, tomllib.TOMLDecodeError, RecursionError:
        return False
    return bool(keys) and keys.isdisjoint(("format", "sha256", "baseline"))


def select_models(
    patterns: str | Sequence[str], zoo: Zoo, damaged: Iterable[str] = ()
) -> list[str]:
    """As `select`, where a family's name also stands for all of its models."""
    families: dict[str, list[str]] = {}
    for model in (model for model in zoo.values() if model.card.family):
        families.setdefault(str(model.card.family), []).append(model.name)
    chosen = select("model", patterns, [*zoo, *damaged, *families])
    return list(dict.fromkeys(name for each in chosen for name in families.get(each, [each])))


def require_free(name: str, workspace: Workspace, *, replacing: bool = False) -> None:
    # Case is ignored because many file systems ignore it.
    taken = {path.stem.casefold(): path for path in workspace.files("models", ".toml")}
    if not (card := taken.get(checked_name(name).casefold())):
        return
    is_own = card.stem == name and not _ships(card, workspace) and not _is_the_users_own_toml(card)
    if not (replacing and is_own):
        ways = ", add --replace, or free it with `bench unregister`" if is_own else ""
        raise BenchError(f"The name '{name}' is taken. Choose another{ways}.")


def add_model(
    card: Card,
    weights: bytes,
    code: Mapping[str, bytes],
    workspace: Workspace,
    *,
    replace: bool = False,
) -> Card:
    """Store the files, and the card last: a model exists only once it is whole."""
    sha256, folder = bytes_sha256(weights), code_folder(workspace.root, card.name)
    with workspace.locked():
        require_free(card.name, workspace, replacing=replace)
        old = _own_files(card.name, read_zoo(workspace)) if replace else []
        target = workspace.root / "checkpoints" / f"{card.name}.safetensors"
        if target.exists():  # may be the very file being registered, which is not ours to replace
            target = target.with_name(f"{card.name}-{sha256[:12]}.safetensors")
        fields = {"weights": target.name, "sha256": sha256, "code": sorted(code)}
        card = Card.checked(card.plain() | fields)
        files = {target: weights} | {folder / name: text for name, text in code.items()}
        before = {path: path.read_bytes() for path in files if path.is_file()}
        try:
            for path, content in files.items():
                write_atomically(path, content)
            card.write(workspace.root / "models" / f"{card.name}.toml")
        except BenchError:
            _delete([path for path in files if path not in before], folder)
            for path, content in before.items():
                write_atomically(path, content)
            raise
        _delete([path for path in old if path not in files], folder)
    return card


def remove_models(name: str, workspace: Workspace) -> list[str]:
    """A model, or a family. Outcomes stay, so named runs that hold them still open."""
    zoo, damaged = read_catalog(workspace)
    families = (model.card.family for model in zoo.values() if model.card.family)
    look_up("model", name, dict.fromkeys([*zoo, *damaged, *families]))
    with workspace.locked():
        zoo = read_zoo(workspace)
        names = [each for each, model in zoo.items() if model.card.family == name] or [name]
        if any(_ships(workspace.find(f"models/{each}.toml"), workspace) for each in names):
            raise BenchError(f"'{name}' ships with bench; only your own models can be removed.")
        dependants = [n for n, m in zoo.items() if m.card.baseline in names and n not in names]
        if dependants and name not in damaged:
            raise BenchError(
                f"'{name}' is the baseline of {', '.join(dependants)}. "
                "Remove those first, or change `baseline` on their cards."
            )
        for each in names:
            files = [workspace.root / "models" / f"{each}.toml", *_own_files(each, zoo)]
            _delete(files, code_folder(workspace.root, each))
            zoo.pop(each, None)
    return names


def _own_files(name: str, zoo: Zoo) -> list[Path]:
    """Its code, and its weights unless another card shares them. None, if its card is damaged."""
    if not (model := zoo.get(name)):
        return []
    shared = any(m.weights_file == model.weights_file for m in zoo.values() if m is not model)
    code = [code_folder(model.root, name) / file for file in model.card.code]
    return code if shared else [*code, model.weights_file]


def _delete(files: list[Path], code: Path) -> None:
    for path in files:
        path.unlink(missing_ok=True)
    for folder, _, _ in code.walk(top_down=False):
        with contextlib.suppress(OSError):  # only empty folders go
            folder.rmdir()
