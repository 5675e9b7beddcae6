"""Threat levels as people write them, and the slips that would run the wrong experiment."""

import math
from collections.abc import Callable
from dataclasses import dataclass

# Levels tell models apart no more at these accuracies.
FLOOR = 0.02  # above zero under attack, above chance under noise
CEILING = 0.01  # below clean accuracy


def level_value(level: object) -> float:
    """8/255, "0.03" or 0.03 as a number."""
    top, slash, bottom = str(level).partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except ValueError, ZeroDivisionError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(
            f"the level '{level}' is not a number above 0, or a fraction like \"8/255\""
        )
    return value


def level_label(level: object) -> str:
    return "".join(str(level).split()).removesuffix(".0")


@dataclass(frozen=True)
class Scale:
    meaning: str
    low: float  # the smallest level allowed
    high: float  # levels stay below this
    likely: Callable[[float], str] | None = None  # what a level out of range probably meant
    whole: bool = False

    def allows(self, value: float) -> bool:
        return self.low <= value < self.high and (not self.whole or value % 1 == 0)

    def check(self, level: object) -> None:
        if not self.allows(value := level_value(level)):
            guess = self.likely(value) if self.likely else None
            hint = f' Did you mean "{guess}"?' if guess and self.allows(level_value(guess)) else ""
            raise ValueError(f"the level {level} is out of range: it is {self.meaning}.{hint}")


LINF = Scale("ε on pixels in [0, 1], below 0.5", 0, 0.5, lambda value: f"{value:g}/255")
L2 = Scale("an L2 distance on pixels in [0, 1], below 32", 0, 32, lambda value: f"{value:g}/255")
SIGMA = Scale("σ on the 0-255 scale, from 1 to 255", 1, 255.001, lambda value: f"{value * 255:g}")
AMOUNT = Scale("a share of the values, below 1", 0, 1, lambda value: f"{value / 100:g}")
RELATIVE = Scale("σ as a share of each value, below 2", 0, 2, lambda value: f"{value / 100:g}")
RADIUS = Scale("σ in pixels, below 100", 0, 100)
ANY = Scale("any number above 0", 0, math.inf)
SEVERITY = Scale("a severity: 1, 2, 3, 4 or 5", 1, 6, whole=True)
