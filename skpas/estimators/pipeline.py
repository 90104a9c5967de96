"""Functions that call a model's methods through Pipelines and parameter searches."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skpas._data.identifiers import is_participant_name
from skpas._design.formula import parse_formula
from skpas._diagnostics import Diagnostic
from skpas._model import prediction
from skpas.estimators.base import PASModel
from skpas.estimators.imputers import count_filled_cells, find_imputers
from skpas.exceptions import SkpasError
from skpas.summaries.model_comparison import build_comparison_table
from skpas.table import Table

SEARCH_NOTE = Diagnostic(
    "A search chose this model on these data, so its p-values and intervals are exploratory.",
    "selected_by_search",
    severity="warning",
)


def list_nested_estimators(fitted: Any) -> list[Any]:
    """Return `fitted` and each estimator that supplies its probabilities, the outermost first.

    The wrappers are Pipelines, searches, ``FrozenEstimator`` and the classifiers that only set a decision threshold.
    """
    if isinstance(fitted, FrozenEstimator):
        inner = fitted.estimator
    elif isinstance(fitted, Pipeline):
        inner = fitted.steps[-1][1]
    elif isinstance(fitted, TunedThresholdClassifierCV):
        check_is_fitted(fitted, "estimator_")
        inner = fitted.estimator_
    elif isinstance(fitted, FixedThresholdClassifier):
        inner = getattr(fitted, "estimator_", fitted.estimator)
    elif hasattr(fitted, "refit") and hasattr(fitted, "estimator"):
        check_is_fitted(fitted, "best_estimator_", msg="Fit this %(name)s first, with refit=True.")
        inner = fitted.best_estimator_
    else:
        return [fitted]
    return [fitted, *list_nested_estimators(inner)]


def unwrap_pipeline(fitted: Any) -> tuple[list[Any], Any]:
    """Return the transformers of a fitted estimator in order, and its innermost estimator."""
    *wrappers, model = list_nested_estimators(fitted)
    steps = [step for wrapper in wrappers if isinstance(wrapper, Pipeline) for _, step in wrapper.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")], model


def is_selected_by_search(fitted: Any) -> bool:
    """Return whether a parameter search chose the innermost estimator."""
    return any(hasattr(wrapper, "best_estimator_") for wrapper in list_nested_estimators(fitted))


def get_table_model(model: Any) -> Any:
    """Return the `PASModel` that builds the tables of a pooled model, or else `model`."""
    return model._get_table_model() if getattr(model, "_is_pooled", False) else model


def find_dropped_participant_column(fitted: Any) -> str | None:
    """Return a column named as participants that the transformers received, if the model has no participants."""
    steps, model = unwrap_pipeline(fitted)
    if not (steps and isinstance(model := get_table_model(model), PASModel)) or model.cluster is False:
        return None
    specification, received = model._result.specification, set(getattr(model, "feature_names_in_", ()))
    if specification.participant_name or not specification.supports_inference:
        return None
    names = getattr(steps[0], "feature_names_in_", ())
    return next((name for name in names if name not in received and is_participant_name(name)), None)


def count_imputed_cells(fitted: Any, X: Any) -> int:
    """Return the number of cells of X that imputers fill before the skpas model, except in columns that it ignores."""
    steps, model = unwrap_pipeline(fitted)
    counts, result = count_filled_cells(steps, X), model._result
    if counts and not find_imputers(steps[:-1]):  # No later step can derive a predictor from an imputed column.
        names, formula = tuple(getattr(model, "feature_names_in_", ())), parse_formula(result.formula)
        used_names = {name for factor in formula.response for name in factor.get_columns(names)}
        used_names |= {*result.encoder.variables, *formula.grouping_columns}
        return sum(count for name, count in counts.items() if name in used_names or name not in names)
    return counts.total()


def unwrap_and_transform(fitted: Any, *frames: Any, allow_pooled: bool = False) -> tuple[Any, ...]:
    """Return the skpas model inside, and each frame after the preceding transformers."""
    steps, model = unwrap_pipeline(fitted)
    if not (isinstance(model, PASModel) or allow_pooled and getattr(model, "_is_pooled", False)):
        message = f"Expected a skpas model, or a Pipeline or search that ends in one, not {type(model).__name__}."
        raise SkpasError(message, "unsupported_estimator")
    for step in steps:
        frames = tuple(None if frame is None else step.transform(frame) for frame in frames)
    return model, *frames


def unwrap_inference_model(fitted: Any, allow_pooled: bool = True) -> Any:
    """Return the single or pooled model inside; a copy without tests or intervals if a step dropped participants."""
    (model,) = unwrap_and_transform(fitted, allow_pooled=allow_pooled)
    if column := find_dropped_participant_column(fitted):
        message = (
            f"There are no tests or intervals: an earlier step dropped {column!r}, so the model cannot allow for "
            "repeated swallows."
        )
        hint = f"Pass {column!r} through to the model, or set cluster=False if each participant has one row."
        note = Diagnostic(message, "participants_dropped", hint, severity="warning", column=column)
        model = copy(get_table_model(model))
        model.result_ = model.result_.withhold_inference(note)
    return model


def predict_category_proba(fitted: Any, X: Any, history: Any = None) -> pd.DataFrame:
    """Return each category's probability from a model, a Pipeline or a search, as a frame with X's index.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> fitted = make_pipeline(OrdinalPAS("category ~ group")).fit(swallows)
    >>> list(predict_category_proba(fitted, swallows).columns)
    ['A', 'B', 'C', 'D']
    """
    model, transformed, history = unwrap_and_transform(fitted, X, history, allow_pooled=True)
    probabilities = model.predict_category_proba(transformed, history)
    return probabilities.set_axis(X.index) if transformed is not X and isinstance(X, pd.DataFrame) else probabilities


def predict_all_rows(fitted: Any, X: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the category probabilities, with NaN in each row that cannot be predicted, and each row's reason or ""."""
    model, transformed = unwrap_and_transform(fitted, X)
    probabilities, reasons = prediction.predict_all_rows(model._result, model._read_frame(transformed))
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(probabilities, index, model._result.response_encoder.categories), reasons


def predict_risk(fitted: Any, X: Any, at_least: int | str = 6, history: Any = None) -> np.ndarray:
    """Return P(PAS ≥ `at_least`) from a model, a Pipeline or a search.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> predict_risk(OrdinalPAS("category ~ 1").fit(swallows), swallows.head(1), at_least="C")
    array([0.175])
    """
    model, transformed, history = unwrap_and_transform(fitted, X, history, allow_pooled=True)
    return model.predict_risk(transformed, at_least, history)


def summary(fitted: Any, level: float = 0.95, method: str = "auto") -> Table:
    """Return the summary of a model, or of the one that ends a Pipeline or was selected by a search.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> fitted = OrdinalPAS("category ~ group").fit(datasets.load_steele_2017())
    >>> summary(fitted).to_frame()["term"].iloc[-1]
    'group[T.experimental]'
    """
    table = unwrap_inference_model(fitted).summary(level, method)
    if find_imputers(unwrap_pipeline(fitted)[0]):
        message = (
            "An imputer came before this model. If it filled any cell, these intervals are too narrow and these "
            "p-values too small, because filled values count as observed."
        )
        hint = "Use skpas.MultipleImputation(model) in place of the imputer."
        table.notes.append(Diagnostic(message, "single_imputation", hint, severity="warning"))
    if is_selected_by_search(fitted):
        table.notes.append(SEARCH_NOTE)
    return table


def compare_models(*fitted: Any) -> Table:
    """Tabulate log-likelihood, AIC and BIC, and test each model against the one before it.

    A pair is tested if one is nested in the other and both were fitted to the same rows and categories: by likelihood
    ratio or, under `cluster`, by a robust Wald test.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> small, large = (OrdinalPAS(f"category ~ group {sign} consistency").fit(swallows) for sign in "+*")
    >>> compare_models(small, large).to_frame()["df"].iloc[1].item()
    1.0
    """
    if len(fitted) < 2:
        raise SkpasError(f"compare_models needs two or more fitted models, not {len(fitted)}.", "too_few_models")
    results = [unwrap_inference_model(model, allow_pooled=False)._result for model in fitted]
    table = build_comparison_table(results)
    table.notes.extend(dict.fromkeys(filter(None, (result.specification.withheld_inference for result in results))))
    return table
