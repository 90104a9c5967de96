"""ParticipantKFold, alone and in scikit-learn's meta-estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from skpas import OrdinalPAS, ParticipantKFold, PASRecoder, validate
from skpas.datasets import make_swallows
from skpas.exceptions import SkpasError
from tests.support import raises_error

SWALLOWS = make_swallows(20)
RESTARTED_IDS = SWALLOWS.assign(id=SWALLOWS.groupby("group", observed=True)["id"].rank(method="dense").astype(int))


def list_test_rows(cv, X=SWALLOWS, y=None, groups=None):
    return [test.tolist() for _, test in cv.split(X, y, groups)]


@settings(max_examples=50)
@given(st.lists(st.lists(st.integers(1, 4), min_size=2, max_size=6), min_size=5, max_size=25), st.integers(2, 5))
def test_folds_partition_rows_and_balance_the_rarest_class(scores, n_splits):
    frame, y = pd.DataFrame({"subj": np.repeat(range(len(scores)), list(map(len, scores)))}), np.concatenate(scores)
    splits = list(ParticipantKFold(n_splits, random_state=0).split(frame, y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(frame)))
    for train, test in splits:
        assert len(test)
        assert len(train) + len(test) == len(frame)
        assert not set(frame["subj"][train]) & set(frame["subj"][test])
    counts = pd.Series(y).value_counts()
    if (counts == counts.min()).sum() == 1:
        rarest = counts.idxmin()
        assert np.ptp([(y[test] == rarest).sum() for _, test in splits]) <= max(row.count(rarest) for row in scores)


def test_equivalent_participant_specifications_give_equal_folds():
    expected = list_test_rows(ParticipantKFold(random_state=0))
    for participant, X, groups in [
        (None, pl.from_pandas(SWALLOWS), None),
        (None, SWALLOWS.rename(columns={"id": "Paciente"}), None),
        ("x", SWALLOWS.rename(columns={"id": "x"}), None),
        (["group", "id"], RESTARTED_IDS, None),
        (None, SWALLOWS[["age"]].to_numpy(), SWALLOWS["id"]),
    ]:
        assert list_test_rows(ParticipantKFold(participant=participant, random_state=0), X, groups=groups) == expected


def test_repeats_differ_even_if_every_participant_has_another_size():
    frame, cv = (
        pd.DataFrame({"id": np.arange(20).repeat(np.arange(1, 21))}),
        ParticipantKFold(4, n_repeats=3, random_state=0),
    )
    test_rows = list_test_rows(cv, frame)
    assert len({tuple(rows) for rows in test_rows}) == cv.get_n_splits() == 12
    assert list_test_rows(sklearn.clone(cv, safe=False), frame) == test_rows


def test_rows_are_split_if_each_is_another_participant():
    assert list(map(len, list_test_rows(ParticipantKFold(participant=False), np.zeros((10, 1))))) == [2] * 5
    assert list(map(len, list_test_rows(ParticipantKFold(), pd.DataFrame({"id": range(10)})))) == [2] * 5


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_pipeline_search_needs_no_groups(routing, convert):
    cv, pipeline = (
        ParticipantKFold(2, n_repeats=2, random_state=0),
        make_pipeline(PASRecoder(), OrdinalPAS("pas ~ volume")),
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {"pasrecoder__scheme": ["depth"]}, cv=cv).fit(convert(SWALLOWS))
    expected = cross_val_score(OrdinalPAS("pas ~ volume", scheme="depth"), SWALLOWS, cv=list(cv.split(SWALLOWS)))
    assert_allclose(search.best_score_, expected.mean())


def test_validate_predicts_each_row_once_in_each_repeat():
    model, cv = OrdinalPAS("pas ~ volume", scheme="depth"), ParticipantKFold(2, participant="x", n_repeats=3)
    table = validate(model, SWALLOWS.rename(columns={"id": "x"}), cv=cv, resamples=100, random_state=0)
    assert table.risks.index.tolist() == 3 * SWALLOWS.index.tolist()
    assert dict(table.facts)["Swallows"].startswith("240,")
    assert table.risks["fold"].nunique() == 6
    for _, rows in table.risks.groupby("fold"):
        train = SWALLOWS[~SWALLOWS["id"].isin(SWALLOWS["id"][rows.index])]
        assert_allclose(rows["risk"], model.fit(train).predict_risk(SWALLOWS.loc[rows.index]))


@pytest.mark.parametrize(
    ("options", "arguments", "code"),
    [
        ({"n_splits": 1}, [SWALLOWS], "invalid_parameter"),
        ({"n_repeats": 0}, [SWALLOWS], "invalid_parameter"),
        ({"n_splits": 21}, [SWALLOWS], "too_few_clusters"),
        ({"participant": "idd"}, [SWALLOWS], "unknown_column"),
        ({}, [SWALLOWS.drop(columns="id")], "no_participant_column"),
        ({}, [SWALLOWS[["id"]].to_numpy()], "invalid_data_type"),
        ({}, [SWALLOWS, SWALLOWS["pas"][:9]], "length_mismatch"),
        ({}, [SWALLOWS, SWALLOWS["pas"][::-1]], "index_mismatch"),
    ],
)
def test_invalid_argument_raises(options, arguments, code):
    with raises_error(SkpasError, code):
        list_test_rows(ParticipantKFold(**options), *arguments)
