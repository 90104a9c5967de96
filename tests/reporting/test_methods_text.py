"""The Methods paragraphs name the method that the tables used."""

import pytest

from skpas import MultinomialPAS
from skpas.datasets import make_swallows
from skpas.reporting.methods_text import _describe_dependence


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
@pytest.mark.parametrize(
    ("scheme", "expected"),
    [("three-level", "the likelihood ratio divided by"), ("1|2|3|4-5|6-8", "the model's variance times")],
)
def test_separated_estimate_is_described_by_its_default_method(scheme, expected):
    frame = make_swallows(20, random_state=0)
    frame["puree"] = frame.index % 4 == 0
    frame["pas"] = frame["pas"].mask(frame["puree"], 1)
    result = MultinomialPAS("pas ~ puree + (1 | id)", scheme=scheme).fit(frame).result_
    assert f"{expected} a design effect replaced the robust error" in " ".join(_describe_dependence(result))
