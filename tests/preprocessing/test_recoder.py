"""PASRecoder."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from support import load_dataset, make_balanced_frame, make_frame_from_counts, raises_error

from skpas import SCHEMES, PASRecoder
from skpas.exceptions import SkpasError


def test_observed_scheme_raises_for_unseen_score():
    recoder = PASRecoder("observed").fit(load_dataset().query("pas != 4"))
    with raises_error(SkpasError, "invalid_score", "pas", " 4 "):
        recoder.transform(load_dataset())


@pytest.mark.parametrize("name", SCHEMES)
def test_recoder_returns_ordered_categorical_and_preserves_other_columns(name):
    frame = load_dataset().set_axis(np.arange(400)[::-1] // 2)
    result = PASRecoder(name).fit_transform(frame)
    labels = {score: label for label, scores in SCHEMES[name].to_dict().items() for score in scores}
    assert result["pas"].dtype == pd.CategoricalDtype(SCHEMES[name].labels, ordered=True)
    assert list(result["pas"]) == [labels[score] for score in frame["pas"]]
    assert list(result.columns) == list(frame.columns)
    assert_frame_equal(result.drop(columns="pas"), frame.drop(columns="pas"))


def test_recoder_sets_attrs_on_output_only():
    frame = load_dataset()
    frame.attrs["site"] = "north"
    result = PASRecoder("depth").fit_transform(frame)
    assert result.attrs["site"] == "north"
    assert "pas" in str(result.attrs)
    assert frame.attrs == {"site": "north"}
    assert_frame_equal(frame, load_dataset())


def test_recoder_supports_multiple_columns_and_missing_scores():
    frame = pd.DataFrame({"before": [8, 3, np.nan], "after": ["1", "6", "2"], "pas": [1, 2, 3]})
    result = PASRecoder("unsafe", column=["before", "after"]).fit_transform(frame)
    assert list(result["before"].cat.codes) == [1, 1, -1]
    assert list(result["after"]) == ["1-2", "3-8", "1-2"]
    assert list(result["pas"]) == [1, 2, 3]


def test_missing_column_raises_in_fit_and_is_skipped_in_transform():
    with raises_error(SkpasError, "unknown_column", "pas"):
        PASRecoder("depth").fit(load_dataset("new"))
    assert_frame_equal(PASRecoder("depth").fit(load_dataset()).transform(load_dataset("new")), load_dataset("new"))


def test_invalid_score_raises():
    with raises_error(SkpasError, "invalid_score", "pas", 99):
        PASRecoder("depth").fit_transform(make_frame_from_counts(thin={1: 3, 99: 2}))


def test_recoder_without_scheme_is_identity():
    result = PASRecoder().fit_transform(load_dataset())
    assert_frame_equal(result, load_dataset())
    assert result.attrs == {}


def test_observed_scheme_is_determined_in_fit():
    recoder = PASRecoder("observed").fit(make_balanced_frame())
    recoded = recoder.transform(pd.DataFrame({"pas": [8, 3]}))["pas"]
    assert list(recoded) == ["D", "C"]
    assert list(recoded.cat.categories) == list("ABCD")
    assert all(text in str(recoder.mapping_) for text in ("D", "8"))


def test_polars_input_returns_pandas():
    result = PASRecoder("depth").fit_transform(pl.DataFrame(load_dataset().to_dict("list")))
    assert isinstance(result, pd.DataFrame)
    assert list(result["pas"]) == list(PASRecoder("depth").fit_transform(load_dataset())["pas"])
