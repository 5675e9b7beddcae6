"""Round levels, read off the share of its clean accuracy that a model keeps along a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.threats.levels import LINF, Scale, level_value

SHARES, NEAR_ENOUGH = (0.75, 0.5, 0.25), 0.05
COARSE_POINTS, FINE_POINTS = 29, 16
ROUND_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


def coarse_grid(scale: Scale) -> list[str]:
    """Down from the top of the scale, halving every second point."""
    labels = (_label(0.99 * scale.high / 2 ** (at / 2), scale, 3) for at in range(COARSE_POINTS))
    return [label for label in labels if scale.allows(level_value(label))][::-1]


def even_grid(top: float, points: int, scale: Scale) -> list[str]:
    """Multiples of a round step, which reach `top` if the scale has room."""
    unit = _unit(scale)
    power = 10.0 ** math.floor(math.log10(top / points / unit))
    steps = [step * size * unit for size in (power / 10, power, power * 10) for step in ROUND_STEPS]
    fitting = [step for step in steps if scale.allows(step * points)]
    step = next((step for step in fitting if step * points >= top), fitting[-1])
    return [_label(step * (at + 1), scale, 6) for at in range(points)]


@dataclass(frozen=True)
class Decline:
    scale: Scale
    levels: Sequence[float]
    kept: Sequence[float]  # never rising

    def level_for(self, share: float) -> float:
        """The lowest that leaves this share, or else the top one."""
        after = next((at for at, kept in enumerate(self.kept) if kept <= share), None)
        if not after:
            return self.levels[-1 if after is None else 0]
        kept, levels = ([part[after], part[after - 1]] for part in (self.kept, self.levels))
        return float(np.interp(share, kept, levels))

    def shares(self) -> list[float]:
        """Spread over the fall that there is: noise leaves a model of two classes at half."""
        depth = min(1, (1 - self.kept[-1]) / (1 - SHARES[-1] + NEAR_ENOUGH))
        return [1 - depth * (1 - share) for share in SHARES]

    def fine_grid(self, shares: Sequence[float]) -> list[str]:
        """Across the stretch that holds these shares, which for some defences is a cliff."""
        points = list(zip(self.levels, self.kept, strict=True))
        low = max((v for v, kept in points if kept > shares[0] + 0.1), default=self.levels[0])
        high = min((v for v, kept in points if kept < shares[-1] - 0.1), default=self.levels[-1])
        grid = np.geomspace(low, high, FINE_POINTS)
        return list(dict.fromkeys(_label(level, self.scale, 3) for level in grid))

    def round_levels(self, shares: Sequence[float]) -> list[str]:
        """Each with the fewest digits that keep it near its share."""

        def rounded(share: float) -> str:
            for digits in (1, 2, 3):
                value = level_value(label := _label(self.level_for(share), self.scale, digits))
                near = abs(np.interp(value, self.levels, self.kept) - share) <= NEAR_ENOUGH
                if near and self.levels[0] <= value <= self.levels[-1]:
                    break
            return label

        return list(dict.fromkeys(map(rounded, shares)))


def _unit(scale: Scale) -> float:
    return 1 / 255 if scale is LINF else 1


def _label(value: float, scale: Scale, digits: int) -> str:
    number = np.format_float_positional(value / _unit(scale), digits, fractional=False, trim="-")
    return f"{number}/255" if scale is LINF else number
