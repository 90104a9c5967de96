"""The estimator that imputes missing predictors, fits a model to each copy, and pools the fits."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from skpas._data.frames import Frame
from skpas._data.missing import RowError
from skpas._data.sklearn_inputs import get_feature_attributes
from skpas._data.variables import Variable
from skpas._design.formula import FactorExpression, parse_formula
from skpas._design.model_frame import ModelInputs, read_model_inputs, read_predictors
from skpas._design.prediction_data import encode_prediction_data
from skpas._diagnostics import Diagnostic, collect_diagnostics, select_diagnostics
from skpas._model.prediction import compute_category_probabilities
from skpas._utils.text import format_count, format_list
from skpas._utils.validation import check_integer, check_parameter
from skpas.estimators.base import PASModel
from skpas.evaluation.arguments import resolve_seed, spawn_generator
from skpas.evaluation.parallel import TaskResult, reemit_warnings, run_tasks
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError, warn
from skpas.imputation.chained_equations import draw_source_rows
from skpas.imputation.combination import add_notes
from skpas.imputation.imputation_data import ImputationData, IncompleteVariable, build_imputation_data
from skpas.imputation.pooled_model import PooledMethods

MAX_IMPUTATIONS = 1000


class MultipleImputation(PooledMethods, ClassifierMixin, BaseEstimator):
    """Impute missing predictors several times, fit `model` to each copy, and pool the fits by Rubin's rules.

    Values are assumed to be missing at random, given the scores, the other predictors and `auxiliary`. A variable that
    varies within no participant is imputed once for each participant. Rows without a score or an identifier are left
    out. If no predictor is missing, `model` is fitted once and the tables are its own.

    Parameters
    ----------
    model : BinaryPAS, OrdinalPAS, MultinomialPAS or SequentialPAS
    n_imputations : int
    auxiliary : str or list of str, optional
        Columns outside the model that predict the missing values, or which values are missing. They may be incomplete.
    random_state : int or Generator, optional
    n_jobs : int, optional
        The number of processes. Results do not depend on it.

    Attributes
    ----------
    estimators_ : list
        The model that was fitted to each copy.
    imputed_counts_ : dict of str to int
        The number of cells that were imputed in each predictor.
    seed_ : int
        The seed that `random_state` gave.
    coef_ : ndarray
        The mean of the fits' coefficients. ``thresholds_``, ``intercept_`` and ``sd_`` are means too.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> swallows.loc[::10, "consistency"] = None
    >>> fitted = MultipleImputation(OrdinalPAS("category ~ group + consistency"), random_state=0).fit(swallows)
    >>> fitted.imputed_counts_
    {'consistency': 16}
    """

    def __init__(
        self,
        model: PASModel,
        n_imputations: int = 20,
        auxiliary: str | Sequence[str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model, self.n_imputations, self.auxiliary = model, n_imputations, auxiliary
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: None = None) -> Self:
        """Impute, fit and pool. X is a DataFrame with one row for each swallow, and `y` is as in `OrdinalPAS.fit`."""
        check_parameter("model", self.model, isinstance(self.model, PASModel), "a skpas model such as OrdinalPAS(...)")
        n_imputations = check_integer("n_imputations", self.n_imputations, 2, MAX_IMPUTATIONS)
        model, frame, seed = clone(self.model), Frame(X), resolve_seed(self.random_state)
        inputs = _read_inputs(model, frame, y)
        if inputs.counts is not None or sample_weight is not None:
            message = "Imputation takes no sample_weight or count columns: a row's swallows would share one draw."
            raise DataError(message, "unsupported_counts", "Pass one row for each swallow.")
        specification, formula = model._build_specification(), parse_formula(model.formula)
        is_proportional = specification.is_ordinal and not specification.nonproportional
        auxiliary = _read_auxiliary(self.auxiliary, frame, inputs, formula.response)
        if (data := build_imputation_data(inputs, frame.names, auxiliary, is_proportional)) is None:
            self._set_fitted_attributes([model.fit(X, y)], imputed_counts_={}, seed_=seed)
            return self
        variables = [variable for variable in data.incomplete if variable.name in inputs.variables]
        counts = {v.name: count for v in variables if (count := int(np.isnan(v.values).sum()))}
        results = _fit_imputations(model, frame, y, data, seed, n_imputations if counts else 1, self.n_jobs)
        for diagnostic in select_diagnostics(results[0].diagnostics, "dropped_rows"):
            warn(diagnostic, DroppedRowsWarning)
        reemit_warnings(results, "imputations")
        notes = _describe_imputation(data, variables, list(auxiliary), seed)
        self._set_fitted_attributes([result.value for result in results], notes, imputed_counts_=counts, seed_=seed)
        return self

    def _predict_incomplete_rows(self, X: Any, y: Any) -> tuple[np.ndarray, list[RowError]]:
        """Return the category probabilities, averaged over imputations of X, and the rows that cannot be predicted.

        The imputations use the predictors in X only: not the values of `y`, nor `auxiliary`, which may depend on them.
        """
        frame, total, row_errors = Frame(X), np.zeros(1), []
        data = build_imputation_data(_read_inputs(self.model, frame, y), frame.names, {}, True)
        data = data and replace(data, outcomes=np.zeros((len(data.rows), 1)))
        for index, model in zip(range(self.n_imputations), cycle(self.estimators_)):
            imputed = _ImputedFrame(frame, data, spawn_generator(self.seed_, index, 1)) if data else frame
            prediction_data = encode_prediction_data(model.result_.encoder, imputed)
            total = total + compute_category_probabilities(model.result_, prediction_data)
            row_errors += prediction_data.row_errors
        if data and len(data.rows) < len(frame):
            row_errors.append(RowError(~np.isin(np.arange(len(frame)), data.rows), "a grouping column is missing"))
        return total / self.n_imputations, row_errors


def _read_inputs(model: PASModel, frame: Frame, y: Any) -> ModelInputs:
    formula, scheme = parse_formula(model.formula), model._get_scheme_and_stages()[0]
    inputs = read_model_inputs(frame, y, None, formula, scheme, model.cluster, model._is_ordinal)
    if inputs.participant_error:
        raise DataError(inputs.participant_error)
    return inputs


class _ImputedFrame(Frame):
    """A frame whose incomplete columns take their values from other rows, and so keep their dtype and levels.

    Rows without a score hold an arbitrary known value, so that they are reported as missing only their score.
    """

    def __init__(self, frame: Frame, data: ImputationData, rng: np.random.Generator) -> None:
        super().__init__(frame.data)
        self._rows, self._source_rows = data.rows, draw_source_rows(data, rng)

    def get_column(self, name: str) -> Any:
        if (source_rows := self._source_rows.get(name)) is None:
            return super().get_column(name)
        indices = np.full(len(self), source_rows[0])
        indices[self._rows] = source_rows
        return super().get_column(name)[indices]


def _fit_imputations(
    model: PASModel, frame: Frame, y: Any, data: ImputationData, seed: int, n_imputations: int, n_jobs: int | None
) -> list[TaskResult]:
    """Fit every copy with the first one's transform states, and with Firth's penalty if any copy needs it."""
    with collect_diagnostics():
        first = _fit_copy(model, frame, y, data, seed, None, 0)
    states = {factor.expression.text: factor.states for factor in first.result_.encoder.factors}
    indices = range(n_imputations)
    results = run_tasks(partial(_fit_copy, model, frame, y, data, seed, states), indices, n_jobs, "imputation")
    if len({tuple(submodel.firth for submodel in result.value.result_.submodels) for result in results}) == 1:
        return results
    separations = [note for result in results for note in select_diagnostics(result.diagnostics, "separation")]
    message = f"In {len(separations)} of {n_imputations} imputations: {separations[0].message}"
    warn(note := separations[0].with_changes(message=message, hint="Every imputation uses Firth's penalty."))
    model = clone(model).set_params(firth=True)
    results = run_tasks(partial(_fit_copy, model, frame, y, data, seed, states), indices, n_jobs, "imputation")
    results[0].value.result_ = add_notes(results[0].value.result_, [note])
    return results


def _fit_copy(
    model: PASModel, frame: Frame, y: Any, data: ImputationData, seed: int, states: Any, index: int
) -> PASModel:
    imputed = _ImputedFrame(frame, data, spawn_generator(seed, index))
    imputed.transform_states, fitted = states, copy(model)
    fitted._set_fitted_attributes(model._fit_frame(imputed, y), get_feature_attributes(frame))
    return fitted


def _read_auxiliary(
    auxiliary: Any, frame: Frame, inputs: ModelInputs, response: tuple[FactorExpression, ...]
) -> dict[str, tuple[Variable, np.ndarray]]:
    names = [auxiliary] if isinstance(auxiliary, str) else [] if auxiliary is None else auxiliary
    is_valid = np.ndim(names) == 1 and all(isinstance(name, str) for name in names)
    check_parameter("auxiliary", auxiliary, is_valid, "a column name or a list of them")
    reserved = {name for factor in response for name in factor.get_columns(frame.names)}
    reserved.update(*inputs.groupings.codes, inputs.detected.columns if inputs.detected else ())
    names = [name for name in names if name not in inputs.variables]
    if conflicts := [name for name in names if name in reserved]:
        message = f"auxiliary has {conflicts[0]!r}, which imputation already uses as the response or an identifier."
        raise SkpasError(message, "invalid_parameter", "Remove it.", parameter="auxiliary")
    variables, values = read_predictors(frame, (tuple(map(FactorExpression, names)),))
    return {name: (variable, values[name]) for name, variable in variables.items()}


def _describe_imputation(
    data: ImputationData, variables: list[IncompleteVariable], auxiliary: list[str], seed: int
) -> list[Diagnostic]:
    notes, counts, has_repeats = [], [], data.participant_codes.max() + 1 < len(data.rows)
    for variable in variables:
        if n_copied := int(np.sum((variable.source_rows >= 0) & (variable.source_rows != data.rows))):
            message = (
                f"No participant has two values of {variable.name}, so {format_count(n_copied, 'blank cell')} took the "
                "value from another row of the same participant."
            )
            notes.append(Diagnostic(message, "copied_within_participant", column=variable.name))
        if (is_missing := np.isnan(variable.values)).any():
            is_by_participant = variable.is_participant_level and has_repeats
            units = data.participant_codes if is_by_participant else data.rows
            total = format_count(len(np.unique(units)), "participant" if is_by_participant else "row")
            counts.append(f"{variable.name} ({len(np.unique(units[is_missing])):,} of {total})")
    if counts:
        sources = format_list(["the scores", "the other predictors", *auxiliary])
        message = (
            f"Missing values of {', '.join(counts)} were imputed by chained equations with predictive mean matching, "
            f"from {sources}, assuming that they are missing at random (seed {seed})."
        )
        notes.append(Diagnostic(message, "multiple_imputation", seed=seed))
    return notes
