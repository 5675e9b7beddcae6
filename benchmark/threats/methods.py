"""Every method that a protocol can name, with its settings and their defaults."""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from benchmark.messages.errors import suggestion
from benchmark.threats.levels import AMOUNT, ANY, L2, LINF, RADIUS, RELATIVE, SEVERITY, SIGMA, Scale

LIBRARY_PREFIX = "torchattacks:"
CALLABLE_PREFIX = "python:"  # before the name of a function that was passed to the API
MARGIN = "pgd-margin"
CURVE = "curve"  # pgd-margin at many levels, each image only near the one that breaks it
NORMS = {"Linf": LINF, "L2": L2}
LIMITS = {"steps": 10_000, "queries": 100_000, "reach": 10_000}
CHOICES = {"norm": tuple(NORMS), "loss": ("ce", "dlr")}


@dataclass(frozen=True)
class Method:
    defaults: dict[str, Any] = field(default_factory=dict)
    scale: Scale | None = None  # none: that of its `norm` setting
    is_attack: bool = True
    needs_gradient: bool = True  # of the model under attack
    is_random: bool = True  # unless its `random_start` is off
    takes_target: bool = False


# Each step is `reach` x eps / `steps` long.
_PGD = {"steps": 20, "reach": 2.5, "random_start": True}
_APGD = {"steps": 100, "loss": "ce", "norm": "Linf"}

METHODS = {
    MARGIN: Method({"norm": "Linf"}),
    CURVE: Method({"norm": "Linf"}),
    "pgd": Method(_PGD, LINF, takes_target=True),
    "pgd-l2": Method(_PGD, L2, takes_target=True),
    "fgsm": Method({}, LINF, is_random=False, takes_target=True),
    "apgd": Method(_APGD),
    "square": Method({"queries": 1000, "norm": "Linf"}, needs_gradient=False, takes_target=True),
    "autoattack": Method({"norm": "Linf"}, needs_gradient=False),  # it ends with Square
    "transfer": Method(_PGD | {"source": "baseline"}, LINF, takes_target=True),
    "transfer-apgd": Method(_APGD | {"source": "baseline"}),
    "gaussian": Method(scale=SIGMA, is_attack=False),
    "salt-pepper": Method(scale=AMOUNT, is_attack=False),
    "speckle": Method(scale=RELATIVE, is_attack=False),
    "blur": Method(scale=RADIUS, is_attack=False),
}
_ANY_TORCHATTACK = Method({"norm": "Linf"}, takes_target=True)  # the class has the last word
_NEVER_RANDOM = "FGSM BIM MIFGSM NIFGSM SINIFGSM PIFGSM PIFGSMPP DeepFool CW EADL1 EADEN"

# Read from the files of CIFAR-10-C or its like. The last four are meant for validation.
COMMON_CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise"),
    *("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness"),
    *("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
    *("speckle_noise", "gaussian_blur", "spatter", "saturate"),
)
_FROM_A_FILE = Method({"sha256": ""}, SEVERITY, is_attack=False)  # the plan fills in the hash

# Rises for a method when its stored outcomes would mean something else. The others are at 1.
_CORRECTED = ("PIFGSM", "PIFGSMPP", "CW", "EADL1", "EADEN")
_REFUSED = ("AutoAttack", "OnePixel", "SparseFool", "JSMA", "Pixle")
REVISIONS = {"transfer-apgd": 2} | {LIBRARY_PREFIX + name: 2 for name in _CORRECTED + _REFUSED}


_OWN = {
    "attack": Method({"norm": "Linf"}, takes_target=True),
    "corruption": Method(scale=ANY, is_attack=False),
}


def is_own(name: str) -> bool:
    """Whether the method is a user's function."""
    return name.startswith(CALLABLE_PREFIX) or bool(re.search(r"\.py:[\w.]+$", name))


def find_method(name: str, kind: str | None = None) -> Method:
    """`kind` is that of a user's function."""
    if is_own(name):
        if kind not in (None, *_OWN):
            raise ValueError(f"kind must be {' or '.join(_OWN)}, not {kind!r}")
        return _OWN[kind or "attack"]
    if name.startswith(LIBRARY_PREFIX):
        is_random = name.removeprefix(LIBRARY_PREFIX) not in _NEVER_RANDOM.split()
        return replace(_ANY_TORCHATTACK, is_random=is_random)
    if name in COMMON_CORRUPTIONS:
        return _FROM_A_FILE
    if name not in METHODS:
        known = [*METHODS, *get_close_matches(name, COMMON_CORRUPTIONS)]
        raise ValueError(
            f"unknown method '{name}'. {suggestion(name, known)} "
            f'Any other attack is written like method = "{LIBRARY_PREFIX}DeepFool", '
            'and your own like "file.py:function"'
        )
    return METHODS[name]


def complete_settings(
    method: str, given: dict[str, Any], other_keys: list[str], kind: str | None = None
) -> dict[str, Any]:
    """The checked settings with defaults filled in, so that spelling one out changes no key."""
    defaults = find_method(method, kind).defaults
    settings = dict(defaults)
    for key, value in given.items():
        if key in defaults:
            wanted = type(defaults[key])
            value = float(value) if wanted is float and type(value) is int else value
            if type(value) is not wanted:
                raise ValueError(f"{key} must be like {defaults[key]!r}, not {value!r}")
            if key in CHOICES and value not in CHOICES[key]:
                raise ValueError(f"{key} must be {' or '.join(CHOICES[key])}, not '{value}'")
        elif not method.startswith(LIBRARY_PREFIX) and not is_own(method):
            raise ValueError(f"unknown key '{key}'. {suggestion(key, [*defaults, *other_keys])}")
        limit = None if is_own(method) else LIMITS.get(key.removeprefix("n_"))
        if limit and not (isinstance(value, int | float) and 0 < value <= limit):
            raise ValueError(f"{key} = {value} is outside the limit: above 0, up to {limit:,}")
        settings[key] = value
    return settings
