"""Risk ratios, risk intervals, residuals, simulation, conditional predictions, and saved models."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

import skpas
from benchmarks.speed.data import DataSpec
from benchmarks.speed.r_runner import RImplementation
from benchmarks.speed.workload import PythonImplementation, Workload

ROW_COUNTS, COMPARED_ROW_COUNT = (240, 100_000), 100


def iter_workloads():
    for row_count in ROW_COUNTS:
        data_spec = DataSpec(row_count)
        yield _make_risk_interval_workload(data_spec)
        yield _make_risk_ratio_workload(data_spec)
        yield _make_persistence_workload(data_spec)
        yield _make_residual_workload(data_spec)
        yield Workload(
            "binary to_statsmodels", data_spec, _make_implementation(data_spec, lambda model, _: model.to_statsmodels())
        )
    for make_workload in (_make_risk_interval_workload, _make_residual_workload, _make_persistence_workload):
        yield make_workload(DataSpec(1_000_000)).copy_without_peers()
    for row_count in (240, 24_000):
        yield from _iter_mixed_workloads(DataSpec(row_count, sd=1.0, slope_sd=0.7))


def _make_implementation(data_spec, call, extract_output=None, random_terms=""):
    """Return the implementation that times `call(model, frame)` on a binary model that is already fitted."""

    def fit_model(frame):
        model = skpas.BinaryPAS(f"pas ~ {data_spec.terms}{random_terms}", scheme="unsafe", cluster=False)
        return model.fit(frame), frame

    return PythonImplementation("skpas", lambda call_input: call(*call_input), extract_output, fit_model)


def _make_statsmodels_peer(data_spec, call, extract_output):
    def fit_model(frame):
        from statsmodels.formula.api import logit

        return logit(f"y2 ~ {data_spec.terms}", frame).fit(disp=False), frame

    return PythonImplementation("statsmodels", lambda call_input: call(*call_input), extract_output, fit_model)


def _make_risk_interval_workload(data_spec):
    """The peers compute their covariance as they fit, and skpas on first use. It is timed for no program."""

    def fit_with_covariance(frame):
        model, _ = implementation.prepare(frame)
        model.predict_risk_interval(frame.head(1), 3)
        return model, frame

    def extract_limits(limits):
        return np.asarray(limits)[:COMPARED_ROW_COUNT, -2:].T

    implementation = _make_implementation(
        data_spec, lambda model, frame: model.predict_risk_interval(frame, 3), extract_limits
    )
    peers = [
        _make_statsmodels_peer(
            data_spec, lambda fit, frame: expit(fit.get_prediction(frame, which="linear").conf_int()), extract_limits
        ),
        RImplementation(
            "glm",
            "p <- predict(fit, d, se.fit = TRUE); plogis(p$fit + outer(p$se.fit, qnorm(c(0.025, 0.975))))",
            f"result[1:{COMPARED_ROW_COUNT}, ]",
            f"fit <- glm(y2 ~ {data_spec.terms}, binomial, d)",
        ),
    ]
    return Workload(
        "binary predict_risk_interval", data_spec, replace(implementation, prepare=fit_with_covariance), peers
    )


def _make_residual_workload(data_spec):
    """With two categories, the probability-scale residual is the response residual."""

    def extract_residuals(residuals):
        return np.asarray(residuals)[:COMPARED_ROW_COUNT]

    implementation = _make_implementation(
        data_spec, lambda model, frame: model.compute_residuals(frame), extract_residuals
    )
    peers = [
        _make_statsmodels_peer(data_spec, lambda fit, frame: frame["y2"] - fit.predict(frame), extract_residuals),
        RImplementation(
            "glm",
            "(d$y2 == '1') - predict(fit, d, type = 'response')",
            f"result[1:{COMPARED_ROW_COUNT}]",
            f"fit <- glm(y2 ~ {data_spec.terms}, binomial, d)",
        ),
    ]
    return Workload("binary residuals", data_spec, implementation, peers)


def _make_risk_ratio_workload(data_spec):
    implementation = _make_implementation(
        data_spec,
        lambda model, _: model.contrasts("f1", at_least=3, measure="ratio"),
        lambda table: table.to_frame()["estimate"],
    )
    peers = []
    if data_spec.row_count == ROW_COUNTS[0]:  # emmeans' counterfactual grid needs memory quadratic in the rows.
        call = "summary(pairs(regrid(emmeans(fit, 'f1', counterfactuals = 'f1'), 'log'), reverse = TRUE))"
        fit_code = f"fit <- glm(y2 ~ {data_spec.terms}, binomial, d)"
        peers.append(RImplementation("emmeans", call, "result$estimate", fit_code, "emmeans"))
    return Workload("binary contrasts, risk ratio", data_spec, implementation, peers)


def _make_persistence_workload(data_spec):
    """The peer's pickle omits the training data too, but is not validated on loading."""

    def save_and_load(model, _):
        with tempfile.TemporaryDirectory() as directory:
            skpas.save_model(model, path := Path(directory) / "model.json")
            return skpas.load_model(path)

    def save_and_load_pickle(fit, _):
        with tempfile.TemporaryDirectory() as directory:
            fit.save(path := str(Path(directory) / "model.pickle"), remove_data=True)
            return type(fit).load(path)

    implementation = _make_implementation(data_spec, save_and_load, lambda model: model.coef_[0])
    peer = _make_statsmodels_peer(data_spec, save_and_load_pickle, lambda fit: np.asarray(fit.params)[1:])
    return Workload("binary save and load", data_spec, implementation, [peer])


def _iter_mixed_workloads(data_spec):
    random_terms = " + (1 + x1 | id)"
    fit_code = f"fit <- glmer(y2 ~ {data_spec.terms}{random_terms}, d, binomial, nAGQ = 0)"
    for name, call, r_code in [
        ("simulation", lambda model, frame: model.simulate_scores(frame, 0), "simulate(fit)"),
        ("random_effects", lambda model, frame: model.random_effects(frame), "as.data.frame(ranef(fit))"),
        ("history", lambda model, frame: model.predict_risk(frame, 3, history=frame), None),
    ]:
        peers = [RImplementation("glmer", r_code, None, fit_code, "lme4")] if r_code else []
        yield Workload(
            f"binary slope {name}", data_spec, _make_implementation(data_spec, call, None, random_terms), peers
        )
