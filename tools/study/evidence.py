"""The study's models and threats, and the boards that bear on them, from the public API."""

from functools import cached_property

import pandas as pd

from benchmark import api

DEPTHS = (18, 34, 50)
MODULES = ("se", "sk", "eca", "cbam", "sge")
MODELS = [(depth, module) for depth in DEPTHS for module in (None, *MODULES)]
THEIR_ATTACK, NOISES = "pgd-paper", ("gaussian", "salt-pepper")
THEIR_THREATS = (THEIR_ATTACK, *NOISES)
SEEDED_DEPTH = 18
SEEDS = "seeds"


def architecture(depth, module=None):
    return f"resnet{depth}-{module}" if module else f"resnet{depth}"


class Evidence:
    def __init__(self, workspace):
        self.workspace = workspace
        self.seeds = api.results.leaderboard(SEEDS, by="family", workspace=workspace)
        (self.board,) = self.seeds.document()["boards"]
        self.threats = list(self.board["families"][0]["threats"])
        self.attacks = list(dict.fromkeys([THEIR_ATTACK, self.board["rank_by"].partition(":")[0]]))
        self._against_sk = {}

    @cached_property
    def ours(self):
        """By architecture: from `seeds` where it has one, and otherwise from `zoo`."""
        zoo = api.leaderboard("zoo", by="family", workspace=self.workspace)
        return pd.concat([self.seeds.frame(), zoo]).drop_duplicates("name").set_index("name")

    @cached_property
    def printed(self):
        return api.leaderboard("published", workspace=self.workspace).set_index("name")

    def levels(self, threat):
        return list(self.board["families"][0]["threats"][threat]["accuracy"])

    def verdict(self, depth, module, threat):
        return self.ours.loc[architecture(depth, module), f"{threat}:verdict"]

    def against_sk(self, module, attack):
        """The module's row when SK is the baseline, on average over the attack and both noises."""
        if attack not in self._against_sk:
            self._against_sk[attack] = api.leaderboard(
                SEEDS,
                by="family",
                baseline=architecture(SEEDED_DEPTH, "sk"),
                rank_by="mean",
                only=[attack, *NOISES],
                workspace=self.workspace,
            ).set_index("name")
        return self._against_sk[attack].loc[architecture(SEEDED_DEPTH, module)]
