"""The fits and predictions of each kind of validation, for one or more models on the same rows and folds."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skpas._data.frames import Frame
from skpas._diagnostics import Diagnostic, to_diagnostic
from skpas.estimators.base import PASModel
from skpas.evaluation import bootstrap, cross_validation, optimism, subgroups
from skpas.evaluation.cross_validation import FoldPredictions
from skpas.evaluation.events import binarize_at_threshold, encode_binary_outcome, is_binary
from skpas.evaluation.introspection import find_estimators, find_formulas, is_frozen, needs_binary_target
from skpas.evaluation.parallel import TaskResult, reemit_warnings, run_tasks
from skpas.evaluation.risk_sample import RiskSample
from skpas.evaluation.splitting import count_split_clusters, is_splitter, make_folds, select_splitter_rows
from skpas.evaluation.subgroups import Subgroups
from skpas.evaluation.validation_data import CrossValidationData, prepare_data
from skpas.evaluation.validation_options import BOOTSTRAP, CROSS_VALIDATION, HOLDOUT, PREFIT, ValidationOptions
from skpas.exceptions import DataError, SkpasError
from skpas.scale import parse_score

_REFIT_BATCH_SIZE = 20


class ValidationRun(NamedTuple):
    """The predictions of each model, with an entry for each repeat of each row that every model could predict.

    Attributes
    ----------
    kind : str
        `CROSS_VALIDATION`, `PREFIT`, `BOOTSTRAP` or `HOLDOUT`.
    models, samples : dict
        By the model's name.
    rows, folds : ndarray of shape (n_entries,)
        The row of `data` and the fold of each entry.
    subgroups : Subgroups or None
        The levels of `by` or `holdout`, with a code for each entry.
    notes : list of str
        The notes on dropped rows, failed resamples and warnings.
    """

    kind: str
    models: dict[str, BaseEstimator]
    samples: dict[str, RiskSample]
    data: CrossValidationData
    rows: np.ndarray
    folds: np.ndarray
    subgroups: Subgroups | None
    event_name: str
    n_resamples: int
    options: ValidationOptions
    notes: list[str]

    def count_rows(self, mask: np.ndarray | slice = slice(None)) -> tuple[int, ...]:
        """Return the numbers of swallows, events, participants and those with an event among the entries in `mask`."""
        sample = next(iter(self.samples.values()))
        rows, clusters, events = self.rows[mask], sample.clusters[mask], sample.events[mask]
        is_identified = self.data.is_identified[rows]
        subsets = rows, rows[events], clusters[is_identified], clusters[is_identified & events]
        return tuple(len(np.unique(values)) for values in subsets)


def run_validation(models: Mapping[str, BaseEstimator], frame: Any, options: ValidationOptions) -> ValidationRun:
    """Fit and predict each model. A single model has the name ""."""
    kind, cv, holdout = options.resolve_kind(models.values()), options.cv, options.holdout
    n_resamples = options.resamples or (optimism.DEFAULT_REFITS if kind == BOOTSTRAP else bootstrap.DEFAULT_RESAMPLES)
    models = {name: _freeze_model(model) if kind == PREFIT else model for name, model in models.items()}
    datasets = prepare_data(list(models.values()), frame, options.outcome, options.participant, cv, holdout)
    data, clusters = datasets[0], datasets[0].cluster_codes
    events, event_name = _find_events(list(models.values()), data, options.at_least)
    inputs = {
        name: (model, dataset.binarize_outcome(events) if needs_binary_target(model) else dataset)
        for (name, model), dataset in zip(models.items(), datasets, strict=True)
    }
    parameter, column = ("by", options.by) if holdout is None else ("holdout", holdout)
    levels = None if column is None else subgroups.read_subgroups(Frame(frame), column, parameter, data)
    folds = np.zeros((1, len(events)), dtype=int)
    if kind == CROSS_VALIDATION:
        folds = make_folds(select_splitter_rows(cv, data), clusters, events, options.random_state, data.unit)
    elif kind == HOLDOUT and levels is not None:
        folds = _make_holdout_folds(levels, data, list(models.values()))
    minimum = cv if kind == CROSS_VALIDATION and not is_splitter(cv) else subgroups.MIN_EVENT_CLUSTERS
    subgroups.check_event_counts(events, clusters, data.unit, event_name, minimum)
    if levels is not None:
        subgroups.check_subgroup_event_counts(levels, events, clusters, data.unit, event_name)

    refits: Sequence[Any] = [None] * len(models)
    if kind == BOOTSTRAP:
        predictions, refits, notes = _run_refits(inputs, n_resamples, options)
    else:
        predictions, notes = _run_folds(inputs, folds, options)
    all_predictions = [fold for model_predictions in predictions for fold in model_predictions]
    row_mask, dropped_notes = cross_validation.find_predicted_rows(data, all_predictions, "the validation")
    subgroups.check_event_counts(
        events[row_mask], clusters[row_mask], f"{data.unit} with predictions", event_name, subgroups.MIN_EVENT_CLUSTERS
    )
    repeats, rows = np.nonzero(np.broadcast_to(row_mask, folds.shape))
    samples = {}
    for name, model_predictions, model_refits in zip(models, predictions, refits, strict=True):
        risks = cross_validation.merge_folds(model_predictions, "risks", folds)[repeats, rows]
        gains = cross_validation.merge_folds(model_predictions, "gains", folds)[repeats, rows]
        model_refits = model_refits and model_refits.select_rows(rows)
        samples[name] = RiskSample(risks, events[rows], gains, clusters[rows], model_refits)
    if levels is not None:
        levels = levels._replace(codes=levels.codes[rows])
        subgroups.check_subgroup_event_counts(levels, events[rows], clusters[rows], data.unit, event_name)
    notes = dropped_notes + notes
    return ValidationRun(
        kind, models, samples, data, rows, folds[repeats, rows], levels, event_name, n_resamples, options, notes
    )


def _freeze_model(model: BaseEstimator) -> BaseEstimator:
    if is_frozen(model) or not isinstance(model, BaseEstimator):
        return model
    check_is_fitted(model, msg='cv="prefit" validates a fitted model, so fit this %(name)s first.')
    return FrozenEstimator(model)


def _find_events(models: list[BaseEstimator], data: CrossValidationData, at_least: int | str) -> tuple[np.ndarray, str]:
    """Return the event mask and a description of the event."""
    if is_binary(data.y_true.unique_values) and data.y_true.scores is None:
        return encode_binary_outcome(data.y_true), f"{data.y.name} is true"
    estimators = [estimator for model in models for estimator in find_estimators(model)]
    schemes = [estimator._get_scheme_and_stages()[0] for estimator in estimators if isinstance(estimator, PASModel)]
    schemes = [scheme for scheme in schemes if scheme is not None] or [None]
    events = binarize_at_threshold(data.y_true, at_least, schemes[0])
    for scheme in schemes[1:] if parse_score(at_least) is None else ():
        if not np.array_equal(events, binarize_at_threshold(data.y_true, at_least, scheme)):
            message = f"at_least={at_least!r} is a different event in different schemes."
            raise DataError(message, "invalid_cut", "Pass a score.", parameter="at_least")
    return events, f"{data.y.name} ≥ {parse_score(at_least) or at_least}"


def _make_holdout_folds(levels: Subgroups, data: CrossValidationData, models: list[BaseEstimator]) -> np.ndarray:
    """Return the level codes as fold indices, if each level can be predicted from the others."""
    column, folds = levels.column, levels.codes[None]
    if len(levels.labels) < 2:
        message = f"holdout={column!r} has {len(levels.labels)} level, and needs at least 2."
        raise DataError(message, "too_few_levels", "Use cv=5 for a single site.", parameter="holdout", column=column)
    if n_split := count_split_clusters(folds, data.cluster_codes):
        message = f"{n_split} participants occur in more than one level of holdout={column!r}."
        hint = f"If identifiers restart in each level, name the combination, {[column, *data.participant_columns]}, "
        hint += "as participant and in the model."
        raise DataError(message, "split_participants", hint, parameter="holdout", column=column)
    formulas = [formula for model in models if not is_frozen(model) for formula in find_formulas(model)]
    if any(factor.get_columns((column,)) == (column,) for formula in formulas for factor in formula.named_factors):
        message = f"holdout={column!r} is a predictor, so the model has no coefficient for a level that is held out."
        raise DataError(message, "no_predictable_rows", "Remove it from the formula.", parameter="holdout")
    return folds


ModelInputs = dict[str, tuple[BaseEstimator, CrossValidationData]]


def _run_folds(
    inputs: ModelInputs, folds: np.ndarray, options: ValidationOptions
) -> tuple[list[list[FoldPredictions]], list[str]]:
    """Return the predictions of each model in each fold, and the notes on warnings."""
    n_folds = int(folds.max()) + 1
    tasks = [(name, fold) for name in inputs for fold in range(n_folds)]
    run_fold = partial(_run_fold, inputs, folds, options.random_state, options.at_least)
    results = run_tasks(run_fold, tasks, options.n_jobs, "fold")
    values = [result.value for result in results]
    predictions = [values[start : start + n_folds] for start in range(0, len(tasks), n_folds)]
    return predictions, reemit_warnings(results, "folds" if len(inputs) == 1 and n_folds > 1 else "fits")


def _run_fold(
    inputs: ModelInputs, folds: np.ndarray, seed: int, at_least: int | str, task: tuple[str, int]
) -> FoldPredictions:
    """Fit and predict the task ``(model name, fold)``, and add both to any error."""
    name, fold = task
    test_mask = cross_validation.get_test_mask(folds, fold)
    try:
        return cross_validation.fit_and_predict_fold(*inputs[name], test_mask, seed, at_least)
    except SkpasError as error:
        prefix = f"Model {name!r}: " * bool(name) + f"With fold {fold} held out: " * (not test_mask.all())
        diagnostic = to_diagnostic(error)
        raise type(error)(diagnostic.with_changes(message=prefix + diagnostic.message, fold=fold)) from None


def _run_refits(
    inputs: ModelInputs, n_refits: int, options: ValidationOptions
) -> tuple[list[list[FoldPredictions]], Sequence[Any], list[str]]:
    """Return the apparent predictions and the refits of each model, and the notes on failures and warnings."""
    seed, at_least, n_jobs = options.random_state, options.at_least, options.n_jobs
    cluster_codes = next(iter(inputs.values()))[1].cluster_codes
    counts = optimism.draw_counts(cluster_codes, n_refits, seed)
    full_fits = run_tasks(partial(_start_refits, counts, seed, at_least), list(inputs.values()), n_jobs, "fit")
    refitters, completed = zip(*(result.value for result in full_fits), strict=True)
    rows = [[predictions.get(index) for predictions in completed] for index in range(n_refits)]
    tasks = {index: (counts[index], row) for index, row in enumerate(rows) if None in row}
    results = run_tasks(
        partial(_run_remaining_refits, refitters), [*tasks.values()], n_jobs, "resample", _REFIT_BATCH_SIZE
    )
    for index, result in zip(tasks, results, strict=True):
        rows[index] = result.value
    results += [TaskResult(None, [])] * (n_refits - len(results))
    notes = reemit_warnings(full_fits, "fits to all rows") + reemit_warnings(results, "resamples")
    refits, failure_notes = optimism.collect_refits(rows, counts, cluster_codes)
    return [[refitter.apparent] for refitter in refitters], refits, failure_notes + notes


def _start_refits(
    counts: np.ndarray, seed: int, at_least: int | str, model_input: tuple[BaseEstimator, CrossValidationData]
) -> tuple[optimism.BootstrapRefitter, dict[int, FoldPredictions]]:
    refitter = optimism.BootstrapRefitter(*model_input, seed, at_least)
    return refitter, refitter.refit_together(counts)


def _run_remaining_refits(
    refitters: Sequence[optimism.BootstrapRefitter], task: tuple[np.ndarray, list[FoldPredictions | None]]
) -> list[FoldPredictions | Diagnostic]:
    """Fill in the missing predictions of the task ``(cluster counts, predictions of each model)``."""
    counts, row = task
    return [
        refitter.refit_resample(counts) if item is None else item for refitter, item in zip(refitters, row, strict=True)
    ]
