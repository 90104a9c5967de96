"""Immutability and diagnostics of a fit result."""

import pickle
from dataclasses import FrozenInstanceError

import pytest
from support import (
    assert_same_table,
    load_dataset,
    make_frame_from_counts,
    make_quasi_separated_frame,
    parametrize_estimators,
    raises_error,
)

from skpas import OrdinalPAS, SequentialPAS
from skpas._diagnostics import collect_diagnostics
from skpas.exceptions import SeparationError, SkpasError


def test_results_are_immutable():
    result = OrdinalPAS("pas ~ group").fit(load_dataset()).result_
    with pytest.raises(FrozenInstanceError):
        result.diagnostics = ()
    with pytest.raises(FrozenInstanceError):
        result.submodels[0].params = None


@parametrize_estimators
def test_remove_data_does_not_mutate_previous_result(make_model):
    model = make_model("pas ~ group + time", cluster="id").fit(load_dataset("repeated"))
    original, expected_table = model.result_, model.anova()
    stripped = model.remove_data().remove_data().result_
    assert (original.has_training_data, stripped.has_training_data) == (True, False)
    assert stripped.submodels[0].covariance_estimate.influence is None
    assert len(original.submodels[0].covariance_estimate.influence) == 24
    with raises_error(SkpasError, "training_data_removed", "remove_data"):
        model.anova()
    model.result_ = original
    assert_same_table(model.anova(), expected_table, 1e-12)


def test_rebuilt_problem_reproduces_objective_without_training_data():
    submodel = OrdinalPAS("pas ~ time + (1 | id)", firth=True).fit(load_dataset("repeated")).result_.submodels[0]
    objective = submodel.remove_data().build_problem(submodel.problem.arrays).build_objective()
    assert objective(submodel.params, False).value == pytest.approx(submodel.objective_value, abs=1e-6)


def test_result_records_emitted_warnings_and_notes():
    with collect_diagnostics() as warnings:
        model = OrdinalPAS("pas ~ consistency", scheme="full").fit(make_quasi_separated_frame())
    note, warning = pickle.loads(pickle.dumps(model)).result_.diagnostics
    assert (note.code, note.severity) == ("unobserved_category", "info")
    assert (warning.code, warning.severity) == ("separation", "warning")
    assert warnings == [warning]


def test_stage_warnings_with_same_code_are_merged():
    frame = make_frame_from_counts(puree={1: 9, 3: 5}, nectar={3: 4, 8: 4}, thin={1: 6, 3: 7, 8: 7})
    model = SequentialPAS("pas ~ consistency", stages=("1|2-8", "2-5|6-8"))
    with collect_diagnostics() as warnings:
        model.fit(frame)
    assert [(warning.code, warning.fields["stages"]) for warning in warnings] == [
        ("separation", ("2-8 vs 1", "6-8 vs 2-5"))
    ]
    with raises_error(SeparationError, "separation", "2-8 vs 1", "nectar"):
        model.set_params(firth=False).fit(frame)
