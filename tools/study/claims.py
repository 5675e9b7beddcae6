"""The study's five claims, each split into parts that one verdict can settle.

A part is True if its verdict shows it, False if it shows the opposite, and None otherwise.
"""

from study.evidence import MODULES, NOISES

RIVALS = [module for module in MODULES if module != "sk"]


def is_better(verdict):
    return {"better": True, "worse": False}.get(verdict)


def opposite(part):
    return None if part is None else not part


def every(parts):
    return False if False in parts else None if None in parts else True


def some(parts):
    return opposite(every([opposite(part) for part in parts]))


def claims(evidence, attack):
    """{claim: its parts}"""

    def helps(depth, module, threat):
        return is_better(evidence.verdict(depth, module, threat))

    def only(depth, helpful):
        parts = {module: helps(depth, module, attack) for module in MODULES}
        return [part if module in helpful else opposite(part) for module, part in parts.items()]

    return {
        "At depth 18, SK, SGE and CBAM help against PGD; SE and ECA do not": only(
            18, ("sk", "sge", "cbam")
        ),
        "At depth 34 no module helps against PGD; at depth 50 only SK does": [
            *only(34, ()),
            *only(50, ("sk",)),
        ],
        "At depths 18 and 34, every module helps against both noises": [
            helps(depth, module, noise)
            for depth in (18, 34)
            for module in MODULES
            for noise in NOISES
        ],
        "At depth 50, ECA, CBAM and SGE each do harm under at least one noise": [
            some([opposite(helps(50, module, noise)) for noise in NOISES])
            for module in ("eca", "cbam", "sge")
        ],
        "SK is the best module overall (judged at depth 18)": [
            opposite(is_better(evidence.against_sk(rival, attack)["mean:verdict"]))
            for rival in RIVALS
        ],
    }


def verdict(parts):
    return {True: "supported", False: "contradicted", None: "undecided"}[every(parts)]
