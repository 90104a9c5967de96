"""Transformers and formula estimators in scikit-learn pipelines."""

import pytest
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close, assert_same_fit, load_dataset, raises_error

from skpas import OrdinalPAS, PASRecoder, Table, ZeroCellChecker
from skpas.exceptions import SkpasError

FORMULA = "pas ~ consistency + age"


def make_age_scaler(**options):
    return ColumnTransformer([("scale", StandardScaler(), ["age"])], remainder="passthrough", **options)


def test_recoder_with_conflicting_estimator_scheme_raises():
    with raises_error(SkpasError, "conflicting_schemes", "pas"):
        make_pipeline(PASRecoder("depth"), OrdinalPAS(FORMULA, scheme="three-level")).fit(load_dataset())


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_set_output_preserves_recoding(output):
    pipeline = make_pipeline(PASRecoder("depth"), ZeroCellChecker(FORMULA), OrdinalPAS(FORMULA))
    pipeline.set_output(transform=output).fit(load_dataset())
    assert_same_fit(pipeline[-1], OrdinalPAS(FORMULA, scheme="depth").fit(load_dataset()))


@pytest.mark.parametrize(("output", "code"), [("default", "invalid_data_type"), ("pandas", "unknown_column")])
def test_lost_feature_names_error_suggests_set_output(output, code):
    pipeline = make_pipeline(make_age_scaler().set_output(transform=output), OrdinalPAS("~ consistency + age"))
    with raises_error(SkpasError, code, "set_output", "verbose_feature_names_out=False"):
        pipeline.fit(load_dataset()[["age", "consistency"]], load_dataset()["pas"])


def test_column_transformer_with_pandas_output_matches_direct_fit():
    X, y = load_dataset()[["age", "consistency"]], load_dataset()["pas"]
    pipeline = make_pipeline(make_age_scaler(verbose_feature_names_out=False), OrdinalPAS("~ consistency + age"))
    pipeline.set_output(transform="pandas").fit(X, y)
    assert_close(pipeline.predict_proba(X), OrdinalPAS(FORMULA).fit(load_dataset()).predict_proba(X), 1e-7)


@pytest.mark.parametrize(
    "transformer", [PASRecoder("depth"), ZeroCellChecker("pas ~ consistency", scheme="depth")], ids=repr
)
def test_transformer_supports_feature_names_summary_and_set_output(transformer):
    result = transformer.set_output(transform="pandas").fit_transform(load_dataset())
    assert list(transformer.get_feature_names_out()) == list(result.columns) == list(load_dataset().columns)
    assert isinstance(transformer.summary(), Table)
