"""Seeded properties of levels, protocols and store keys."""

import tomllib
from fractions import Fraction
from pathlib import Path

import pytest
import tomli_w
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmark.messages.errors import BenchError
from benchmark.store.outcomes import outcome_key
from benchmark.threats.protocol import Protocol
from benchmark.workspace.layers import SHIPPED_ROOT, Workspace
from benchmark.zoo.cards import Card
from benchmark.zoo.catalog import read_zoo
from benchmark.zoo.models import Model

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
LEVELS = st.lists(st.integers(1, 127), min_size=1, max_size=4, unique=True)
PARTS = {
    "levels": LEVELS.map(lambda tops: [f"{top}/255" for top in sorted(tops)]),
    "method": st.sampled_from(["pgd", "pgd-l2", "transfer"]),
    "steps": st.integers(1, 100),
    "reach": st.floats(0.1, 10),
    "repeats": st.integers(1, 5),
    "restarts": st.integers(1, 5),
    "target": st.sampled_from([0, 1, "random"]),
}
PLACE = {
    "model": st.sampled_from("ab"),
    "data": st.sampled_from("ab"),
    "sources": st.lists(st.sampled_from("ab"), max_size=2),
    "seed": st.integers(0, 9),
}


def threat(table):
    return Protocol.checked({"threats": {"t": table}}).for_dataset("")["t"]


@quick
@given(LEVELS, st.sampled_from(["{}/255", " {} / 255", "{}.0/255.0"]))
def test_levels_mean_the_same_however_they_are_spelt_or_ordered(tops, spelling):
    typed = threat({"method": "pgd", "levels": [spelling.format(top) for top in tops]})
    exact = [float(Fraction(top, 255)) for top in sorted(tops)]
    assert typed.values == exact
    assert typed.key == threat({"method": "pgd", "levels": exact, "steps": 20}).key


@quick
@given(st.fixed_dictionaries(PARTS | PLACE), st.sampled_from([*PARTS, *PLACE]), st.data())
def test_whatever_can_change_a_number_changes_its_key(meaning, part, data):
    def key(fields):
        place = {name: fields[name] for name in PLACE}
        return outcome_key(threat=threat({name: fields[name] for name in PARTS}), **place)

    other = data.draw((PARTS | PLACE)[part])
    assume(other != meaning[part])
    assert key(meaning) != key(meaning | {part: other})


CARD_CHANGES = {
    "architecture": st.sampled_from(["resnet34", "resnet18-se"]),
    "arguments": st.dictionaries(st.just("width"), st.integers(9, 99)),
    "literals": st.just({"stem": "None"}),
    "normalization": st.floats(0.01, 0.4).map(lambda mean: {"mean": [mean], "std": [0.5]}),
    "output": st.text(max_size=3),
    "lone_score": st.sampled_from(["logit", "probability"]),
    "reads": st.just([str(Path(__file__))]),
}
MODEL = read_zoo(Workspace(SHIPPED_ROOT))["digits-resnet18"]


@quick
@given(st.sampled_from(list(CARD_CHANGES)), st.text(max_size=5), st.data())
def test_a_models_identity_follows_what_it_computes_and_not_its_labels(part, description, data):
    def identity(**changes):
        return Model(Card.checked(MODEL.card.plain() | changes), MODEL.root).identity

    assert identity(**{part: data.draw(CARD_CHANGES[part])}) != MODEL.identity
    assert identity(name="x", baseline="y", family="z", description=description) == MODEL.identity


ANYTHING = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["8/255", "pgd"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*PARTS]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(quick, max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from([*PARTS, "worst_of", "levels_for", "norm"]), ANYTHING, max_size=2
    )
)
def test_any_protocol_is_read_back_the_same_or_refused_with_a_short_error(changes):
    table = {"method": "pgd", "levels": ["8/255"]} | changes
    try:
        read = threat(table)
    except BenchError as error:
        assert "threats.t" in str(error) and len(str(error)) < 500
    else:
        assert threat(tomllib.loads(tomli_w.dumps(table))).key == read.key


@pytest.mark.parametrize("level", ["1/0", "-1", "nan", "inf", "1/2/3", ""])
def test_a_level_that_is_no_positive_number_is_refused(level):
    with pytest.raises(BenchError, match="not a number above 0"):
        threat({"method": "pgd", "levels": [level]})
