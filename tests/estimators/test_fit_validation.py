"""Errors and warnings from fit for invalid parameters, invalid data and non-convergence."""

from pathlib import Path

import pytest
from sklearn.exceptions import ConvergenceWarning
from support import (
    load_dataset,
    make_balanced_frame,
    make_frame_from_counts,
    parametrize_estimators,
    raises_error,
    warns_diagnostic,
)

from skpas import OrdinalPAS, SequentialPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"


@parametrize_estimators
def test_iteration_limit_emits_convergence_warning(make_model):
    with warns_diagnostic(ConvergenceWarning, "nonconvergence"):
        model = make_model("pas ~ consistency + age", max_iter=1).fit(load_dataset())
    assert not model.firth_
    assert select_diagnostics(model.summary().notes, "nonconvergence")


@parametrize_estimators
def test_single_observed_category_raises(make_model):
    with raises_error(SkpasError, "single_category", "pas"):
        make_model(FORMULA).fit(make_frame_from_counts(puree={1: 5, 2: 3}, thin={1: 4, 2: 4}))


@pytest.mark.parametrize(
    "stages", [("1|2-8", "2-4|6-8"), ("1-3|3-8",), ("1|2-8", "1-2|3"), ("1|2-5|6-8",)], ids=" then ".join
)
def test_stages_that_are_not_a_binary_tree_raise(stages):
    with raises_error(SkpasError, "invalid_stages"):
        SequentialPAS(FORMULA, stages=stages).fit(load_dataset())


@pytest.mark.parametrize(
    "option", [{"logits": "probit"}, {"information": "robust"}, {"firth": "no"}, {"alpha": -1.0}], ids=str
)
def test_invalid_parameter_error_names_parameter(option):
    with raises_error(SkpasError, "invalid_parameter", *option, *option.values()):
        OrdinalPAS(FORMULA, **option).fit(make_balanced_frame())


@pytest.mark.parametrize("name", ["study.csv", Path("study.csv")])
def test_path_argument_error_suggests_read_table(name):
    with raises_error(SkpasError, "invalid_data_type", "read_table('study.csv')"):
        OrdinalPAS("pas ~ group").fit(name)
