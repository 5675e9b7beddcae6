"""The models of a workspace: listing, adding and removing them."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from benchmark.messages.errors import BenchError, look_up
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import bytes_sha256
from benchmark.workspace.layers import SHIPPED_ROOT, Workspace
from benchmark.workspace.records import checked_name
from benchmark.zoo.cards import Card
from benchmark.zoo.models import Model, code_folder

type Zoo = Mapping[str, Model]


def read_zoo(workspace: Workspace) -> dict[str, Model]:
    """A release may ship a name that the user already has. The user's model then keeps it."""
    zoo: dict[str, Model] = {}
    hidden = set()
    for path in workspace.files("models", ".toml"):
        card = Card.read(path)
        if card.name != path.stem:
            raise BenchError(f"Bad card {path}: its name is '{card.name}'; make the two agree.")
        if card.sha256 is None:
            raise BenchError(f"Bad card {path}: sha256: this key is missing; add it.")
        if card.name in zoo and card != zoo[card.name].card:
            hidden.add(zoo.pop(card.name).name)
        root = path.parent.parent
        shipped = root == SHIPPED_ROOT and workspace.ships("models", path.name)
        zoo[card.name] = Model(card, root, shipped or card.name in zoo)
    # What ships with a hidden baseline would be ranked against the wrong model.
    shown = [m for m in zoo.values() if not (m.shipped and m.card.baseline in hidden)]
    return {m.name: m for m in sorted(shown, key=lambda m: (m.card.dataset, m.name))}


def require_free(name: str, workspace: Workspace) -> None:
    # Case is ignored because many file systems ignore it.
    taken = {path.stem.casefold() for path in workspace.files("models", ".toml")}
    if checked_name(name).casefold() in taken:
        raise BenchError(
            f"The name '{name}' is taken. Choose another, or free it with `bench unregister`."
        )


def add_model(card: Card, weights: bytes, code: Mapping[str, bytes], workspace: Workspace) -> Card:
    """Store the files, and the card last: a model exists only once it is whole."""
    sha256 = bytes_sha256(weights)
    with workspace.locked():
        require_free(card.name, workspace)
        target = workspace.root / "checkpoints" / f"{card.name}.safetensors"
        if target.exists():  # may be the very file being registered, which is not ours to replace
            target = target.with_name(f"{card.name}-{sha256[:12]}.safetensors")
        fields = {"weights": target.name, "sha256": sha256, "code": sorted(code)}
        card = Card.checked(card.plain() | fields)
        folder = code_folder(workspace.root, card.name)
        files = {target: weights} | {folder / name: text for name, text in code.items()}
        try:
            for path, content in files.items():
                write_atomically(path, content)
            card.write(workspace.root / "models" / f"{card.name}.toml")
        except BenchError:
            _delete(list(files), folder)
            raise
    return card


def remove_model(name: str, workspace: Workspace) -> None:
    """Outcomes stay, so named runs that hold the model still open."""
    look_up("model", name, read_zoo(workspace))
    with workspace.locked():
        zoo = read_zoo(workspace)
        model = look_up("model", name, zoo)
        if model.shipped:
            raise BenchError(f"'{name}' ships with bench; only your own models can be removed.")
        others = [other for other in zoo.values() if other is not model]
        if dependants := [other.name for other in others if other.card.baseline == name]:
            raise BenchError(
                f"'{name}' is the baseline of {', '.join(dependants)}. "
                "Remove those first, or change `baseline` on their cards."
            )
        folder = code_folder(workspace.root, name)
        files = [workspace.root / "models" / f"{name}.toml"]
        files += [folder / file for file in model.card.code]
        if all(other.weights_file != model.weights_file for other in others):
            files.append(model.weights_file)
        _delete(files, folder)


def _delete(files: list[Path], code: Path) -> None:
    for path in files:
        path.unlink(missing_ok=True)
    for folder, _, _ in code.walk(top_down=False):
        with contextlib.suppress(OSError):  # only empty folders go
            folder.rmdir()
