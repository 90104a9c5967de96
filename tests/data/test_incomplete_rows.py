"""Complete-case filtering of missing values, and rejection of infinite values."""

import numpy as np
import pytest
from frame_support import FORMULA, make_depth_model, set_missing
from support import assert_same_fit, load_dataset, parametrize_estimators, raises_error, warns_diagnostic

from skpas._diagnostics import select_diagnostics, to_diagnostic
from skpas.exceptions import DataError, DroppedRowsWarning


@parametrize_estimators
def test_incomplete_rows_are_dropped_with_their_weights(make_model):
    frame = set_missing(set_missing(set_missing(load_dataset(), "age", [3, 50, 51]), "pas", [3, 9]), "group", [200])
    frame["unused"] = np.nan
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "5 of 400", "age", "pas", "group") as warning_records:
        model = make_model(FORMULA).fit(frame, sample_weight=frame["count"])
    complete = load_dataset().drop(index=[3, 9, 50, 51, 200])
    assert len(warning_records) == 1
    (note,) = select_diagnostics(model.summary().notes, "dropped_rows")
    assert note.fields == {"columns": ["group", "age", "pas"], "n_dropped": 5}
    assert note.message == to_diagnostic(warning_records[0].message).message
    assert_same_fit(model, make_model(FORMULA).fit(complete, sample_weight=complete["count"]))


@pytest.mark.parametrize("name", ["age", "pas"])
def test_incomplete_rows_are_dropped_from_x_and_y(name):
    frame = set_missing(load_dataset(), name, [0, 17])
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "2 of 400", name):
        model = make_depth_model("~ group + age").fit(frame[["group", "age"]], frame["pas"])
    assert_same_fit(model, make_depth_model("pas ~ group + age").fit(frame.dropna()))


@pytest.mark.parametrize(("random_term", "cluster"), [(" + (1 | id)", None), ("", "id")])
def test_rows_with_missing_group_are_dropped(random_term, cluster):
    frame = set_missing(load_dataset("repeated"), "id", [20, 21, 90])
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "id: 3"):
        model = make_depth_model(f"pas ~ time{random_term}", cluster=cluster).fit(frame)
    assert_same_fit(model, make_depth_model(f"pas ~ time{random_term}", cluster=cluster).fit(frame.dropna()))


@pytest.mark.parametrize("term", ["center(age)", "bs(age, df=4)"])
def test_missing_value_in_stateful_transform_drops_only_its_row(term):
    frame = set_missing(set_missing(load_dataset(), "age", [4, 5]), "pas", range(10, 30))
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "age"):
        model = make_depth_model(f"pas ~ {term}").fit(frame)
    assert_same_fit(model, make_depth_model(f"pas ~ {term}").fit(frame.dropna()))


@pytest.mark.parametrize("term", ["age", "log(age)"])
def test_infinite_value_raises(term):
    frame = load_dataset()
    frame.loc[3, "age"] = np.inf if term == "age" else 0
    with raises_error(DataError, "infinite_value" if term == "age" else "nonfinite_term", "age"):
        make_depth_model(f"pas ~ {term}").fit(frame)
