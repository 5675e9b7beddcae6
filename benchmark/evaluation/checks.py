"""Cheap tests, on a sample, of whether an attack's failure on this model means anything."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from benchmark.classifiers.averaging import LEAST_AGREEMENT, differ
from benchmark.classifiers.gradients import EVERY_RIVAL, input_gradient_and_margin
from benchmark.evaluation.attack_state import AttackState
from benchmark.evaluation.cross_check import fooled_by_art
from benchmark.evaluation.finite_differences import Slopes, least_truthful_draw
from benchmark.evaluation.margin.search import Descent, MarginSearch
from benchmark.evaluation.pools import attack_pairs
from benchmark.evaluation.prepared_model import PreparedModel
from benchmark.evaluation.randomised import shares_under_attack
from benchmark.evaluation.results import Checks, CrossCheck, Finding
from benchmark.threats.threat import Stage, Threat

MOST_MISSED = 0.015  # of the sample: fooled by ART only, without a gradient, or left when unbounded
CLEAR_MARGIN = 0.03  # of the sample: fooled by the independent attacks only
FAIR_SHARE = (0.2, 0.7)  # of the images that are right when clean
SLOPE_IMAGES, MOST_FALSE = 40, 2

PGD = Stage(method="pgd", settings={"random_start": False})
SHORT_PGD = Stage(method="pgd", settings={"random_start": False, "steps": 2, "reach": 1.5})
UNBOUNDED = Stage(method="pgd", settings={"random_start": False, "steps": 40, "reach": 2.0})
SQUARE = Stage(method="square", settings={"queries": 30})
TRANSFER = Stage(method="transfer", settings={"random_start": False, "steps": 5})


def run_checks(
    prepared: PreparedModel, pixels: Tensor, labels: Tensor, baselines: Sequence[PreparedModel]
) -> Checks:
    sample = len(labels)
    steady = prepared.frozen() if prepared.draws else prepared
    if unstable := _instability(steady, pixels):
        return Checks(images=sample, findings=(unstable,))
    right = steady.correct(pixels, labels)
    pixels, labels = pixels[right], labels[right]
    if not len(labels):
        return Checks(images=sample)
    if dead := _dead_gradients(steady, pixels, labels, sample):
        return Checks(images=sample, findings=(dead,))

    eps = _informative_level(steady, pixels, labels)
    if prepared.draws:
        found = _masking_by_draws(prepared, (pixels, labels), eps, baselines, sample)
        return Checks(images=sample, findings=tuple(found))
    robust = _standing(prepared, PGD, pixels, labels, eps)
    missed = fooled_by_art(prepared, PGD, *robust, eps) if len(robust[1]) else 0
    cross_check = CrossCheck(level=_label(eps), robust=len(robust[1]), fooled_by_art=missed)
    findings = list(_masking(prepared, (pixels, labels), robust, eps, baselines, sample))
    if missed > MOST_MISSED * sample:
        reason = f"ART's PGD fooled {missed} of {sample} images that ours did not, at {_label(eps)}"
        findings.append(Finding(check="art", reason=reason))
    return Checks(
        images=sample, fast_copy=prepared.fast, cross_check=cross_check, findings=tuple(findings)
    )


def _instability(prepared: PreparedModel, pixels: Tensor) -> Finding | None:
    pixels = pixels[: max(2, min(32, prepared.batching.size))]
    half = max(1, len(pixels) // 2)
    with torch.no_grad():
        first, again = prepared.logits(pixels), prepared.logits(pixels)
        # Other neighbours, but the same batch size, so that the same kernels run.
        beside_others = prepared.logits(torch.cat([pixels[:half], pixels[half:] / 2]))
    if differ(first[:half], again[:half]):
        reason = "the model's outputs change between calls on the same images, even when seeded"
        return Finding(check="random", reason=reason)
    if differ(first[:half], beside_others[:half]):
        return Finding(check="batch", reason="an image's outputs change with the rest of its batch")
    return None


def _dead_gradients(
    prepared: PreparedModel, pixels: Tensor, labels: Tensor, sample: int
) -> Finding | None:
    def largest(rows: slice) -> Tensor:
        return (
            input_gradient_and_margin(prepared.logits, pixels[rows], labels[rows])[0]
            .flatten(1)
            .abs()
            .amax(1)
        )

    sizes = torch.cat(prepared.batching.map(len(labels), largest))
    for fault, count in (("zero", (sizes == 0).sum()), ("not finite", (~sizes.isfinite()).sum())):
        if count > MOST_MISSED * sample:
            reason = f"the model's gradient is {fault} on {int(count)} of {sample} images"
            return Finding(check="gradient", reason=reason)
    return None


def _informative_level(prepared: PreparedModel, pixels: Tensor, labels: Tensor) -> float:
    """A level at which a fair share survives, found by doubling or halving, then bisecting."""
    pixels, labels = pixels[:64], labels[:64]
    eps, factor, rising = 1 / 255, 2.0, None
    for _ in range(10):
        share = len(_standing(prepared, SHORT_PGD, pixels, labels, eps)[1]) / len(labels)
        too_easy = share > FAIR_SHARE[1]
        if FAIR_SHARE[0] <= share <= FAIR_SHARE[1] or (too_easy and eps > 0.25):
            break
        if rising is not None and (rising != too_easy or factor < 2):
            factor **= 0.5
        rising = too_easy
        eps = eps * factor if too_easy else eps / factor
    return eps


def _masking(
    prepared: PreparedModel,
    right: tuple[Tensor, Tensor],
    robust: tuple[Tensor, Tensor],
    eps: float,
    baselines: Sequence[PreparedModel],
    sample: int,
) -> Iterator[Finding]:
    if (left := len(_standing(prepared, UNBOUNDED, *right, 1.0)[1])) > MOST_MISSED * sample:
        reason = f"PGD with no limit on the change fails on {left} of {sample} images"
        yield Finding(check="unbounded", reason=reason)
    if false := _false_gradients(prepared, robust if len(robust[1]) else right, eps):
        yield false
    rest = robust
    for baseline in baselines:
        rest = _standing(prepared, TRANSFER, *rest, eps, baseline)
    rest = _standing(prepared, SQUARE, *rest, eps)
    if (beaten := len(robust[1]) - len(rest[1])) > max(2, CLEAR_MARGIN * sample):
        yield _independent(beaten, sample, eps)


def _masking_by_draws(
    prepared: PreparedModel,
    right: tuple[Tensor, Tensor],
    eps: float,
    baselines: Sequence[PreparedModel],
    sample: int,
) -> Iterator[Finding]:
    """The same checks on a randomised model, with accuracies that are means over its draws."""
    if prepared.agreement < LEAST_AGREEMENT:
        reason = (
            f"the model's gradient is still mostly noise when averaged over {prepared.draws} draws"
        )
        yield Finding(check="gradient", reason=reason)
        return

    def shares(stage: Stage, level: float, source: PreparedModel = prepared) -> Tensor:
        threat = Threat.model_construct(levels=(str(level),), stages=(stage,))
        found, _ = shares_under_attack(
            prepared, threat, *right, seed=0, fresh_seed=1, sources={"baseline": source}
        )
        return found.flatten()

    if (left := int((shares(UNBOUNDED, 1.0) > 0.5).sum())) > MOST_MISSED * sample:
        reason = f"PGD with no limit on the change fails on {left} of {sample} images"
        yield Finding(check="unbounded", reason=reason)
    few = right[0][: min(SLOPE_IMAGES, prepared.batching.size)]
    batch = few, right[1][: len(few)]
    draws = (prepared.frozen(seed) for seed in (0, least_truthful_draw(prepared, *batch)))
    if false := next(filter(None, (_false_gradients(each, batch, eps) for each in draws)), None):
        yield false
    if baselines:
        transferred = torch.stack([shares(TRANSFER, eps, each) for each in baselines]).amin(0)
        if (beaten := int((shares(PGD, eps) - transferred > 0.5).sum())) > CLEAR_MARGIN * sample:
            yield _independent(beaten, sample, eps)


def _independent(beaten: int, sample: int, eps: float) -> Finding:
    reason = (
        f"attacks that do not use the model's gradient fool {beaten} of {sample} images "
        f"that PGD does not, at {_label(eps)}"
    )
    return Finding(check="independent", reason=reason)


def _false_gradients(
    prepared: PreparedModel, images: tuple[Tensor, Tensor], eps: float
) -> Finding | None:
    """On images that PGD did not fool, at the points where a search for an example ends."""
    pixels, labels = (part[:SLOPE_IMAGES] for part in images)
    search = MarginSearch(AttackState(prepared, pixels, labels, eps, PGD.scale), 0)
    rows = search.state.standing()
    search.descend(
        Descent(5), rows, torch.full_like(rows, EVERY_RIVAL), search.redrawn(rows, 1, None)
    )
    false = int(Slopes(prepared, search.best, labels).belie_the_gradient().sum())
    if false <= MOST_FALSE:
        return None
    reason = (
        f"the model's gradient disagrees with finite differences on {false} of {len(labels)} images"
    )
    return Finding(check="slopes", reason=reason)


def _standing(
    prepared: PreparedModel,
    stage: Stage,
    pixels: Tensor,
    labels: Tensor,
    eps: float,
    source: PreparedModel | None = None,
) -> tuple[Tensor, Tensor]:
    stands = torch.ones_like(labels, dtype=torch.bool)
    pairs = stands[:, None].nonzero()
    for pool, state in attack_pairs(prepared, stage, pixels, labels, pairs, eps, 0, source):
        stands[pool[:, 0]] = ~state.fooled
    return pixels[stands], labels[stands]


def _label(eps: float) -> str:
    return f"{eps * 255:.3g}/255"
