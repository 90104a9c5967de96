"""scikit-learn's estimator checks and parameter searches."""

import numpy as np
import pytest
import sklearn
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_close, load_dataset, parametrize_estimators

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS, ZeroCellChecker

FORMULA = "pas ~ consistency + age"
SCHEMES = ["categorical", "depth", "aspiration", "three-level", "silent"]
CHECKS_WITH_NON_PAS_LABELS = """
    fit_score_takes_y estimators_overwrite_params dont_overwrite_parameters estimators_fit_returns_self
    readonly_memmap_input n_features_in_after_fitting positive_only_tag_during_fit sample_weights_list
    sample_weight_equivalence_on_dense_data dtype_object pipeline_consistency estimators_nan_inf estimators_pickle
    f_contiguous_array_estimator classifiers_one_label_sample_weights classifiers_classes classifiers_train
    classifiers_regression_target supervised_y_2d non_transformer_estimators_n_iter methods_sample_order_invariance
    methods_subset_invariance dict_unchanged fit_idempotent fit_check_is_fitted n_features_in fit2d_predict1d
"""

EXPECTED_FAILURES = {
    "SequentialPAS": {
        f"check_{name}": "The check's y contains labels that are not PAS scores, which stages requires."
        for name in CHECKS_WITH_NON_PAS_LABELS.split()
    }
}
"""Maps a class name to ``{check name: reason for the expected failure}``."""

if sklearn.__version__.startswith("1.6."):
    EXPECTED_FAILURES["BinaryPAS"] = {
        "check_sample_weight_equivalence_on_dense_data": "scikit-learn 1.6 gives the two fits different binary labels."
    }


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
@parametrize_with_checks(
    [BinaryPAS(), MultinomialPAS(), OrdinalPAS(), SequentialPAS(), PASRecoder(), ZeroCellChecker()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [OrdinalPAS, MultinomialPAS])
def test_scheme_search_scores_match_across_equivalent_specifications(estimator):
    frame = load_dataset()
    pipeline = make_pipeline(PASRecoder(), estimator(FORMULA))

    def compute_search_scores(model, parameter, y):
        search = GridSearchCV(model, {parameter: SCHEMES}, cv=GroupKFold(3), error_score="raise")
        return search.fit(frame, y, groups=np.arange(400) // 10).cv_results_["mean_test_score"]

    expected = compute_search_scores(estimator(FORMULA), "scheme", None)
    assert len(set(expected.round(8))) == len(SCHEMES)
    assert_close(compute_search_scores(estimator(FORMULA), "scheme", frame["pas"]), expected, 1e-9)
    assert_close(compute_search_scores(estimator("~ consistency + age"), "scheme", frame["pas"]), expected, 1e-9)
    assert_close(compute_search_scores(pipeline, "pasrecoder__scheme", None), expected, 1e-9)
    assert_close(compute_search_scores(pipeline, "pasrecoder__scheme", frame["pas"]), expected, 1e-9)


def test_scheme_search_selects_data_generating_scheme():
    rng = np.random.default_rng(1)
    frame = load_dataset().assign(delay=rng.normal(size=400))
    unsafe = 2 * frame["delay"] + rng.logistic(size=400) > 0
    frame["pas"] = np.where(unsafe, rng.choice([3, 5, 7, 8], 400, p=[0.5, 0.3, 0.1, 0.1]), rng.choice([1, 2], 400))
    search = GridSearchCV(BinaryPAS("pas ~ delay"), {"scheme": ["silent", "aspiration", "unsafe", "invasion"]})
    assert search.fit(frame).best_params_ == {"scheme": "unsafe"}


@parametrize_estimators
def test_cross_validated_auc_matches_manual_folds(make_model):
    frame = load_dataset()
    y = frame["pas"] >= 6
    expected = [
        roc_auc_score(y.iloc[test], make_model(FORMULA).fit(frame.iloc[train]).predict_risk(frame.iloc[test]))
        for train, test in KFold(3).split(frame)
    ]
    actual = cross_val_score(make_model(FORMULA), frame, y, scoring="roc_auc", cv=KFold(3), error_score="raise")
    assert_close(actual, expected, 1e-9)
    assert actual.mean() > 0.5
