"""Preparation of a frame for cross-validation: the outcome, the participants and the feature columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer

from skpas._data.encoding import EncodedColumn, encode_labels
from skpas._data.frames import Frame
from skpas._data.identifiers import (
    NameRank,
    encode_participants,
    is_identifier_name,
    is_nested,
    is_participant_name,
    rank_name,
)
from skpas._data.missing import RowError, find_complete_rows
from skpas._data.missing_codes import find_missing_codes
from skpas._data.participants import Participants, parse_participant_columns, resolve_participants
from skpas._data.subsets import SupersetSummary
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import FactorExpression, ParsedFormula
from skpas._design.leakage import check_target_leakage
from skpas._design.response import read_response
from skpas._diagnostics import Diagnostic, collect_diagnostics
from skpas._utils.validation import check_parameter
from skpas.estimators.base import PASModel
from skpas.evaluation.introspection import (
    find_estimators,
    find_formulas,
    find_participant_columns,
    has_multiple_imputation,
    is_frozen,
)
from skpas.evaluation.participant_kfold import ParticipantKFold
from skpas.exceptions import DataError, FormulaError, SkpasError

MAX_ROWS = 1_000_000


class CrossValidationData(NamedTuple):
    """The rows that have both an outcome and a participant.

    Attributes
    ----------
    X, y : DataFrame and Series
        The arguments of ``fit``, indexed from 0. `X` has the outcome and participants only if the model names them.
    y_true : EncodedColumn
        The encoded `y`.
    response_columns : list of str
        The columns of `X` that contain the outcome.
    cluster_codes : ndarray
        The participant of each row, numbered from 0. Without `participant_columns`, each row is a cluster.
    is_identified : ndarray
        False for the rows that lack a detected identifier, which form one cluster but are no participant.
    row_indices : ndarray
        The position of each row in the input frame, whose index is `input_index`. `row_errors` masks the other rows.
    participant_note : Diagnostic
        The table note that says how participants were identified.
    summary : SupersetSummary
        The values of all rows, for the checks of each fold.
    is_binarized : bool
        Whether `y` has been replaced by the event mask, for a classifier that accepts two classes only.
    """

    X: pd.DataFrame
    y: pd.Series
    y_true: EncodedColumn
    response_columns: list[str]
    cluster_codes: np.ndarray
    is_identified: np.ndarray
    participant_columns: tuple[str, ...]
    row_indices: np.ndarray
    row_errors: list[RowError]
    input_index: pd.Index
    participant_note: Diagnostic
    summary: SupersetSummary
    is_binarized: bool = False

    @property
    def unit(self) -> str:
        """The plural noun for the clusters."""
        return "participants" if self.participant_columns else "swallows"

    def binarize_outcome(self, events: np.ndarray) -> "CrossValidationData":
        """Return the data with the mask `events` as the outcome."""
        y = pd.Series(events, self.y.index, name=self.y.name)
        return self._replace(y=y, y_true=encode_labels(str(y.name), events), is_binarized=True)


def prepare_data(
    models: Sequence[BaseEstimator], data: Any, outcome: str | None, participant: Any, cv: Any, holdout: Any = None
) -> list[CrossValidationData]:
    """Return the data of each model. All have the same rows, outcome and participants, but their own columns in `X`."""
    for model in models:
        is_estimator = isinstance(model, BaseEstimator)
        check_parameter("model", model, is_estimator, "a scikit-learn classifier such as OrdinalPAS('pas ~ group')")
    frame, formulas = Frame(data), [formula for model in models for formula in find_formulas(model)]
    if index_names := [name for name in frame.index_names if is_participant_name(name)]:
        frame = Frame(data.assign(**{name: frame.get_column(name) for name in index_names}))
    if len(frame) > MAX_ROWS:
        message = f"frame has {len(frame):,} rows, and the limit is {MAX_ROWS:,}. Sample participants first."
        raise DataError(message, "size_limit", parameter="frame")
    response = _resolve_response(formulas, outcome)
    y_true, response_columns = read_response((response,), frame)[0], list(response.get_columns(frame.names))
    if participant is None and isinstance(cv, ParticipantKFold):
        participant = cv.participant
    predictors = {name for name in _find_predictors(formulas, frame) if not is_participant_name(name)}
    participants = _resolve_participants(frame, participant, models, predictors | set(response_columns), holdout)
    columns = () if participants is None else participants.columns
    cluster_codes = np.arange(len(frame)) if participants is None else participants.codes
    codes = {response.text: y_true.codes} | ({":".join(columns): cluster_codes} if columns else {})
    if holdout is not None:
        codes[str(holdout)] = encode_participants(frame, str(holdout))[0]
    with collect_diagnostics():  # find_predicted_rows reports these rows together with those of the folds.
        rows = np.flatnonzero(find_complete_rows(codes)[0])
    row_errors = [RowError(values < 0, f"{name!r} is missing") for name, values in codes.items() if values.min() < 0]

    table, y_true = frame.to_pandas(), y_true.select_rows(rows)
    values = np.array(y_true.unique_values)[y_true.codes] if response.is_code else frame.get_column(response.text)[rows]
    y = pd.Series(values, name=response.text)
    if y.dtype.kind not in "iub" and y_true.scores is not None and not y_true.declared_levels:
        y = y.astype(float).astype(int)
    cluster_codes, note = pd.factorize(cluster_codes[rows])[0], _describe_participants(participants)
    is_identified = encode_participants(frame, columns)[0][rows] >= 0 if columns else np.ones(len(rows), dtype=bool)
    shared_fields = cluster_codes, is_identified, columns, rows, row_errors, table.index, note
    identifiers = [name for name in columns if is_identifier_name(name)] or columns[-1:]
    results = []
    for model in models:
        names = _select_features(model, frame, {*identifiers, holdout}, response_columns)
        X = table.iloc[rows, [frame.names.index(name) for name in names]].reset_index(drop=True)
        _check_third_party_leakage(model, X, y_true)
        summary = SupersetSummary(frozenset(y_true.scores or ()), _find_checked_columns(X))
        in_features = response_columns if set(response_columns) <= set(names) else []
        results.append(CrossValidationData(X, y, y_true, in_features, *shared_fields, summary))
    return results


def _find_checked_columns(X: pd.DataFrame) -> frozenset[str]:
    """Return the numeric columns with no missing-value code, since a real value can look like one in a subset."""
    columns = X.select_dtypes(["integer", "floating"]).items()
    return frozenset(str(name) for name, x in columns if not find_missing_codes(x.to_numpy(float, na_value=np.nan)))


def _find_predictors(formulas: list[ParsedFormula], frame: Frame) -> set[str]:
    factors = [factor for formula in formulas for factor in formula.named_factors]
    return {name for factor in factors for name in factor.get_columns(frame.names)}


def _select_features(model: BaseEstimator, frame: Frame, grouping: set[str], response: list[str]) -> list[str]:
    """Return the columns of `X`: those that a frozen model was fitted to, or else all but the unnamed special ones."""
    formulas = find_formulas(model)
    named = {*_find_predictors(formulas, frame), *(find_participant_columns(model) or ())}
    named.update(name for formula in formulas for name in formula.grouping_columns)
    named.update(response if any(formula.response for formula in formulas) else ())
    named.update(filter(is_participant_name, frame.names) if has_multiple_imputation(model) else ())
    if is_frozen(model) and (fitted_names := getattr(model, "feature_names_in_", None)) is not None:
        return [name for name in fitted_names if name in frame]
    return [name for name in frame.names if name in named or name not in {*grouping, *response}]


def _resolve_response(formulas: list[ParsedFormula], outcome: str | None) -> FactorExpression:
    """Return the response of the formulas, or else `outcome`."""
    responses = {formula.response for formula in formulas if formula.response}
    if not responses:
        return FactorExpression("pas" if outcome is None else str(outcome))
    response, *other_count_columns = responses.pop()
    if other_count_columns:
        raise FormulaError("Count columns cannot be split into folds. Pass one row per swallow.", "count_response")
    if responses or outcome not in (None, response.text):
        other = responses.pop()[0].text if responses else outcome
        raise FormulaError(f"There are two outcomes, {response.text!r} and {other!r}. Name one.", "multiple_responses")
    return response


def _resolve_participants(
    frame: Frame, participant: Any, models: Sequence[BaseEstimator], excluded: set[str], holdout: Any
) -> Participants | None:
    """Return the participants that the argument names, or else those that the models name, or else detect them."""
    columns, model_columns = parse_participant_columns(participant), find_participant_columns(*models)
    is_frozen_elsewhere = columns is not None or not all(name in frame for name in model_columns or ())
    if model_columns == (str(holdout),) or is_frozen_elsewhere and all(map(is_frozen, models)):
        model_columns = None
    if model_columns and all(rank_name(name) == NameRank.OTHER_ENTITY for name in model_columns):
        # The model groups by raters or sites, whose folds are used only if they keep the participants whole.
        participants = resolve_participants(frame, participant, exclude=excluded)
        if participants and (columns or not _are_columns_nested(frame, participants.columns, model_columns)):
            return participants
    if columns is not None and model_columns and not (columns and _are_columns_nested(frame, model_columns, columns)):
        name = ":".join(model_columns)
        message = f"participant={participant!r} would split the model's participants, {name!r}, across folds."
        raise SkpasError(message, "split_participants", "Omit participant.", column=name)
    if columns is None and model_columns is not None:
        participant = list(model_columns) or False
    return resolve_participants(frame, participant, exclude=excluded)


def _describe_participants(participants: Participants | None) -> Diagnostic:
    if participants is None:
        message = "Each swallow counts as another person's."
        hint = "If anyone has several, these figures are too good"
        return Diagnostic(message, "no_participant_column", f"{hint}: pass participant=.", f"{hint}: pass --cluster.")
    name = participants.name
    if not participants.is_detected:
        return Diagnostic(f"The swallows of each participant in {name!r} stay together.", column=name)
    message = f"Column {name!r} looks like participants, so the swallows of each of its values stay together."
    if participants.n_missing:
        message += f" So do the {participants.n_missing} without one."
    hint = "participant= names another column, and participant=False none."
    return Diagnostic(message, "inferred_participant", hint, "", column=name)


def _are_columns_nested(frame: Frame, inner: tuple[str, ...], outer: tuple[str, ...]) -> bool:
    return is_nested(encode_participants(frame, inner)[0], encode_participants(frame, outer)[0])


def _check_third_party_leakage(model: BaseEstimator, X: pd.DataFrame, y_true: EncodedColumn) -> None:
    """Check for target leakage, unless a skpas estimator does so or a ColumnTransformer selects the columns."""
    for value in find_estimators(model):
        if isinstance(value, PASModel) or isinstance(value, ColumnTransformer) and value.remainder == "drop":
            return
    codes = {str(name): pd.factorize(column)[0] for name, column in X.items()}
    check_target_leakage(EncodedData({}, codes, y_true.codes, np.ones(len(X)), None), list(codes), y_true, None)
