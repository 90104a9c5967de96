"""A grid search over schemes, with folds grouped by participant.

The peers take the scheme as their own parameter. skpas is timed that way too, and with a PASRecoder in a Pipeline.
"""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline

import skpas
from benchmarks.speed.data import DataSpec, encode_categories
from benchmarks.speed.models import ARRAY_PEERS, ESTIMATORS, SKLEARN_PEERS, build_design_matrix
from benchmarks.speed.workload import PythonImplementation, Workload

SCHEMES = ["full", "categorical", "unsafe", "invasion", "aspiration", "three-level", "three-level-unsafe", "depth"]


class PeerModel(BaseEstimator):
    """formulaic and a peer, scored by information gain. Two categories go to scikit-learn, which is faster there."""

    def __init__(self, model, peer, terms, scheme=None):
        self.model, self.peer, self.terms, self.scheme = model, peer, terms, scheme

    def fit(self, frame, y=None):
        (X, self.spec_), y = build_design_matrix(self.terms, frame), encode_categories(frame["pas"], self.scheme)
        is_binary = y.max() == 1 and self.model == "ordinal"
        self.peer_ = SKLEARN_PEERS["sklearn newton-cholesky"] if is_binary else ARRAY_PEERS[self.model][self.peer]
        self.fitted_, self.class_priors_ = self.peer_.fit(X, y), np.bincount(y) / len(y)
        return self

    def score(self, frame, y=None):
        probabilities = self.peer_.predict_proba(self.fitted_, build_design_matrix(self.spec_, frame)[0])
        y = encode_categories(frame["pas"], self.scheme)
        return np.log(probabilities[np.arange(len(y)), y] / self.class_priors_[y]).mean()


def iter_workloads():
    for model in ("multinomial", "ordinal"):
        yield _make_search_workload(model, DataSpec(2_400), SCHEMES, 5, use_pipeline=False)
        yield _make_search_workload(model, DataSpec(2_400), SCHEMES, 5)
    for row_count in (100_000, 1_000_000):
        yield _make_search_workload("ordinal", DataSpec(row_count), ["depth", "aspiration"], 2).copy_without_peers()


def _make_search_workload(model, data_spec, schemes, fold_count, use_pipeline=True):
    def make_implementation(name, estimator, parameter, compare_output=True, requires=None):
        def run_search(frame):
            search = GridSearchCV(estimator, {parameter: schemes}, cv=GroupKFold(fold_count), error_score="raise")
            return search.fit(frame, groups=frame["id"]).cv_results_["mean_test_score"]

        return PythonImplementation(
            name, run_search, (lambda scores: scores) if compare_output else None, requires=requires
        )

    estimator = ESTIMATORS[model](f"pas ~ {data_spec.terms}")
    skpas_arguments = (
        (Pipeline([("recode", skpas.PASRecoder()), ("model", estimator)]), "recode__scheme")
        if use_pipeline
        else (estimator, "scheme")
    )
    peers = [
        make_implementation(
            name, PeerModel(model, name, data_spec.terms), "scheme", peer.slopes is not None, peer.requires
        )
        for name, peer in ARRAY_PEERS[model].items()
    ]
    name = f"{model} {'Pipeline ' * use_pipeline}search, {len(schemes)} schemes, {fold_count} folds"
    return Workload(
        name,
        data_spec,
        make_implementation("skpas", *skpas_arguments),
        peers,
        target=2 if use_pipeline else 5,
        tolerance=1e-4,
    )
