"""The base class of the estimators."""

from __future__ import annotations

from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skpas._data.frames import ArrayFrame, Frame
from skpas._data.participants import parse_participant_columns
from skpas._data.sklearn_inputs import (
    get_feature_attributes,
    read_prediction_input,
    read_training_input,
    replace_fitted_attributes,
)
from skpas._design.formula import parse_formula
from skpas._design.prediction_data import encode_prediction_data
from skpas._model import outcomes, prediction
from skpas._model.definitions import ModelDefinition
from skpas._model.results import FitResult
from skpas._utils.validation import check_confidence_level
from skpas.estimators.coefficient_order import (
    CoefficientAttribute,
    check_feature_alignment,
    find_feature_order,
)
from skpas.estimators.docstrings import SHARED_DOCSTRINGS
from skpas.estimators.tables import TablesMixin
from skpas.inference.history import encode_history
from skpas.inference.random_effects import make_conditional_predictor
from skpas.inference.risk_intervals import build_risk_frame


class PASModel(ModelDefinition, TablesMixin, ClassifierMixin, BaseEstimator):
    """The base class of the four estimators, whose methods delegate to the fitting, prediction and summary layers."""

    result_: FitResult
    coef_ = CoefficientAttribute()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__ and cls.__module__.startswith("skpas."):
            cls.__doc__ = cls.__doc__.format(**SHARED_DOCSTRINGS)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Cache the names, which scikit-learn reads from the signature in every ``clone`` and ``set_params``."""
        return super()._get_param_names()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. If it fails, the previous fit is kept.

        Parameters
        ----------
        X : DataFrame or array
            One row for each swallow. Rows with a missing value in a used column are left out, with a warning.
        y : array-like, optional
            The response if the formula names none. Otherwise it only chooses the labels in `classes_`.
        sample_weight : array-like, optional
            Frequency weights: the number of swallows that each row represents.
        """
        is_named = self.formula is not None or bool(parse_participant_columns(self.cluster, "cluster"))
        frame, y = read_training_input(self, X, y, is_named)
        result, response = self._fit_frame(frame, y, sample_weight), parse_formula(self.formula).response
        if not (response or result.response_encoder.name in frame or isinstance(frame, ArrayFrame)):
            check_feature_alignment(result.encoder, frame.names)
        self._set_fitted_attributes(result, get_feature_attributes(frame))
        return self

    def remove_data(self) -> Self:
        """Drop the training data. Prediction, the summary and contrasts still work, unless they need a profile."""
        self.result_ = self._result.remove_data()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each label in `classes_`, averaged over any random effects."""
        return self._result.response_encoder.to_class_probabilities(self._predict_categories(self._read_frame(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label in `classes_`. On PAS data that is nearly always the mildest one."""
        return self._result.response_encoder.classes[self.predict_proba(X).argmax(axis=1)]

    def predict_category_proba(self, X: Any, history: Any = None) -> pd.DataFrame:
        """Return the probability of each of the scheme's categories, as a frame with X's index.

        Parameters
        ----------
        X : DataFrame or array
        history : DataFrame, optional
            Earlier, scored swallows of the participants in X, to condition their random effects on.
        """
        frame, categories = self._read_frame(X), self._result.response_encoder.categories
        return pd.DataFrame(self._predict_categories(frame, history), frame.index, categories, copy=False)

    def predict_risk(self, X: Any, at_least: int | str = 6, history: Any = None) -> np.ndarray:
        """Return P(PAS ≥ `at_least`) for each row.

        Parameters
        ----------
        X : DataFrame or array
        at_least : int or str
            A score, or a category's label. The default gives the risk of aspiration.
        history : DataFrame, optional
            Earlier, scored swallows of the participants in X, to condition their random effects on.
        """
        weights = self._result.response_encoder.compute_risk_weights(at_least)
        return (self._predict_categories(self._read_frame(X), history) @ weights).clip(max=1)

    def predict_risk_interval(self, X: Any, at_least: int | str = 6, level: float = 0.95) -> pd.DataFrame:
        """Return P(PAS ≥ `at_least`) with its confidence interval, by the delta method on the logit scale.

        Parameters
        ----------
        X : DataFrame or array
        at_least : int or str
            A score, or a category's label.
        level : float

        Returns
        -------
        DataFrame
            ``risk``, ``conf_low`` and ``conf_high``, with X's index. The interval is for the mean risk of all swallows
            with a row's predictors, and not for one participant's risk.
        """
        result, frame, level = self._result, self._read_frame(X), check_confidence_level(level)
        data = encode_prediction_data(result.encoder, frame)
        data.check_all_rows_valid()
        return build_risk_frame(result, data, at_least, level, frame.index)

    def compute_residuals(self, frame: Any, y: Any = None) -> pd.Series:
        """Return probability-scale residuals, P(a milder category) - P(a worse category), from -1 to 1.

        The probabilities are averaged over any random effects. An incomplete row gets NaN, with a warning.

        Parameters
        ----------
        frame : DataFrame or array
        y : array-like, optional
            The outcomes, as scores or categories, if `frame` does not hold them.
        """
        rows = self._read_frame(frame)
        return pd.Series(outcomes.compute_residuals(self._result, rows, y), rows.index, name="residual")

    def simulate_scores(self, frame: Any, random_state: Any = None) -> pd.Series:
        """Draw a new outcome for each row, after drawing new random effects for each group in `frame`.

        A model that was fitted to scores returns scores, divided within a category as in the training data. Any other
        returns its categories. Without a random term the rows are independent, whatever `cluster` is.

        Parameters
        ----------
        frame : DataFrame or array
            The predictors, and the grouping columns of any random terms.
        random_state : int, Generator or RandomState, optional
        """
        result, rows = self._result, self._read_frame(frame)
        values = outcomes.simulate_scores(result, rows, random_state)
        return pd.Series(values, rows.index, name=result.response_encoder.name)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the information gain: the mean of log P(outcome | x) - log (the outcome's training proportion).

        It is in nats per swallow, and 0 is no better than base rates. Unlike accuracy, it compares across schemes. An
        outcome that training never saw counts 0. Rows that cannot be predicted are left out, with a warning. The
        outcome is `y` if it is given, and otherwise the formula's response in X.
        """
        return outcomes.compute_information_gain(self._result, self._read_frame(X), y, sample_weight)

    @property
    def random_covariances_(self) -> Any:
        """The covariance matrix of each random term, as a dict of frames; a list of such dicts for several stages."""
        covariances = [submodel.compute_random_covariances() for submodel in self._result.submodels]
        return covariances[0] if len(covariances) == 1 else covariances

    @property
    def _result(self) -> FitResult:
        if "result_" not in vars(self):  # check_is_fitted builds the estimator's tags, which is slow.
            check_is_fitted(self, "result_")
        return self.result_

    def _read_frame(self, X: Any) -> Frame:
        return read_prediction_input(self, X, self._result.formula is not None)

    def _predict_categories(self, frame: Frame, history: Any = None) -> np.ndarray:
        result, integrator = self._result, None
        data = encode_prediction_data(result.encoder, frame)
        data.check_all_rows_valid()
        if history is not None:
            integrator = make_conditional_predictor(result, frame, encode_history(result, Frame(history), "history"))
        return prediction.compute_category_probabilities(result, data, integrator)

    def _set_fitted_attributes(self, result: FitResult, feature_attributes: dict[str, Any]) -> None:
        names, coefficients = result.encoder.columns.names, result.compute_coefficients()
        n_intercepts = int(result.encoder.has_intercept)
        names, slopes = names[n_intercepts:], coefficients[:, n_intercepts:]
        if order := find_feature_order(result.encoder, tuple(feature_attributes.get("feature_names_in_", ()))):
            names, slopes = tuple(names[index] for index in order), slopes[:, order]
        attributes = feature_attributes | {
            "result_": result,
            "classes_": result.response_encoder.classes,
            "categories_": result.response_encoder.observed_categories,
            "coef_names_": list(names),
            "log_likelihood_": result.log_likelihood,
            "aic_": result.aic,
            "bic_": result.bic,
            "firth_": result.firth,
            "n_iter_": max(submodel.n_iter for submodel in result.submodels),
        }
        if result.specification.has_single_intercept:
            sds = [submodel.intercept_sd for submodel in result.submodels]
            attributes["sd_"] = sds[0] if len(sds) == 1 else np.array(sds)
        if self._is_ordinal:
            slopes = slopes if result.specification.nonproportional else slopes[0]
            attributes["thresholds_"] = -coefficients[:, 0]
        else:
            attributes["intercept_"] = coefficients[:, 0] if n_intercepts else np.zeros(len(coefficients))
        replace_fitted_attributes(self, attributes | {"coef_": slopes})
