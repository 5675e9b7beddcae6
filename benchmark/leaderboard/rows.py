"""One row of a board: a model's or a family's scores against its baseline, with its notes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmark.leaderboard import rules
from benchmark.leaderboard.contrasts import Contrasts, Measure, Threats
from benchmark.leaderboard.families import Competitor
from benchmark.leaderboard.ranking import Contender
from benchmark.store.runs import Section

type Row = dict[Any, Any]

_MEASURES: tuple[Measure, ...] = ("rnae", "nae", "gap")


@dataclass(frozen=True)
class Scorer:
    section: Section
    contrasts: Contrasts
    columns: Mapping[str, Threats]  # each threat, and perhaps their mean
    ranking: str
    metric: str

    @property
    def by_family(self) -> bool:
        return self.contrasts.families is not None

    @property
    def needed(self) -> str:
        """The key of what an unsure verdict needs more of."""
        return "seeds_needed" if self.by_family else "images_needed"

    def is_sound(self, who: Competitor, column: str) -> bool:
        threats = (self.section.threats[name] for name in self.columns[column])
        return all(rules.is_sound(each, threat) for threat in threats for each in who.members)

    def may_lead(self, leader: Competitor, other: Competitor, column: str) -> bool:
        """Whether the checks allow a lead to be called real."""
        sound = self.is_sound(leader, column) and self.is_sound(other, column)
        return sound and not self._is_masked(leader, column)

    def _is_masked(self, who: Competitor, column: str) -> bool:
        attacked = any(self.section.threats[name].is_attack for name in self.columns[column])
        return attacked and rules.is_masked(who.first)

    def score(self, mine: Competitor, head: Competitor, column: str) -> tuple[Row, float]:
        """The cells of one column, and the key to rank them by."""
        threats, risk = self.columns[column], self.contrasts.risk
        accuracy, spread = self.contrasts.accuracy(mine, threats)
        score: Row = {"accuracy": accuracy} | ({"accuracy_sd": spread} if self.by_family else {})
        found = {m: self.contrasts.estimate(m, mine, head, threats) for m in _MEASURES}
        for measure, estimate in found.items():
            low, high = estimate.interval(risk)
            score |= {measure: estimate.value, f"{measure}_low": low, f"{measure}_high": high}
        nae_low, nae_high = found["nae"].interval()
        verdict = rules.verdict(score, rules.side(nae_low, nae_high, 1))
        judged = mine is not head and self.is_sound(mine, column) and self.is_sound(head, column)
        inflated = {"better": mine, "worse": head}.get(verdict)  # whose lead masking could explain
        if not judged or (inflated and self._is_masked(inflated, column)):
            verdict, judged = "unsure", False
        elif self.contrasts.lack_seeds(mine, head):
            verdict = "unknown"
        is_open, rnae = judged and verdict == "unsure", found["rnae"]
        return score | {
            "verdict": verdict,
            "detectable": rnae.detectable(risk) if judged else math.nan,
            "detectable_gap": found["gap"].detectable(risk) if judged else math.nan,
            self.needed: rnae.needed(abs(rnae.value - 1), risk) if is_open else math.nan,
        }, rules.rank_key(score, self.metric, nae_low)

    def row(self, mine: Competitor, head: Competitor) -> tuple[Row, Contender]:
        ranked, cards = self.columns[self.ranking], (mine.first.card, head.first.card)
        matched = mine is head or not (cards[0] and cards[1]) or cards[0].matches(cards[1])
        row: Row = {"rank": None, "name": mine.name, "baseline": head.name}
        row["baseline_kind"] = "matched" if matched else "reference"
        measured = [self.contrasts.errors.get((each.name, ranked[0])) for each in mine.members]
        row["clean"] = float(np.mean([e.clean_accuracy if e else math.nan for e in measured]))
        if self.by_family:
            spread = self.contrasts.accuracy(mine, ranked, "clean")[1]
            row |= {"seeds": len(mine.members), "clean_sd": spread}
        notes, keys = self._check_notes(mine), {}
        for column in self.columns:
            score, keys[column] = self.score(mine, head, column)
            if score["verdict"] == "mixed":
                notes.append(rules.why_mixed(column, score))
            cells = self._levels(mine, column) | score
            row |= {f"{column}:{name}": value for name, value in cells.items()}
        key, why = self._placed(mine, head, keys[self.ranking], row)
        can_lose_little = self.metric == "rnae" and all(measured)
        draws = self.contrasts.plausible_errors(mine, ranked) if can_lose_little else None
        contender = Contender(mine.name, key, draws, self._is_masked(mine, self.ranking))
        return row | {"notes": notes + ([why] if why else [])}, contender

    def _levels(self, who: Competitor, column: str) -> Row:
        if not (threat := self.section.threats.get(column)):
            return {}
        found = [self.contrasts.errors.get((each.name, column)) for each in who.members]
        if not (errors := [each for each in found if each]):
            return dict.fromkeys(threat.levels, math.nan)
        cells = dict(zip(threat.levels, np.mean([e.accuracy for e in errors], 0), strict=True))
        if success := [each.success for each in errors if each.success]:
            names = (f"success:{level}" for level in threat.levels)
            cells |= dict(zip(names, np.mean(success, 0), strict=True))
        return cells

    def _check_notes(self, who: Competitor) -> list[str]:
        threats = [self.section.threats[name] for name in self.columns[self.ranking]]
        strictest = max(threats, key=lambda threat: (threat.trusts_gradients, threat.is_attack))
        notes = rules.check_notes(who.first, strictest, self.section.dataset)
        weak = next(filter(None, map(rules.weak_attack_notes, who.members)), [])
        return notes + weak

    def _placed(
        self, mine: Competitor, head: Competitor, key: float, row: Row
    ) -> tuple[float, str | None]:
        ranking = self.ranking
        if not self.is_sound(mine, ranking):
            return math.nan, None
        if self.metric != "accuracy" and not self.is_sound(head, ranking):
            why = "Unranked, because the baseline has no rank. Choose another with --baseline."
            return math.nan, why
        if math.isnan(key) and mine is head:
            flat = [name for name in self.columns[ranking] if math.isnan(row[f"{name}:rnae"])]
            return key, (
                f"The baseline has no accuracy drop under {', '.join(flat)}, so RNAE is undefined. "
                f"Use --rank-by {ranking}:accuracy, or higher levels."
            )
        if self.metric == "rnae" and key == row[f"{ranking}:nae"] != row[f"{ranking}:rnae"]:
            return key, "Placed by NAE, because the model makes more errors than its baseline."
        return key, None
