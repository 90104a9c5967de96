"""Sensitivity analysis of a model's odds ratios and information gain to the grouping of scores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from skpas._data.frames import Frame
from skpas._design.formula import parse_formula
from skpas._design.model_frame import build_model_frame
from skpas._diagnostics import Diagnostic, collect_diagnostics, to_diagnostic
from skpas._utils.validation import check_confidence_level
from skpas.estimators.base import PASModel
from skpas.evaluation import bootstrap, cross_validation
from skpas.evaluation.arguments import parse_schemes, resolve_seed, spawn_generator
from skpas.evaluation.events import ASPIRATION, binarize_at_threshold
from skpas.evaluation.introspection import flatten_pipeline
from skpas.evaluation.parallel import reemit_warnings, run_tasks
from skpas.evaluation.scheme_effects import ODDS_RATIO_COLUMNS, FullDataFit, combine_odds_ratios, fit_all_rows
from skpas.evaluation.splitting import make_folds, select_splitter_rows
from skpas.evaluation.validation_data import CrossValidationData, prepare_data
from skpas.exceptions import DataError, SkpasError
from skpas.preprocessing import PASRecoder
from skpas.scale import SCHEMES, Scheme, parse_score
from skpas.summaries import method_notes
from skpas.summaries.columns import format_odds_ratio_columns
from skpas.table import Table, format_interval, format_number, format_p
from skpas.table.formatting import MISSING_PLACEHOLDER


class SchemeComparison(Table):
    """The Table that `compare_schemes` returns.

    Attributes
    ----------
    odds_ratios : pandas.DataFrame
        A row for each `scheme`, `logit` and `term`, with `odds_ratio`, `or_low`, `or_high`, `p_value` and
        `p_adjusted`, which allows for every test of that term in the table.
    """

    odds_ratios: pd.DataFrame


def compare_schemes(
    model: BaseEstimator,
    frame: Any,
    schemes: Any,
    *,
    participant: str | Sequence[str] | bool | None = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    random_state: Any = None,
    level: float = 0.95,
) -> SchemeComparison:
    """Fit one model under each of several schemes, and tabulate its odds ratios and cross-validated information gain.

    Parameters
    ----------
    model : skpas model, or a Pipeline that ends in one
        It is cloned, and its scheme, or its `PASRecoder`'s, is replaced.
    frame : pandas.DataFrame or polars.DataFrame
        One row for each swallow, with raw scores: the formula's response, or else `pas`.
    schemes : list
        Names, or schemes in any other form.
    participant, cv, n_jobs, random_state, level
        As for `validate`. Every scheme gets the same folds.

    Returns
    -------
    Table
        A row for each `scheme`: the information gain as `estimate`, with `std_error`, `conf_low` and `conf_high`;
        `categories`, `zero_cells` and `firth`; `odds_ratio[term]`, `or_low[term]`, `or_high[term]` and `p_value[term]`
        for each slope; and `problem`, which says why anything is missing. ``.odds_ratios`` has a row for each slope,
        with `p_adjusted`, which is valid after a search over these schemes.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> model, swallows = OrdinalPAS("pas ~ consistency + (1 | id)"), datasets.make_swallows()
    >>> compare_schemes(model, swallows, ["depth", "aspiration"], random_state=0).to_frame()["categories"].tolist()
    [4, 2]
    """
    level, seed = check_confidence_level(level), resolve_seed(random_state)
    models = {name: _clone_with_scheme(model, scheme) for name, scheme in parse_schemes(schemes).items()}
    (data,) = prepare_data([model], frame, None, participant, cv)
    _check_input(model, data)
    events = binarize_at_threshold(data.y_true, ASPIRATION)
    folds = make_folds(select_splitter_rows(cv, data), data.cluster_codes, events, seed, data.unit)
    n_folds = int(folds.max()) + 1
    tasks = [(scheme_model, fold) for scheme_model in models.values() for fold in [None, *range(n_folds)]]
    results = run_tasks(partial(_run_fit, data, folds, seed, level), tasks, n_jobs, "fit")
    reemit_warnings(results, "fits")
    fits, predictions, problems = {}, {}, {}
    for index, name in enumerate(models):
        fit, *fold_results = (result.value for result in results[index * (n_folds + 1) : (index + 1) * (n_folds + 1)])
        if isinstance(fit, FullDataFit):
            fits[name] = fit
        if problem := _describe_failure(fit, fold_results):
            problems[name] = problem
        else:
            predictions[name] = fold_results
    all_folds = [fold for scheme_folds in predictions.values() for fold in scheme_folds]
    row_mask, dropped_notes = cross_validation.find_predicted_rows(data, all_folds, "the information gain")
    statistic = bootstrap.stack_statistics(
        bootstrap.make_mean_statistic(cross_validation.merge_folds(scheme_folds, "gains", folds).mean(axis=0)[row_mask])
        for scheme_folds in predictions.values()
    )
    clusters, rng = data.cluster_codes[row_mask], spawn_generator(seed, 1)
    replicates = bootstrap.draw_replicates(statistic, clusters, bootstrap.DEFAULT_RESAMPLES, rng)
    gains = bootstrap.summarize_replicates(replicates, level).set_axis(list(predictions))
    odds_ratios = combine_odds_ratios(fits)
    summary = gains.reindex(list(models), columns=bootstrap.INTERVAL_COLUMNS)
    for field, dtype in ("categories", "Int64"), ("zero_cells", "Int64"), ("firth", "boolean"):
        summary[field] = pd.Series({name: getattr(fit, field) for name, fit in fits.items()}, dtype=dtype)
    summary["problem"] = [str(problems.get(name, "")) for name in models]
    wide_rows = pd.DataFrame.from_dict({name: _to_wide_row(fit.odds_ratios) for name, fit in fits.items()}, "index")
    formula = flatten_pipeline(model)[-1].formula or "every column"
    table = SchemeComparison(
        pd.concat([summary, wide_rows], axis=1).reset_index(names="scheme"),
        title="Comparison of schemes",
        facts=[("Formula", formula), ("Folds", str(n_folds)), ("Seed", str(seed))],
        notes=_build_notes(fits, problems, data) + dropped_notes,
        display=_build_display(summary, odds_ratios, fits, level),
    )
    table.odds_ratios = odds_ratios.drop(columns="label")
    return table


def _clone_with_scheme(model: BaseEstimator, scheme: Scheme) -> BaseEstimator:
    """Clone `model`, and set `scheme` on the last PASRecoder of the response or else on the final estimator."""
    final_estimator = flatten_pipeline(model)[-1]
    if not isinstance(final_estimator, PASModel) or not hasattr(final_estimator, "scheme"):
        expected = "BinaryPAS, MultinomialPAS or OrdinalPAS, or a Pipeline that ends in one"
        message = f"model must be {expected}, not {type(final_estimator).__name__}."
        raise SkpasError(message, "unsupported_estimator", parameter="model")
    model, response = clone(model), [factor.text for factor in parse_formula(final_estimator.formula).response]
    steps = flatten_pipeline(model)
    recoders = [step for step in steps if isinstance(step, PASRecoder) and np.ravel(step.column).tolist() == response]
    (recoders or steps)[-1].set_params(scheme=scheme)
    return model


def _check_input(model: BaseEstimator, data: CrossValidationData) -> None:
    """Raise the errors that do not depend on the scheme, so that they are not reported as a problem of each one."""
    invalid_indices = (index for index, value in enumerate(data.y_true.unique_values) if parse_score(value) is None)
    if invalid_values := data.y_true.format_values(invalid_indices):
        message = f"Schemes group raw PAS scores (integers from 1 to 8), but {data.y.name!r} contains {invalid_values}."
        raise DataError(message, "invalid_score", "Pass scores, with missing-value codes as NaN.", column=data.y.name)
    flatten_pipeline(model)[-1]._build_specification()
    if isinstance(model, PASModel):
        with collect_diagnostics():  # find_predicted_rows reports the dropped rows.
            formula = parse_formula(model.formula)
            build_model_frame(
                Frame(data.X),
                data.y,
                None,
                formula,
                SCHEMES["full"],
                model.cluster,
                True,
                False,
                model._has_general_terms,
            )


def _run_fit(
    data: CrossValidationData, folds: np.ndarray, seed: int, level: float, task: tuple[BaseEstimator, int | None]
) -> FullDataFit | cross_validation.FoldPredictions | Diagnostic:
    """Run the task ``(model, fold)``, where a fold of None fits all rows. An error is returned as its diagnostic."""
    model, fold = task
    try:
        if fold is not None:
            return cross_validation.fit_and_predict_fold(model, data, cross_validation.get_test_mask(folds, fold), seed)
        return fit_all_rows(model, data, seed, level)
    except SkpasError as error:
        return error.diagnostic


def _describe_failure(fit: FullDataFit | Diagnostic, fold_results: list[Any]) -> Diagnostic | None:
    """Return the error of the full-data fit or else of the first failed fold, or None if every fit succeeded."""
    if isinstance(fit, Diagnostic):
        return _add_note_prefix("It cannot be fitted.", fit)
    if errors := [result for result in fold_results if isinstance(result, Diagnostic)]:
        prefix = f"It has no information gain, since {len(errors)} of {len(fold_results)} folds cannot be fitted."
        return _add_note_prefix(prefix, errors[0])
    return None


def _add_note_prefix(prefix: str, note: str) -> Diagnostic:
    """Prepend `prefix` to the message of `note`, and keep its code and hints."""
    diagnostic = to_diagnostic(note)
    return diagnostic.with_changes(message=f"{prefix} {diagnostic.message}")


def _format_slope_names(odds_ratios: pd.DataFrame, column: str) -> list[str]:
    pairs = zip(odds_ratios[column], odds_ratios["logit"], strict=True)
    return [name if logit == "all" else f"{name}, {logit}" for name, logit in pairs]


def _to_wide_row(odds_ratios: pd.DataFrame) -> dict[str, float]:
    rows = zip(
        _format_slope_names(odds_ratios, "term"), odds_ratios[ODDS_RATIO_COLUMNS].to_dict("records"), strict=True
    )
    return {f"{column}[{name}]": value for name, row in rows for column, value in row.items()}


def _build_display(
    summary: pd.DataFrame, odds_ratios: pd.DataFrame, fits: dict[str, FullDataFit], level: float
) -> dict[str, list[str]]:
    """Format one row per odds ratio. The scheme-level cells are in each scheme's first row."""
    interval, rows = f"({method_notes.format_confidence_level(level)} CI)", []
    for name, row in summary.iterrows():
        if (fit := fits.get(name)) is None:
            rows.append(
                [
                    name,
                    MISSING_PLACEHOLDER,
                    MISSING_PLACEHOLDER,
                    "cannot be fitted",
                    MISSING_PLACEHOLDER,
                    MISSING_PLACEHOLDER,
                    MISSING_PLACEHOLDER,
                ]
            )
            continue
        gain = format_interval(row["estimate"], row["conf_low"], row["conf_high"], partial(format_number, digits=3))
        scheme_cells = [f"{name}{' (Firth)' * fit.firth}", gain, str(fit.zero_cells)]
        effects = odds_ratios[odds_ratios["scheme"] == name]
        cells = format_odds_ratio_columns({key: effects[key].to_numpy() for key in ODDS_RATIO_COLUMNS}, level)
        adjusted_cells = map(format_p, effects["p_adjusted"])
        slopes = list(zip(_format_slope_names(effects, "label"), *cells.values(), adjusted_cells, strict=True))
        slopes = slopes or [(MISSING_PLACEHOLDER,) * 4]
        rows += [[*(scheme_cells if index == 0 else [""] * 3), *slope] for index, slope in enumerate(slopes)]
    headings = ["Scheme", f"Information gain {interval}", "Zero cells", "Term", f"OR {interval}", "p", "Adjusted p"]
    return dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))


def _build_notes(fits: dict[str, FullDataFit], problems: dict[str, Diagnostic], data: CrossValidationData) -> list[str]:
    """Return the table notes. A note that applies to only some schemes is prefixed with their names."""
    notes = [
        "Adjusted p allows for having tried all these schemes on that term (single-step max-T), so it stays valid "
        "for a scheme chosen from this table. The other p-values and the intervals of such a scheme are exploratory.",
        "Information gain is how much better than base rates held-out swallows were predicted, in nats per swallow; 0 "
        f"is no better. It leans to finer schemes. Its interval is from {bootstrap.DEFAULT_RESAMPLES} bootstrap "
        f"resamples of {data.unit}. Odds ratios and zero cells are from all the data.",
        data.participant_note,
    ]
    schemes_by_note = defaultdict(list)
    for name, fit in fits.items():
        for note in fit.notes:
            schemes_by_note[note].append(name)
    for note, names in schemes_by_note.items():
        notes.append(note if len(names) == len(fits) else _add_note_prefix(f"{', '.join(names)}:", note))
    if any(fit.firth for fit in fits.values()):
        notes.append("A scheme marked (Firth) was fitted with Firth's penalty, which keeps separated estimates finite.")
    return notes + [_add_note_prefix(f"{name}:", problem) for name, problem in problems.items()]
