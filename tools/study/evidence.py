"""The study's models, threats and comparisons, read from the shipped runs."""

from benchmark.leaderboard.rates import section_errors
from benchmark.leaderboard.seed_study import SeedStudy
from benchmark.store.runs import read_run

DEPTHS = (18, 34, 50)
MODULES = ("se", "sk", "eca", "cbam", "sge")
MODELS = [(depth, module) for depth in DEPTHS for module in (None, *MODULES)]
PGDS, NOISES = ("pgd-paper", "pgd"), ("gaussian", "salt-pepper")
THREATS = (*PGDS, *NOISES)
SEEDED_DEPTH = 18

# Each module, depth and threat against plain; and SK against each other module, under either PGD.
COMPARISONS = len(MODULES) * len(DEPTHS) * len(THREATS) + (len(MODULES) - 1) * len(PGDS)
RISK = 0.05 / COMPARISONS


def architecture(depth, module=None):
    return f"resnet{depth}-{module}" if module else f"resnet{depth}"


def read_errors(workspace, runs, recipe=None):
    """{(architecture, threat): each seed's Errors}. With no recipe, the printed table's rows."""
    found = {}
    for run in runs:
        (section,) = read_run(workspace, run).sections
        errors = section_errors(workspace, section, section.images)
        for entry in section.entries:
            if recipe and entry.card.origin.recipe["name"] != recipe:
                continue
            name, seed = (
                (entry.card.architecture, entry.card.origin.seed) if recipe else (entry.name, 0)
            )
            for threat in section.threats.keys() & THREATS:
                found.setdefault((name, threat), {})[seed] = errors[entry.name, threat]
    return {key: [seeds[seed] for seed in sorted(seeds)] for key, seeds in found.items()}


def evidence_from(errors):
    baselines = {architecture(depth, module): architecture(depth) for depth, module in MODELS}
    return SeedStudy(errors, baselines, COMPARISONS)


def lead(evidence, module, rival, threats):
    """`module`'s RNAE minus `rival`'s, averaged over the depths and the threats."""
    pairs = [(architecture(depth, module), architecture(depth, rival)) for depth in DEPTHS]
    return evidence.lead(pairs, threats)
