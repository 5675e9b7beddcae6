"""Whether a user's function can be called with what its threat would give it."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

from benchmark.messages.errors import BenchError, suggestion
from benchmark.threats.threat import Stage

ATTACK, CORRUPTION = ("model", "images", "labels", "eps"), ("images", "level")


def keywords_for(stage: Stage, function: Callable[..., Any], *, targeted: bool) -> dict[str, Any]:
    """The settings to pass. `norm` is ours, and goes only to a function that names it."""
    settings = dict(stage.function.settings)
    leading = ATTACK if stage.traits.is_attack else CORRUPTION
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code may have none
        signature = None
    if stage.traits.is_attack and not (signature and "norm" in signature.parameters):
        del settings["norm"]
    keywords = [*settings, *["targets"] * targeted]
    try:
        if signature:
            signature.bind(*leading, **dict.fromkeys(keywords))
    except TypeError as error:
        assert signature
        names = list(signature.parameters)
        unknown = [key for key in settings if key not in names]
        if (
            stage.traits.is_attack
            and len(names) - len(keywords) < len(ATTACK)
            and "model" not in names
        ):
            hint = ' If it is a corruption, add kind = "corruption".'
        else:
            hint = f" {suggestion(unknown[0], names[len(leading) :])}" if unknown else ""
        call = ", ".join([*leading, *(f"{key}=..." for key in keywords)])
        raise BenchError(f"{stage.method} cannot be called as ({call}): {error}.{hint}") from None
    return settings


def check_signature(stage: Stage, *, targeted: bool) -> None:
    """Without running the file. Anything but a plain `def` is checked once it is imported."""
    function = stage.function.source
    if isinstance(function, str):
        file, _, name = function.rpartition(":")
        function = _stub(stage.function.files.get(file, b""), name)
    if function:
        keywords_for(stage, function, targeted=targeted)


def _stub(code: bytes, name: str) -> Callable[..., Any] | None:
    """A function that has the same parameters, and does nothing."""
    found = [node for node in ast.parse(code).body if getattr(node, "name", None) == name]
    if not found or not isinstance(last := found[-1], ast.FunctionDef) or last.decorator_list:
        return None
    arguments, nothing = last.args, ast.Constant(None)
    arguments.defaults = [nothing for _ in arguments.defaults]
    arguments.kw_defaults = [default and nothing for default in arguments.kw_defaults]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return eval(f"lambda {ast.unparse(arguments)}: None")
