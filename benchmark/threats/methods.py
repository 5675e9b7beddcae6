"""Every method that a protocol can name, with its settings and their defaults."""

from dataclasses import dataclass, field
from typing import Any

from benchmark.messages.errors import suggestion
from benchmark.threats.levels import AMOUNT, L2, LINF, RADIUS, RELATIVE, SIGMA, Scale

LIBRARY_PREFIX = "torchattacks:"
MARGIN = "pgd-margin"
NORMS = {"Linf": LINF, "L2": L2}
LIMITS = {"steps": 10_000, "queries": 100_000, "reach": 10_000}
CHOICES = {"norm": tuple(NORMS), "loss": ("ce", "dlr")}


@dataclass(frozen=True)
class Method:
    defaults: dict[str, Any] = field(default_factory=dict)
    scale: Scale | None = None  # none: that of its `norm` setting
    is_attack: bool = True
    needs_gradient: bool = True  # of the model under attack


# Each step is `reach` x eps / `steps` long.
_PGD = {"steps": 20, "reach": 2.5, "random_start": True}
_APGD = {"steps": 100, "loss": "ce", "norm": "Linf"}

METHODS = {
    MARGIN: Method({"norm": "Linf"}),
    "pgd": Method(_PGD, LINF),
    "pgd-l2": Method(_PGD, L2),
    "fgsm": Method({}, LINF),
    "apgd": Method(_APGD),
    "square": Method({"queries": 1000, "norm": "Linf"}, needs_gradient=False),
    "autoattack": Method({"norm": "Linf"}, needs_gradient=False),  # it ends with Square
    "transfer": Method(_PGD | {"source": "baseline"}, LINF),
    "transfer-apgd": Method(_APGD | {"source": "baseline"}),
    "gaussian": Method(scale=SIGMA, is_attack=False),
    "salt-pepper": Method(scale=AMOUNT, is_attack=False),
    "speckle": Method(scale=RELATIVE, is_attack=False),
    "blur": Method(scale=RADIUS, is_attack=False),
}
_ANY_TORCHATTACK = Method({"norm": "Linf"})

# Rises for a method when its stored outcomes would mean something else. The others are at 1.
_CORRECTED = ("PIFGSM", "PIFGSMPP", "CW", "EADL1", "EADEN")
_REFUSED = ("AutoAttack", "OnePixel", "SparseFool", "JSMA", "Pixle")
REVISIONS = {"transfer-apgd": 2} | {LIBRARY_PREFIX + name: 2 for name in _CORRECTED + _REFUSED}


def find_method(name: str) -> Method:
    if name.startswith(LIBRARY_PREFIX):
        return _ANY_TORCHATTACK
    if name not in METHODS:
        raise ValueError(
            f"unknown method '{name}'. {suggestion(name, METHODS)} "
            f'Any other attack is written like method = "{LIBRARY_PREFIX}DeepFool"'
        )
    return METHODS[name]


def complete_settings(method: str, given: dict[str, Any], other_keys: list[str]) -> dict[str, Any]:
    """The checked settings with defaults filled in, so that spelling one out changes no key."""
    defaults = find_method(method).defaults
    settings = dict(defaults)
    for key, value in given.items():
        if key in defaults:
            kind = type(defaults[key])
            value = float(value) if kind is float and type(value) is int else value
            if type(value) is not kind:
                raise ValueError(f"{key} must be like {defaults[key]!r}, not {value!r}")
            if key in CHOICES and value not in CHOICES[key]:
                raise ValueError(f"{key} must be {' or '.join(CHOICES[key])}, not '{value}'")
        elif not method.startswith(LIBRARY_PREFIX):
            raise ValueError(f"unknown key '{key}'. {suggestion(key, [*defaults, *other_keys])}")
        limit = LIMITS.get(key.removeprefix("n_"))
        if limit and not (isinstance(value, int | float) and 0 < value <= limit):
            raise ValueError(f"{key} = {value} is outside the limit: above 0, up to {limit:,}")
        settings[key] = value
    return settings
