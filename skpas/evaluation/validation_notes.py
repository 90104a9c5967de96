"""The notes under the tables of `validate` and `compare_classifiers`."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from skpas._diagnostics import Diagnostic
from skpas.evaluation import calibration, optimism
from skpas.evaluation.introspection import find_estimators, find_inner_searches, has_multiple_imputation, is_frozen
from skpas.evaluation.validation_options import BOOTSTRAP, CROSS_VALIDATION, HOLDOUT, PREFIT
from skpas.evaluation.validation_run import ValidationRun
from skpas.table import format_number

MIN_EVENT_CLUSTERS = 20
"""If fewer clusters than this have an event, a note says that the intervals may be too narrow."""

format_metric = partial(format_number, digits=3)


def build_notes(run: ValidationRun, metrics: pd.DataFrame) -> list[str]:
    """Return the notes on the method, on the rows of `metrics`, and on the fits."""
    return [_describe_method(run), *_describe_metrics(run), *_build_caveats(run, metrics), *run.notes]


def _describe_method(run: ValidationRun) -> Diagnostic:
    method = {
        CROSS_VALIDATION: "Each risk is from a fit to the other folds.",
        PREFIT: f"Nothing was refitted. This is an external validation only if these {run.data.unit} are new to the "
        "model: on its training data the figures are too good.",
        BOOTSTRAP: f"Each estimate is the apparent value, from the fit to all rows, less its optimism: how much better "
        f"a refit does on its own resample of {run.data.unit} than on the original rows, on average.",
        HOLDOUT: f"Each level of {run.subgroups and run.subgroups.column!r} is predicted by a fit to the other levels.",
    }[run.kind]
    if any(map(has_multiple_imputation, run.models.values())):
        method += " To predict an incomplete row, its predictors are imputed from those of all rows, without any score."
    return run.data.participant_note.with_changes(message=f"{method} {run.data.participant_note.message}")


def _describe_metrics(run: ValidationRun) -> list[str]:
    events = next(iter(run.samples.values())).events
    notes = [
        "AUC is 0.5 by chance and 1 at best. Brier is the mean squared error of the risks: always giving the overall "
        f"rate scores {format_metric(float(events.var()))}. The calibration intercept (with the slope held at 1) is "
        "ideally 0 and observed/expected 1, and above that risks are too low. The slope is ideally 1, and below that "
        "risks are too extreme. Information gain is for the whole outcome, in nats per swallow, and 0 is no better "
        "than base rates."
    ]
    if run.options.threshold is not None:
        notes.append(
            "PPV is the share of positives that are events, and NPV the share of negatives that are not. Net benefit "
            "is true positives less false positives weighted by the threshold's odds, per swallow."
        )
    return [*notes, describe_intervals(run.kind, run.n_resamples, run.data.unit)]


def describe_intervals(kind: str, n_resamples: int, unit: str) -> str:
    text = f"Intervals are percentiles of {n_resamples} bootstrap resamples of {unit}"
    if kind == PREFIT:
        return f"{text}."
    text += ", shifted by the optimism" * (kind == BOOTSTRAP)
    return f"{text}. They hold the risks fixed, so they leave out the variation that refitting would add."


def _build_caveats(run: ValidationRun, metrics: pd.DataFrame) -> list[str]:
    """Return the notes on the reliability of the intervals, and on what was refitted."""
    caveats, unit = {}, run.data.unit
    masks = [run.subgroups.codes == index for index in range(len(run.subgroups.labels))] if run.subgroups else []
    if (count := min(run.count_rows(mask)[3] for mask in masks or [slice(None)])) < MIN_EVENT_CLUSTERS:
        scope = " in one level" * bool(masks)
        caveats["few_events"] = f"Only {count} {unit}{scope} have an event, so the intervals may be too narrow."
    if names := ", ".join(metrics.loc[metrics["conf_low"].isna(), "metric"].unique()):
        caveats["no_interval"] = f"Resampling cannot show the uncertainty of {names}, so there is no interval."
    undefined_counts = metrics.groupby("metric", sort=False)["n_undefined"].sum().items()
    if counts := ", ".join(f"{name}: {count}" for name, count in undefined_counts if count):
        caveats["undefined_resamples"] = f"Resamples in which a metric has no value are left out of it ({counts})."
    risks = np.concatenate([sample.risks for sample in run.samples.values()])
    if n_clipped := np.count_nonzero(np.minimum(risks, 1 - risks) < calibration.MIN_RISK):
        caveats["clipped_risks"] = (
            f"{n_clipped} risks are 0 or 1, or nearly. Calibration takes them to be {calibration.MIN_RISK:g} from "
            "that, and depends on this choice."
        )
    if run.subgroups and (n_missing := len(np.unique(run.rows[run.subgroups.codes < 0]))):
        caveats["missing_level"] = f"{n_missing} swallows have no {run.subgroups.column!r}, and count only in all."
    notes: list[str] = [Diagnostic(message, code, severity="warning") for code, message in caveats.items()]
    return notes if run.kind == PREFIT else notes + _describe_refitting(run)


def _describe_refitting(run: ValidationRun) -> list[str]:
    notes: list[str] = []
    estimators = {name: find_estimators(model, include_frozen=False) for name, model in run.models.items()}
    if any(map(find_inner_searches, run.models.values())):
        message = "The inner search was run again in each fit, on folds that keep participants whole."
        notes.append(Diagnostic(message, "nested_search"))
    for name, nested in estimators.items():
        subject, sample = f"Model {name!r}" if name else "The model", run.samples[name]
        if any(isinstance(estimator, FrozenEstimator) for estimator in nested):
            state = "is frozen, and" if is_frozen(nested[0]) else "has a frozen part, which"
            message = f"{subject} {state} was not refitted. Its figures are too good if it was trained on these rows."
            notes.append(Diagnostic(message, "frozen_estimator", severity="warning"))
        elif hasattr(nested[0], "classes_"):
            message = f"{subject} was fitted again, so these figures are not those of its present coefficients."
            notes.append(Diagnostic(message, "refitted_model", 'To validate those on new data, pass cv="prefit".'))
        if sample.refits is not None:
            auc = format_metric(optimism.check_out_of_bag_auc(sample))
            message = f"{subject} has a mean AUC of {auc} in the rows that a resample lacks, which is pessimistic."
            notes.append(Diagnostic(message, "out_of_bag_auc"))
            if n_refits := np.count_nonzero(~sample.refits.is_predicted.all(axis=1)):
                message = f"{subject} lacks a level in {n_refits} refits, which are evaluated without its rows."
                notes.append(Diagnostic(message, "incomplete_refits", n_refits=n_refits))
    return notes
