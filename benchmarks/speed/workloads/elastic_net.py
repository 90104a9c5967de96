"""Fits with the elastic net. The outputs are the slopes."""

from importlib import import_module

from sklearn.linear_model import LogisticRegression

from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import DEFAULT_CATEGORY_COUNTS, SKLEARN_PEERS, build_design_matrix, make_fit_function
from benchmarks.speed.workload import PythonImplementation, Workload

ALPHA_PER_ROW = 0.005


def iter_workloads():
    for model, l1_ratio in (("binary", 0.5), ("binary", 1.0), ("multinomial", 0.5)):
        for row_count in (240, 4_800, 100_000):
            yield _make_workload(model, l1_ratio, DataSpec(row_count, 20))


def _make_workload(model, l1_ratio, data_spec):
    """The peers center the columns, without which their first-order solvers converge slowly."""
    alpha = ALPHA_PER_ROW * data_spec.row_count

    def make_peer(name, make_estimator, get_slopes, requires=None):
        def fit_peer(frame):
            X = build_design_matrix(data_spec.terms, frame)[0][:, 1:]
            return make_estimator().fit(X - X.mean(axis=0), frame[f"y{DEFAULT_CATEGORY_COUNTS[model]}"].to_numpy())

        return PythonImplementation(name, fit_peer, get_slopes, requires=requires)

    def make_sklearn_peer(solver, **options):
        return make_peer(
            f"sklearn {solver}",
            lambda: LogisticRegression(C=1 / alpha, l1_ratio=l1_ratio, solver=solver, max_iter=10_000, **options),
            SKLEARN_PEERS["sklearn lbfgs"].slopes,
        )

    def make_glum_estimator():
        options = {"family": "binomial", "alpha": ALPHA_PER_ROW, "l1_ratio": l1_ratio, "gradient_tol": 1e-5}
        return import_module("glum").GeneralizedLinearRegressor(**options)

    peers = [make_sklearn_peer("saga")]
    if model == "binary":
        peers.append(make_peer("glum", make_glum_estimator, lambda fitted: fitted.coef_, "glum"))
    if l1_ratio == 1:
        peers.append(make_sklearn_peer("liblinear", intercept_scaling=1000, tol=1e-6, random_state=0))
    fit_skpas = make_fit_function(model, data_spec.terms, alpha=alpha, l1_ratio=l1_ratio)
    return Workload(
        f"{model} elastic net, l1_ratio {l1_ratio:g}, 20 mixed cat",
        data_spec,
        PythonImplementation("skpas", fit_skpas, lambda fitted: fitted.coef_),
        peers,
    )
