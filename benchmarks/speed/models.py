"""Adapters that fit each model from a frame and a formula, in skpas and in its peers."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np
from formulaic import model_matrix
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit, MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import skpas
from benchmarks.speed.data import SCHEME_BY_CATEGORY_COUNT
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation

ESTIMATORS = {"binary": skpas.BinaryPAS, "multinomial": skpas.MultinomialPAS, "ordinal": skpas.OrdinalPAS}
DEFAULT_CATEGORY_COUNTS = {"binary": 2, "multinomial": 4, "ordinal": 4}


def make_estimator(model, terms, category_count=None, **options):
    return ESTIMATORS[model](
        f"pas ~ {terms}", scheme=SCHEME_BY_CATEGORY_COUNT[category_count or DEFAULT_CATEGORY_COUNTS[model]], **options
    )


def make_fit_function(model, terms, category_count=None, **options):
    """Return skpas's fit, as a function of the frame."""
    return lambda frame: make_estimator(model, terms, category_count, **options).fit(frame)


def select_slope_rows(summary):
    """Return a summary's slopes, without intercepts and thresholds."""
    return summary.to_frame().query("term not in ('Intercept', 'Threshold')")


def build_design_matrix(formula, frame):
    """Return the design matrix, intercept first, and the ModelSpec that encodes new rows."""
    matrix = model_matrix(formula, frame, output="numpy", na_action="ignore")
    return np.asarray(matrix, dtype=float), matrix.model_spec


class ArrayPeer(NamedTuple):
    """A Python peer that takes arrays, with the design matrix built by formulaic."""

    fit: Callable
    slopes: Callable | None
    predict_proba: Callable = lambda fitted, X: fitted.predict_proba(X[:, 1:])
    requires: str | None = None

    def make_fit_function(self, terms, category_count):
        return lambda frame: self.fit(build_design_matrix(terms, frame)[0], frame[f"y{category_count}"].to_numpy())


def _make_sklearn_peer(solver, tol):
    return ArrayPeer(
        lambda X, y: LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000).fit(X[:, 1:], y),
        lambda fitted: fitted.coef_[1:] - fitted.coef_[0] if len(fitted.coef_) > 1 else fitted.coef_,
    )


def _make_glum_estimator(**options):
    return import_module("glum").GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-5, **options)


def _make_mord_peer(name):
    return ArrayPeer(lambda X, y: getattr(import_module("mord"), name)(alpha=0).fit(X[:, 1:], y), None, requires="mord")


def _fit_mnlogit(X, y):
    """Start from the base rates: from zero, statsmodels' Newton steps diverge on rare categories."""
    counts = np.bincount(y)
    start = np.zeros((len(counts) - 1, X.shape[1]))
    start[:, 0] = np.log(counts[1:] / counts[0])
    return MNLogit(y, X, check_rank=False).fit(start.ravel(), disp=False, tol=1e-4)


def _stack_binary_probabilities(risk):
    return np.column_stack([1 - risk, risk])


SKLEARN_PEERS = {
    "sklearn newton-cholesky": _make_sklearn_peer("newton-cholesky", 1e-5),
    "sklearn lbfgs": _make_sklearn_peer("lbfgs", 3e-6),
}
ARRAY_PEERS = {
    "binary": SKLEARN_PEERS
    | {
        "statsmodels": ArrayPeer(
            lambda X, y: Logit(y, X, check_rank=False).fit(disp=False, tol=1e-4),
            lambda fitted: fitted.params[1:],
            lambda fitted, X: _stack_binary_probabilities(fitted.predict(X)),
        ),
        "glum": ArrayPeer(
            lambda X, y: _make_glum_estimator().fit(X[:, 1:], y),
            lambda fitted: fitted.coef_,
            lambda fitted, X: _stack_binary_probabilities(fitted.predict(X[:, 1:])),
            "glum",
        ),
    },
    "multinomial": SKLEARN_PEERS
    | {
        "statsmodels": ArrayPeer(
            _fit_mnlogit,
            lambda fitted: fitted.params[1:].T,
            lambda fitted, X: fitted.predict(X),
        )
    },
    "ordinal": {
        "mord AT": _make_mord_peer("LogisticAT"),
        "mord IT": _make_mord_peer("LogisticIT"),
        "statsmodels": ArrayPeer(
            lambda X, y: OrderedModel(y, X[:, 1:], distr="logit").fit(method="lbfgs", maxiter=1000, disp=False),
            lambda fitted: fitted.params[: fitted.model.k_vars],
            lambda fitted, X: fitted.predict(X[:, 1:]),
        ),
    },
}


class RPeer(NamedTuple):
    """A peer in R. `fit` is a template for the formula, and `slopes` for a vector ordered like the coefficients."""

    requires: str
    fit: str
    slopes: str
    predict_proba: str
    summary: str = "summary(fit)"
    coefficients: str = "coef(fit)"

    def format_fit_code(self, terms, category_count):
        return f"fit <- {self.fit.format(f'y{category_count} ~ {terms}')}"


R_PEERS = {
    "glm": RPeer("stats", "glm({}, binomial, d)", "{}[-1]", "predict_probabilities(fit, d)"),
    "lrm": RPeer(
        "rms",
        "lrm({}, d)",
        "{}[-seq_len(fit$non.slopes)]",
        "predict(fit, d, type = 'fitted.ind')",
        summary="{fit$errors <- sqrt(diag(vcov(fit))); fit}",
    ),
    "clm": RPeer("ordinal", "clm({}, data = d)", "{}[-seq_along(fit$alpha)]", "predict_probabilities(fit, d)"),
    "multinom": RPeer(
        "nnet",
        "multinom({}, d, trace = FALSE, maxit = 1000, reltol = 1e-10, MaxNWts = 1e4)",
        "matrix({}, ncol = nrow(coef(fit)))[-1, ]",
        "predict(fit, d, type = 'probs')",
        coefficients="t(coef(fit))",
    ),
}
R_PEER_NAMES = {"binary": ["glm", "lrm"], "multinomial": ["multinom"], "ordinal": ["lrm", "clm"]}


def make_fit_peers(model, terms, category_count):
    """Return every peer's unpenalized fit, with the slopes as its output."""
    peers = []
    for name in R_PEER_NAMES[model]:
        peer = R_PEERS[name]
        peers.append(
            RImplementation(
                name,
                peer.format_fit_code(terms, category_count),
                peer.slopes.format(peer.coefficients),
                requires=peer.requires,
            )
        )
    python_peers = [
        PythonImplementation(name, peer.make_fit_function(terms, category_count), peer.slopes, requires=peer.requires)
        for name, peer in ARRAY_PEERS[model].items()
    ]
    if model == "binary":

        def fit_glum_formula(frame):
            return _make_glum_estimator(formula=f"y2 ~ {terms}", drop_first=True).fit(frame)

        python_peers.append(
            PythonImplementation("glum formula", fit_glum_formula, lambda fitted: fitted.coef_, requires="glum")
        )
    # The peer expected to be fastest runs first, because its time sets the others' timeout.
    return peers + python_peers if model == "ordinal" else python_peers + peers
