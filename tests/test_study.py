"""How docs/study.md turns verdicts into supported and contradicted claims."""

from study.claims import claims, every, some, verdict
from study.evidence import NOISES, SEEDED_DEPTH, THEIR_ATTACK, Evidence, architecture


class AsPrinted:
    """Evidence in which every difference that the study printed is real, or else its reverse is."""

    def __init__(self, printed, sign):
        self.printed, self.sign = printed, sign

    def _side(self, difference):
        return "better" if self.sign * difference < 0 else "worse"

    def _rnae(self, depth, module, threat):
        return self.printed.loc[architecture(depth, module), f"{threat}:rnae"]

    def verdict(self, depth, module, threat):
        return self._side(self._rnae(depth, module, threat) - 1)

    def against_sk(self, module, attack):
        ratios = [
            self._rnae(SEEDED_DEPTH, module, threat) / self._rnae(SEEDED_DEPTH, "sk", threat)
            for threat in (attack, *NOISES)
        ]
        return {"mean:verdict": self._side(sum(ratios) - len(ratios))}


def test_a_zoo_that_is_as_the_study_printed_supports_all_five_claims():
    printed = Evidence(None).printed
    for sign, expected in ((1, "supported"), (-1, "contradicted")):
        found = claims(AsPrinted(printed, sign), THEIR_ATTACK)
        assert [verdict(parts) for parts in found.values()] == [expected] * 5


def test_one_contradicted_part_settles_a_claim_and_one_open_part_keeps_it_open():
    cases = ([True, True], [True, None], [None, False], [False, False])
    assert [every(parts) for parts in cases] == [True, None, False, False]
    assert [some(parts) for parts in cases] == [True, True, None, False]
