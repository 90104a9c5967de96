"""A fit with its summary: computed, printed, and after separation."""

from importlib import import_module

from benchmarks.speed.data import DataSpec
from benchmarks.speed.models import (
    ARRAY_PEERS,
    DEFAULT_CATEGORY_COUNTS,
    ESTIMATORS,
    R_PEER_NAMES,
    R_PEERS,
    build_design_matrix,
    make_fit_function,
    select_slope_rows,
)
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

SLOPE_ERRORS = {
    "binary": lambda fitted: fitted.bse[1:],
    "multinomial": lambda fitted: fitted.bse[1:].T,
    "ordinal": lambda fitted: fitted.bse[: fitted.model.k_vars],
}


def iter_workloads():
    for model in ESTIMATORS:
        for row_count in (240, 4_800, 100_000):
            yield _make_summary_workload(model, DataSpec(row_count), printed=False)
        yield _make_summary_workload(model, DataSpec(1_000_000), printed=False).copy_without_peers()
        yield _make_summary_workload(model, DataSpec(240), printed=True)
    for row_count in (240, 4_800, 100_000):
        yield _make_separated_binary_workload(DataSpec(row_count, separated=True))
    yield _make_separated_binary_workload(DataSpec(1_000_000, separated=True)).copy_without_peers()
    for row_count in (240, 4_800):
        data_spec = DataSpec(row_count, separated=True)
        yield _make_separated_multinomial_workload(data_spec)
        yield _make_firth_workload(data_spec)
    for model in ("multinomial", "ordinal"):
        for row_count in (240, 4_800):
            data_spec = DataSpec(row_count, separated=True)
            yield Workload(
                f"{model} separated fit, profile intervals",
                data_spec,
                _make_skpas_implementation(model, data_spec, ["conf_low"]),
            )


def _make_skpas_implementation(model, data_spec, columns, printed=False, method="auto", **options):
    fit_model = make_fit_function(model, data_spec.terms, cluster=False, **options)  # The peers assume independence.

    def run_summary(frame):
        table = fit_model(frame).summary(method=method)
        return table, printed and str(table)

    return PythonImplementation("skpas", run_summary, lambda result: select_slope_rows(result[0])[columns].T)


def _make_summary_workload(model, data_spec, printed):
    """The outputs are the slopes' standard errors."""
    category_count, fit_model = (
        DEFAULT_CATEGORY_COUNTS[model],
        ARRAY_PEERS[model]["statsmodels"].make_fit_function(data_spec.terms, DEFAULT_CATEGORY_COUNTS[model]),
    )

    def run_statsmodels(frame):
        fitted = fit_model(frame)
        table = fitted.summary()
        return fitted, printed and str(table)

    peers = [PythonImplementation("statsmodels", run_statsmodels, lambda result: SLOPE_ERRORS[model](result[0]))]
    for name in R_PEER_NAMES[model]:
        peer = R_PEERS[name]
        fit_code = peer.format_fit_code(data_spec.terms, category_count)
        call = f"{fit_code}; {f'print({peer.summary})' if printed else peer.summary}"
        peers.append(RImplementation(name, call, peer.slopes.format("sqrt(diag(vcov(fit)))"), requires=peer.requires))
    options = {"information": "observed"} if model == "ordinal" else {}
    return Workload(
        f"{model} fit and summary" + (", printed" if printed else ""),
        data_spec,
        _make_skpas_implementation(model, data_spec, ["std_error"], printed, **options),
        peers[::-1] if model == "ordinal" else peers,
    )


def _make_firthmodels_fit(data_spec):
    def fit_model(frame):
        X, y = build_design_matrix(data_spec.terms, frame)[0][:, 1:], frame["y2"].to_numpy()
        return import_module("firthmodels").FirthLogisticRegression(max_iter=100).fit(X, y)

    return fit_model


def _format_logistf_call(data_spec, profile):
    return f"logistf(y2 ~ {data_spec.terms}, d, pl = {profile}, control = logistf.control(maxit = 100))"


def _make_firth_workload(data_spec):
    peers = [
        PythonImplementation(
            "firthmodels", _make_firthmodels_fit(data_spec), lambda fitted: fitted.coef_, requires="firthmodels"
        ),
        RImplementation("logistf", _format_logistf_call(data_spec, "FALSE"), "coef(result)[-1]", requires="logistf"),
    ]
    skpas_implementation = PythonImplementation(
        "skpas", make_fit_function("binary", data_spec.terms), lambda fitted: fitted.coef_
    )
    return Workload("binary separated fit alone", data_spec, skpas_implementation, peers)


def _make_separated_binary_workload(data_spec):
    """Each implementation computes Firth's estimates, their profile intervals and their likelihood-ratio p-values."""

    def run_firthmodels(frame):
        fitted = _make_firthmodels_fit(data_spec)(frame).lrt()
        return [fitted.coef_, *fitted.conf_int(method="pl", max_iter=100)[:-1].T]

    extract_output = "with(result, c(coefficients[-1], ci.lower[-1], ci.upper[-1]))"
    peers = [
        PythonImplementation("firthmodels", run_firthmodels, lambda result: result, requires="firthmodels"),
        RImplementation("logistf", _format_logistf_call(data_spec, "TRUE"), extract_output, requires="logistf"),
    ]
    skpas_implementation = _make_skpas_implementation("binary", data_spec, ["estimate", "conf_low", "conf_high"])
    return Workload("binary separated fit, profile intervals", data_spec, skpas_implementation, peers)


def _make_separated_multinomial_workload(data_spec):
    """brmultinom has no profile intervals, so both implementations compute Wald intervals."""
    call = f"fit <- brmultinom(y4 ~ {data_spec.terms}, d, type = 'AS_mean'); summary(fit)"
    peer = RImplementation("brmultinom", call, "t(coef(fit)[, -1])", requires="brglm2")
    skpas_implementation = _make_skpas_implementation("multinomial", data_spec, ["estimate"], method="wald")
    return Workload("multinomial separated fit, Wald intervals", data_spec, skpas_implementation, [peer])
