"""Random intercepts, cluster-robust errors, and the other models of an ordered score."""

import numpy as np
from statsmodels.discrete.discrete_model import Logit

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import (
    DEFAULT_CATEGORY_COUNTS,
    R_PEERS,
    build_design_matrix,
    make_fit_function,
    select_slope_rows,
)
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

# The peers keep their default, Laplace's approximation, which is faster and less accurate than skpas's quadrature.
LAPLACE_TOLERANCE = 0.05
MIXED_MODEL_PEERS = {
    "binary": [
        ("glmmTMB", "glmmTMB({}, d, binomial)", "c(fixef(result)$cond[-1], sqrt(VarCorr(result)$cond$id))", "glmmTMB"),
        ("glmer", "glmer({}, d, binomial)", "c(fixef(result)[-1], result@theta)", "lme4"),
    ],
    "ordinal": [("clmm", "clmm({}, data = d)", "c(result$beta, result$ST$id)", "ordinal")],
    "multinomial": [],
}


def iter_workloads():
    for model in MIXED_MODEL_PEERS:
        for row_count in (240, 2_400, 10_000, 100_000):
            yield _make_mixed_workload(model, DataSpec(row_count, sd=1))
    yield _make_mixed_workload("ordinal", DataSpec(1_000_000, sd=1))
    for make_workload in (
        _make_binary_cluster_workload,
        _make_ordinal_cluster_workload,
        _make_adjacent_workload,
        _make_nonproportional_workload,
        _make_sequential_workload,
    ):
        for row_count in (2_400, 100_000, 1_000_000):
            workload = make_workload(DataSpec(row_count))
            yield workload if row_count == 2_400 else workload.copy_without_peers()


def _make_mixed_workload(model, data_spec):
    terms = f"{data_spec.terms} + (1 | id)"
    category_count = (
        3 if model == "multinomial" else DEFAULT_CATEGORY_COUNTS[model]
    )  # Each adds a dimension to the integral.
    formula = f"y{category_count} ~ {terms}"
    peers = [
        RImplementation(peer, call.format(formula), extract_output, requires=requires)
        for peer, call, extract_output, requires in MIXED_MODEL_PEERS[model]
    ]
    skpas_implementation = PythonImplementation(
        "skpas", make_fit_function(model, terms, category_count), lambda fitted: np.append(fitted.coef_, fitted.sd_)
    )
    peers = peers if data_spec.row_count <= 2_400 else []
    name = f"{model} random intercept" + (f", {category_count} categories" if category_count > 2 else "")
    return Workload(name, data_spec, skpas_implementation, peers, target=10, tolerance=LAPLACE_TOLERANCE)


def _make_cluster_workload(model, name, data_spec):
    """skpas computes standard errors lazily, so its timed call includes summary()."""
    fit, peer = make_fit_function(model, data_spec.terms, cluster="id", small_sample=False), R_PEERS[name]
    skpas_implementation = PythonImplementation(
        "skpas", lambda frame: fit(frame).summary(), lambda table: select_slope_rows(table)["std_error"]
    )
    fit_code = peer.format_fit_code(data_spec.terms, DEFAULT_CATEGORY_COUNTS[model])
    call = f"{fit_code}; sqrt(diag(vcovCL(fit, d$id, type = 'HC0')))"
    r_peer = RImplementation(
        f"{name} + vcovCL", call, peer.slopes.format("result"), requires=f"{peer.requires} sandwich"
    )
    return Workload(f"{model} fit with cluster errors", data_spec, skpas_implementation, [r_peer])


def _make_binary_cluster_workload(data_spec):
    def run_statsmodels(frame):
        model = Logit(frame["y2"].to_numpy(), build_design_matrix(data_spec.terms, frame)[0], check_rank=False)
        return model.fit(disp=False, cov_type="cluster", cov_kwds={"groups": frame["id"].to_numpy()}).bse

    workload = _make_cluster_workload("binary", "glm", data_spec)
    workload.peers.append(PythonImplementation("statsmodels", run_statsmodels, lambda errors: errors[1:]))
    return workload


def _make_ordinal_cluster_workload(data_spec):
    return _make_cluster_workload("ordinal", "clm", data_spec)


def _make_likelihood_workload(name, data_spec, fit, peer, call, requires):
    skpas_implementation = PythonImplementation("skpas", fit, lambda fitted: fitted.log_likelihood_)
    return Workload(
        name,
        data_spec,
        skpas_implementation,
        [RImplementation(peer, call, "logLik(result)", requires=requires)],
        tolerance=1e-6,
    )


def _make_adjacent_workload(data_spec):
    call = f"vglm(ordered(y4) ~ {data_spec.terms}, acat(parallel = TRUE), d)"
    fit = make_fit_function("ordinal", data_spec.terms, logits="adjacent")
    return _make_likelihood_workload("adjacent-logit fit", data_spec, fit, "vglm", call, "VGAM")


def _make_nonproportional_workload(data_spec):
    call = f"clm(y4 ~ {data_spec.terms} - f2, nominal = ~f2, data = d)"
    fit = make_fit_function("ordinal", data_spec.terms, nonproportional=["f2"])
    return _make_likelihood_workload("partial proportional odds fit", data_spec, fit, "clm", call, "ordinal")


def _make_sequential_workload(data_spec):
    stages = [("pas > 1", "TRUE"), ("pas > 5", "pas > 1"), ("pas > 7", "pas > 5")]
    fits = ", ".join(f"glm({event} ~ {data_spec.terms}, binomial, d, subset = {at_risk})" for event, at_risk in stages)
    peer = RImplementation("glm, once a stage", f"list({fits})", "sapply(result, coef)[-1, ]")
    skpas_implementation = PythonImplementation(
        "skpas", lambda frame: skpas.SequentialPAS(f"pas ~ {data_spec.terms}").fit(frame), lambda fit: fit.coef_
    )
    return Workload("sequential fit", data_spec, skpas_implementation, [peer])
