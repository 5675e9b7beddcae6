"""One model or family against another, under one threat or on average over several."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from benchmark.leaderboard.bootstrap import Draws, ImageEstimate, ratio
from benchmark.leaderboard.families import Competitor
from benchmark.leaderboard.rates import Errors, Key
from benchmark.leaderboard.seed_variance import (
    SeedEstimate,
    SeedSpread,
    Side,
    seed_spread,
    with_seeds,
)

type Estimate = ImageEstimate | SeedEstimate
type Threats = tuple[str, ...]
type Measure = Literal["rnae", "nae", "gap", "clean_gap"]  # a gap is a lead in accuracy

_RATES = {"rnae": "added", "nae": "threatened", "gap": "threatened", "clean_gap": "clean"}


class Contrasts:
    def __init__(
        self,
        errors: Mapping[Key, Errors],
        images: int,
        risk: float,
        families: Iterable[Competitor] | None = None,
    ) -> None:
        """`risk` is each interval's. With `families`, intervals cover training seeds too."""
        self.errors, self.images, self.risk = errors, images, risk
        self.families = None if families is None else list(families)
        self._pooled: dict[tuple[str, Threats, str], SeedSpread] = {}

    def rates(self, who: Competitor, threats: Threats, part: str) -> Draws:
        """[threat, seed, draw] of one of the rates in `Errors`. NaN if it was not measured."""
        if (who.first.name, threats[0]) not in self.errors:
            return np.full((len(threats), 1, 1), np.nan)
        return np.array(
            [[getattr(self.errors[each.name, t], part) for each in who.members] for t in threats]
        )

    def lack_seeds(self, *sides: Competitor) -> bool:
        return self.families is not None and any(len(side.members) < 2 for side in sides)

    def estimate(
        self, measure: Measure, mine: Competitor, theirs: Competitor, threats: Threats
    ) -> Estimate:
        part, is_ratio = _RATES[measure], measure in ("rnae", "nae")
        a, b = np.broadcast_arrays(*(self.rates(w, threats, part).mean(1) for w in (mine, theirs)))
        draws = (ratio(a, b) if is_ratio else b - a).mean(0)
        if self.families is None or mine.name == theirs.name:
            return ImageEstimate(draws, self.images)
        if self.lack_seeds(mine, theirs) or len(draws) == 1 or np.isnan(draws).any():
            return SeedEstimate(float(draws[0]))
        units = b[:, :1, None] if is_ratio else 1

        def spread(families: Iterable[Competitor]) -> SeedSpread:
            return seed_spread([(self.rates(f, threats, part) / units).mean(0) for f in families])

        def between(my_spread: SeedSpread, their_spread: SeedSpread) -> SeedEstimate:
            # Below 1, the square would narrow the very intervals that claim a gain.
            weight = max(1, draws[0] ** 2) if is_ratio else 1
            their_side = Side(len(theirs.members), their_spread, weight)
            return with_seeds(draws, [Side(len(mine.members), my_spread), their_side])

        if mine.recipe and mine.recipe == theirs.recipe:
            if (key := (theirs.name, threats, measure)) not in self._pooled:
                alike = (f for f in self.families if f.recipe == mine.recipe and f.members[1:])
                self._pooled[key] = spread(alike)
            return between(self._pooled[key], self._pooled[key])
        # Nothing says that the two vary alike, and on few seeds Welch's alone can be too narrow.
        both = spread([mine, theirs])
        candidates = between(both, both), between(spread([mine]), spread([theirs]))
        return max(candidates, key=lambda each: each.interval(self.risk)[1])

    def plausible_errors(self, who: Competitor, threats: Threats) -> Draws:
        """[clean or threatened, draw], where a family's draws also vary as its seeds do."""
        seeds = np.stack([self.rates(who, threats, p) for p in ("clean", "threatened")]).mean(1)
        draws, count = seeds.mean(1), len(who.members)
        if count > 1:
            rng = np.random.default_rng(list(who.name.encode()))
            error = seeds[:, :, :1].std(1, ddof=1) / math.sqrt(count)
            draws[:, 1:] += error * rng.standard_t(count - 1, draws.shape[1] - 1)
        return draws

    def by_seed(self, mine: Competitor, theirs: Competitor, threats: Threats) -> list[float]:
        """Each member's RNAE against the other side's mean."""
        a, b = (self.rates(who, threats, "added")[:, :, 0] for who in (mine, theirs))
        return ratio(a, b.mean(1, keepdims=True)).mean(0).tolist()

    def accuracy(
        self, who: Competitor, threats: Threats, part: str = "threatened"
    ) -> tuple[float, float]:
        """The mean over the members, and their standard deviation."""
        seeds = 1 - self.rates(who, threats, part)[:, :, 0].mean(0)
        return float(seeds.mean()), float(seeds.std(ddof=1)) if len(seeds) > 1 else math.nan
