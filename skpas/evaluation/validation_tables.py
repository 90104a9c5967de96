"""The metrics, title and facts that `validate` and `compare_classifiers` share."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skpas._utils.text import format_level
from skpas.evaluation import bootstrap
from skpas.evaluation.risk_sample import METRICS, THRESHOLD_METRICS, make_metrics_statistic
from skpas.evaluation.validation_notes import build_notes, format_metric
from skpas.evaluation.validation_options import BOOTSTRAP, CROSS_VALIDATION, HOLDOUT, PREFIT
from skpas.evaluation.validation_run import ValidationRun
from skpas.exceptions import DataError
from skpas.summaries.method_notes import format_confidence_level
from skpas.table import format_interval

TITLES = {
    CROSS_VALIDATION: "Cross-validated risks",
    PREFIT: "Risks of a fitted model, without refitting",
    BOOTSTRAP: "Optimism-corrected risks",
    HOLDOUT: "Internal-external validation of risks",
}
DIFFERENCE_COLUMNS = ["difference", "difference_low", "difference_high"]
_RESERVED_COLUMNS = {"model", "metric", "apparent", "optimism", *bootstrap.INTERVAL_COLUMNS, *DIFFERENCE_COLUMNS}
_METRIC_BOUNDS = dict.fromkeys(["AUC", "Brier", "sensitivity", "specificity", "PPV", "NPV"], (0.0, 1.0))


def _estimate_metrics(run: ValidationRun) -> pd.DataFrame:
    """Return a row for each `level`, `model` and `metric`, with paired differences from the first model.

    `level` is -1 for all rows, and otherwise an index into the labels of the subgroups.
    """
    threshold, level = run.options.threshold, run.options.level
    names, blocks = METRICS + THRESHOLD_METRICS * (threshold is not None), []
    factory = partial(make_metrics_statistic, threshold)
    lower, upper = np.array([_METRIC_BOUNDS.get(name, (-np.inf, np.inf)) for name in names]).T
    for index in range(-1, len(run.subgroups.labels) if run.subgroups else 0):
        reference = None
        for name, sample in run.samples.items():
            if run.subgroups and index >= 0:
                sample = sample.select_rows(np.flatnonzero(run.subgroups.codes == index))
            replicates = sample.draw_replicates(factory, run.n_resamples, run.options.random_state)
            values = replicates.values.clip(lower, upper)
            block = bootstrap.summarize_replicates(values, level)
            if reference is None:
                reference = values
            else:
                with np.errstate(invalid="ignore"):
                    differences = bootstrap.summarize_replicates(values - reference, level)
                block[DIFFERENCE_COLUMNS] = differences[["estimate", "conf_low", "conf_high"]].to_numpy()
            block["n_undefined"] += replicates.n_undefined_refits
            labels = {"level": index, "model": name, "metric": names}
            blocks.append(block.assign(**labels, apparent=replicates.apparent, optimism=replicates.optimism))
    return pd.concat(blocks, ignore_index=True)


def build_table_arguments(run: ValidationRun) -> dict[str, Any]:
    """Estimate the metrics, and return the arguments of their `Table`."""
    metrics, level = _estimate_metrics(run), run.options.level
    is_comparison, interval = len(run.models) > 1, f"({format_confidence_level(level)} CI)"
    data = metrics[["model"] * is_comparison + ["metric", *bootstrap.INTERVAL_COLUMNS]].copy()
    display = {name.capitalize(): metrics[name].tolist() for name in ["model"] * is_comparison + ["metric"]}
    if run.kind == BOOTSTRAP:
        for name in "apparent", "optimism":
            data[name], display[name.capitalize()] = metrics[name], list(map(format_metric, metrics[name]))
    display[f"Estimate {interval}"] = format_intervals(metrics[["estimate", "conf_low", "conf_high"]])
    if is_comparison:
        data[DIFFERENCE_COLUMNS] = metrics[DIFFERENCE_COLUMNS]
        display[f"Difference {interval}"] = format_intervals(metrics[DIFFERENCE_COLUMNS])
    if run.subgroups:
        column, _, labels = run.subgroups
        if column in _RESERVED_COLUMNS or column in display:
            message = f"The table has its own column {column!r}. Rename that column of the frame."
            raise DataError(message, "duplicate_column", column=column)
        labels = [*labels, "all levels" if "all" in labels else "all"]
        data.insert(0, column, pd.Series([labels[index] for index in metrics["level"]], dtype=object))
        display = {column: list(map(format_level, data[column]))} | display
    return {
        "data": data,
        "title": TITLES[run.kind],
        "facts": _build_facts(run),
        "notes": build_notes(run, metrics),
        "display": display,
        "metadata": {"validation": run.kind, "confidence_level": level, "n_swallows": run.count_rows()[0]},
    }


def format_intervals(columns: pd.DataFrame) -> list[str]:
    """Format each row of the columns estimate, lower limit and upper limit."""
    return [format_interval(value, low, high, format_metric) for value, low, high in columns.to_numpy()]


def _build_facts(run: ValidationRun) -> list[tuple[str, str]]:
    n_rows, n_events, n_clusters, n_event_clusters = run.count_rows()
    facts = [("Event", run.event_name), ("Swallows", f"{n_rows}, of which {n_events} are events")]
    if run.data.participant_columns:
        facts.append(("Participants", f"{n_clusters}, of whom {n_event_clusters} have an event"))
    for index, label in enumerate(run.subgroups.labels if run.subgroups else ()):
        assert run.subgroups is not None
        n_rows, n_events, n_clusters, _ = run.count_rows(run.subgroups.codes == index)
        source = f", from {n_clusters} participants" * bool(run.data.participant_columns)
        facts.append(
            (f"{run.subgroups.column} = {format_level(label)}", f"{n_events} events in {n_rows} swallows{source}")
        )
    if run.options.threshold is not None:
        facts.append(("Positive", f"a risk of {run.options.threshold:g} or more"))
    if run.kind == CROSS_VALIDATION:
        facts.append(("Folds", str(run.folds.max() + 1)))
    return [*facts, ("Seed", str(run.options.random_state))]
