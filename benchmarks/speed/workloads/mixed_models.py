"""Random slopes and crossed random effects. Every implementation of a workload uses the same approximation."""

from importlib import import_module

import numpy as np

from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import DEFAULT_CATEGORY_COUNTS, build_design_matrix, make_fit_function
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

# The random terms of each design, and the SDs with which its data are simulated.
DESIGNS = {
    "Laplace intercept": ("(1 | id)", {}),
    "random slope": ("(1 + x1 | id)", {"slope_sd": 0.7}),
    "crossed raters": ("(1 | id) + (1 | rater)", {"rater_sd": 0.5}),
}
R_PEERS = {
    "binary": [("glmmTMB", "glmmTMB({}, d, binomial)", "glmmTMB"), ("glmer", "glmer({}, d, binomial)", "lme4")],
    "ordinal": [("clmm", "clmm({}, data = d)", "ordinal")],
}
PEER_TARGETS = {"binary": {"glmmTMB": 10, "glmer": 10}, "ordinal": {"clmm": 100}}


def iter_workloads():
    for model in R_PEERS:
        for design in DESIGNS:
            for row_count in (240, 2_400, 24_000):
                yield _make_workload(model, design, row_count)
    for row_count in (240, 2_400, 24_000):
        yield _make_quadrature_workload(row_count)
    for row_count in (10_000, 100_000):  # 1,000 and 10,000 participants.
        yield _make_workload("ordinal", "crossed raters", row_count).copy_without_peers()


def _make_workload(model, design, row_count):
    random_terms, sds = DESIGNS[design]
    data_spec = DataSpec(row_count, sd=1, **sds)
    terms = f"{data_spec.terms} + {random_terms}"
    formula = f"y{DEFAULT_CATEGORY_COUNTS[model]} ~ {terms}"
    peers = [
        RImplementation(peer, call.format(formula), "logLik(result)", requires=requires)
        for peer, call, requires in R_PEERS[model]
    ]
    if model == "binary":
        peers += [_make_glmm_peer(formula), _make_gpboost_peer(data_spec)]
    fit = make_fit_function(model, terms, integration="laplace")
    skpas_implementation = PythonImplementation("skpas", fit, lambda fitted: fitted.log_likelihood_)
    name = f"{model} {design}"
    return Workload(name, data_spec, skpas_implementation, peers, peer_targets=PEER_TARGETS[model], tolerance=1e-4)


def _make_quadrature_workload(row_count):
    """Both use adaptive quadrature with 21 nodes. gpboost has only Laplace's approximation."""
    data_spec = DataSpec(row_count, sd=1)
    terms = f"{data_spec.terms} + (1 | id)"
    skpas_implementation = PythonImplementation(
        "skpas", make_fit_function("binary", terms), lambda fitted: fitted.log_likelihood_
    )
    peers = [_make_glmm_peer(f"y2 ~ {terms}", node_count=21)]
    return Workload("binary intercept, 21 nodes", data_spec, skpas_implementation, peers, tolerance=1e-4)


def _make_glmm_peer(formula, node_count=1):
    """glmm needs its groupings as factors. Like skpas's lazy ones, its Hessian standard errors are not timed."""
    return PythonImplementation(
        "glmm",
        lambda frame: import_module("glmm").fit(frame, formula, "binomial", wald_se="rx", nagq=node_count),
        lambda fitted: fitted.loglik,
        prepare=lambda frame: frame.astype(dict.fromkeys(frame.columns.intersection(["id", "rater"]), "category")),
        requires="glmm",
    )


def _make_gpboost_peer(data_spec):
    """gpboost has no correlation between an intercept and a slope, so for that design its output is not compared."""

    def fit_gpboost(frame):
        slope = {"group_rand_coef_data": frame[["x1"]].to_numpy(), "ind_effect_group_rand_coef": [1]}
        model = import_module("gpboost").GPModel(
            group_data=frame[["id", "rater"] if data_spec.rater_sd else ["id"]].to_numpy(),
            likelihood="bernoulli_logit",
            matrix_inversion_method="cholesky",
            num_parallel_threads=1,
            **(slope if data_spec.slope_sd else {}),
        )
        return model.fit(frame["y2"].to_numpy(np.float64), build_design_matrix(data_spec.terms, frame)[0])

    extract_output = None if data_spec.slope_sd else lambda fitted: -fitted.get_current_neg_log_likelihood()
    return PythonImplementation("gpboost", fit_gpboost, extract_output, requires="gpboost")
