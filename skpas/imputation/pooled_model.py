"""The tables and predictions of models that were fitted to imputed copies of one data set."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import wraps
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from skpas._data.sklearn_inputs import replace_fitted_attributes
from skpas._diagnostics import Diagnostic, collect_diagnostics
from skpas.estimators.base import PASModel
from skpas.exceptions import SkpasError, warn
from skpas.imputation.combination import add_notes, combine_results

_FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_")
_LIKELIHOOD_ATTRIBUTES = ("log_likelihood_", "aic_", "bic_")


def _delegate_table(method: Callable) -> Callable:
    """Return `method` of `PASModel`, applied to the pooled result."""

    @wraps(method)
    def build_table(self: "PooledMethods", *args: Any, **kwargs: Any) -> Any:
        return method(self._get_table_model(), *args, **kwargs)

    return build_table


def _average_predictions(method: Callable) -> Callable:
    """Return `method` of `PASModel`, averaged over the imputations. Each kind of warning is emitted once."""

    @wraps(method)
    def predict_mean(self: "PooledMethods", *args: Any, **kwargs: Any) -> Any:
        self._get_table_model()
        with collect_diagnostics() as diagnostics:
            total = sum(method(model, *args, **kwargs) for model in self.estimators_)
        for diagnostic in {diagnostic.code: diagnostic for diagnostic in diagnostics}.values():
            warn(diagnostic)
        return total / len(self.estimators_)

    return predict_mean


class PooledMethods:
    """The methods that `PooledModel` and `MultipleImputation` share.

    They are not `PASModel` instances, because code for one fit, such as a likelihood-ratio test, must reject them.
    """

    _is_pooled = True
    estimators_: list[PASModel]
    classes_: np.ndarray

    summary = _delegate_table(PASModel.summary)
    anova = _delegate_table(PASModel.anova)
    contrasts = _delegate_table(PASModel.contrasts)
    margins = _delegate_table(PASModel.margins)
    predict_risk_interval = _delegate_table(PASModel.predict_risk_interval)
    predict_proba = _average_predictions(PASModel.predict_proba)
    predict_category_proba = _average_predictions(PASModel.predict_category_proba)
    predict_risk = _average_predictions(PASModel.predict_risk)

    def predict(self, X: Any) -> np.ndarray:
        """Return the label in `classes_` that has the highest pooled probability."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the information gain of the pooled probabilities, as `OrdinalPAS.score` defines it."""
        model = self._get_table_model()
        return model.score(X, y, sample_weight)

    def _get_table_model(self) -> PASModel:
        if "table_model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return vars(self)["table_model_"]

    def _set_fitted_attributes(self, models: Sequence[PASModel], notes: Sequence[Diagnostic] = (), **more: Any) -> None:
        """Pool `models`. A single model is the fit to data that needed no imputation, and keeps its own tables."""
        table_model = copy(models[0])
        if len(models) > 1:
            features = {name: value for name, value in vars(table_model).items() if name in _FEATURE_ATTRIBUTES}
            table_model._set_fitted_attributes(combine_results([model.result_ for model in models]), features)
        table_model.result_ = add_notes(table_model.result_, notes)
        attributes = {
            name: value
            for name, value in vars(table_model).items()
            if name.endswith("_") and name not in ("result_", *_LIKELIHOOD_ATTRIBUTES)
        }
        replace_fitted_attributes(self, attributes | {"estimators_": list(models), "table_model_": table_model, **more})


class PooledModel(PooledMethods):
    """The result of `pool_models`.

    Attributes
    ----------
    estimators_ : list
        The fitted models.
    coef_ : ndarray
        The mean of their coefficients. ``thresholds_``, ``intercept_`` and ``sd_`` are means too.
    """

    def __init__(self, models: Sequence[PASModel]) -> None:
        self._set_fitted_attributes(list(map(copy, models)))

    def __repr__(self) -> str:
        return f"PooledModel({len(self.estimators_)} × {self.estimators_[0]!r})"


def pool_models(fitted_models: Iterable[PASModel]) -> PooledModel:
    """Pool the fits of one model to imputed copies of a data set, by Rubin's rules.

    Parameters
    ----------
    fitted_models : list of fitted estimators
        Two or more, with the same terms, levels, categories, penalties and transform states.

    Returns
    -------
    PooledModel
        It has the methods ``summary``, ``anova`` (the D1 test), ``contrasts``, ``margins``, ``predict``,
        ``predict_proba``, ``predict_category_proba``, ``predict_risk``, ``predict_risk_interval`` and ``score``.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> copies = [swallows.assign(dose=swallows.index % modulus) for modulus in (2, 3, 4)]
    >>> pooled = pool_models([OrdinalPAS("category ~ group + dose").fit(copy) for copy in copies])
    >>> pooled.anova().to_frame()["term"].tolist()
    ['group', 'dose']
    """
    models = list(fitted_models) if isinstance(fitted_models, Iterable) else [fitted_models]
    for model in models:
        if not isinstance(model, PASModel):
            message = f"fitted_models must hold fitted skpas models, not a {type(model).__name__}."
            raise SkpasError(message, "unsupported_estimator", "Of a Pipeline, pass the last step.")
    if len(models) < 2:
        raise SkpasError(f"pool_models needs two or more fitted models, not {len(models)}.", "too_few_models")
    if len({id(model._result) for model in models}) < len(models):
        message = "fitted_models holds the same fit more than once, so the variance between imputations would be lost."
        raise SkpasError(message, "duplicate_models", "fit() returns the estimator itself: create one for each copy.")
    return PooledModel(models)
