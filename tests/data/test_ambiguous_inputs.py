"""Columns, indexes and values that resemble identifiers, scores or missing-value codes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import raises_error

import skpas
from skpas._data.frames import Frame
from skpas._data.identifiers import encode_participants
from skpas._data.participants import detect_participants
from skpas._data.scales import is_raw_score_name
from skpas.exceptions import DataError, SkpasWarning


@pytest.fixture(scope="module")
def swallows():
    return skpas.datasets.make_swallows(30, random_state=0)


def compute_errors(frame, formula="pas ~ group", **options):
    return skpas.OrdinalPAS(formula, scheme="unsafe", **options).fit(frame).summary().to_frame()["std_error"].tolist()


@pytest.mark.parametrize("levels", ["id", ["id", "volume"]])
def test_participants_in_the_index_give_the_results_of_a_column(swallows, levels):
    indexed = swallows.set_index(levels)
    assert compute_errors(indexed) == compute_errors(swallows) != compute_errors(swallows, cluster=False)
    assert compute_errors(indexed, "pas ~ group + (1 | id)") == compute_errors(swallows, "pas ~ group + (1 | id)")
    for function in (
        lambda frame: skpas.mann_whitney(frame, "pas", by="group").to_frame(),
        lambda frame: skpas.aggregate(frame, by="time"),
        lambda frame: skpas.validate(
            skpas.OrdinalPAS("pas ~ time", scheme="aspiration"), frame, random_state=0
        ).to_frame(),
    ):
        pd.testing.assert_frame_equal(function(indexed), function(swallows))


@pytest.mark.parametrize("name", ["dx", "etiology", "code"])
def test_codes_with_a_unique_id_need_participant_structure(name):
    rows = np.arange(56)
    frame = pd.DataFrame({"id": rows, name: [f"C{10 + row % 14}" for row in rows], "age": 30 + rows})
    assert detect_participants(Frame(frame)) is None
    assert len(skpas.BinaryPAS(alpha=1).fit(frame, rows % 3 == 0).coef_names_) == 14
    if name != "dx":
        assert detect_participants(Frame(frame.assign(age=30 + rows % 14))).name == name
        assert detect_participants(Frame(frame.sort_values(name))).name == name


@pytest.mark.parametrize(("name", "step"), [("n_patients", 1), ("NumSubjects", 1), ("PT", 0.1), ("sub", 0.5)])
def test_counts_and_measurements_are_not_participants(name, step):
    assert detect_participants(Frame(pd.DataFrame({name: 11 + step * (np.arange(60) // 4)}))) is None


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"formula": "pas ~ group + (1 | id)"}])
def test_identifiers_that_differ_in_case_are_refused(swallows, options):
    frame = swallows.assign(id=np.where(swallows["time"] == "later", "p", "P").astype(object) + swallows["id"].map(str))
    with raises_error(DataError, "inconsistent_levels"):
        compute_errors(frame, **options)
    with raises_error(DataError, "inconsistent_levels"):
        skpas.mann_whitney(frame, "pas", by="group", participant=options.get("cluster"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 30, -4, None]), min_size=1), st.sampled_from([int, object, "str", "string"]))
def test_runs_of_identifiers_get_the_codes_of_factorize(values, dtype):
    labels = [value or 0 for value in values] if dtype is int else [value and f"P{value}" for value in values]
    column = pd.Series(labels, dtype=dtype).repeat(5000 // len(labels) + 1)
    codes, levels = encode_participants(Frame(column.to_frame("id")), "id")
    expected_codes, expected_levels = pd.factorize(column)
    assert (codes.tolist(), levels) == (expected_codes.tolist(), expected_levels.tolist())


def test_identifiers_that_restart_are_reported(swallows):
    frame = swallows.assign(id=swallows.groupby("group", observed=True)["id"].rank(method="dense").astype(int))
    with pytest.warns(SkpasWarning, match=r"participant=\['group', 'id'\]"):
        skpas.aggregate(frame)
    assert len(skpas.aggregate(frame, participant=["group", "id"])) == len(skpas.aggregate(swallows)) == 30
    assert len(skpas.aggregate(frame, participant="id")) == 15
    for test in (skpas.mann_whitney, skpas.kruskal_wallis):
        assert "Shared identifiers" in str(test(frame, "pas", by="group", method="asymptotic"))
        assert "Shared identifiers" not in str(test(swallows, "pas", by="group", method="asymptotic"))


def test_rank_tests_call_only_pas_scores_worse(swallows):
    frame = swallows.assign(fois=swallows["pas"].clip(4, 7))
    for test, other in (skpas.mann_whitney, "group"), (skpas.spearman, "age"):
        fois_text, pas_text = (str(test(frame, name, other, method="asymptotic")) for name in ("fois", "pas"))
        assert "worse" not in fois_text
        assert "PAS" not in fois_text
        assert "worse" in pas_text
        assert "PAS 1 to 8" in pas_text


def test_columns_named_by_score_ranges_are_counts():
    frame = pd.DataFrame({"bolus": ["thin", "puree"], "pas_1_2": [5, 8], "pas_3_8": [3, 2]})
    assert np.exp(skpas.BinaryPAS("pas_1_2 + pas_3_8 ~ bolus").fit(frame).coef_.item()) == pytest.approx(2.4)
    with raises_error(DataError, "scores_as_counts"):
        skpas.BinaryPAS("pas_1_2 + pas_1_3 ~ bolus").fit(frame.rename(columns={"pas_3_8": "pas_1_3"}))


def test_abbreviated_scale_names_are_raw_scores():
    assert all(map(is_raw_score_name, ["penasp", "pen_asp", "PenAsp_max"]))


@pytest.mark.parametrize("code", [999, -9])
def test_prediction_refuses_a_missing_value_code(swallows, code):
    model, row = skpas.OrdinalPAS("pas ~ age").fit(swallows), swallows.head(1).assign(age=code)
    with pytest.raises(DataError, match="looks like a code for missing values"):
        model.predict_risk(row)
    row.attrs["no_missing_codes"] = ["age"]
    expected = skpas.OrdinalPAS("pas ~ I(age)").fit(swallows).predict_risk(swallows.head(1).assign(age=code))
    assert model.predict_risk(row) == pytest.approx(expected)
    assert 0 < model.predict_risk(swallows.head(1).assign(age=99))[0] < 1


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
@pytest.mark.parametrize("wrap_model", [lambda model: model, lambda model: GridSearchCV(model, {"alpha": [1]}, cv=2)])
def test_folds_accept_the_values_that_the_whole_data_justify(wrap_model):
    rows = np.arange(120)
    frame = pd.DataFrame({"id": rows // 4, "v": rows % 24 + 1, "score": rows % 3 + 1})
    frame.loc[[0, 60], "v"], frame.loc[:2, "score"] = [75, 99], [5, 7, 8]
    scaler = StandardScaler(with_mean=False, with_std=False).set_output(transform="pandas")
    model = wrap_model(skpas.OrdinalPAS("~ v", scheme="three-level", alpha=1))
    actual, expected = (
        skpas.validate(make_pipeline(scaler, model), data, outcome=name, at_least=3, random_state=0).to_frame()
        for data, name in [(frame, "score"), (frame.rename(columns={"score": "pas"}), "pas")]
    )
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("dtype", [int, float])
def test_numbers_match_the_text_levels_that_spell_them(swallows, dtype):
    frame = swallows.assign(volume=swallows["volume"].astype(str))
    model = skpas.OrdinalPAS("pas ~ C(volume)").fit(frame)
    assert model.predict_risk(swallows.astype({"volume": dtype})).tolist() == model.predict_risk(frame).tolist()
