"""Inspection of the parameters of an estimator, Pipeline, search or ensemble."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from skpas._data.identifiers import is_participant_name
from skpas._data.participants import parse_participant_columns
from skpas._design.formula import ParsedFormula, parse_formula
from skpas._utils.text import format_list
from skpas.evaluation.participant_kfold import ParticipantKFold
from skpas.exceptions import SkpasError


def iterate_nested_parameters(model: BaseEstimator, include_frozen: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield ``(name, value)`` for `model` itself, its parameters at any depth, and the candidates of any search."""
    yield "", model
    if isinstance(model, FrozenEstimator):
        if include_frozen:
            yield from iterate_nested_parameters(model.estimator)
        return
    for name, value in model.get_params(deep=False).items():
        if name in ("param_grid", "param_distributions"):
            for grid in [value] if isinstance(value, Mapping) else value:
                for key, candidates in grid.items():
                    for candidate in candidates if isinstance(candidates, list | tuple) else ():
                        yield from _iterate_value(key.rpartition("__")[2], candidate, include_frozen)
        else:
            yield from _iterate_value(name, value, include_frozen)


def _iterate_value(name: str, value: Any, include_frozen: bool) -> Iterator[tuple[str, Any]]:
    """Yield a parameter, and the parameters of the estimators in it, as in a Pipeline's list of steps."""
    if isinstance(value, BaseEstimator):
        yield from iterate_nested_parameters(value, include_frozen)
        return
    yield name, value
    for item in value if isinstance(value, list | tuple) else ():
        if isinstance(item, BaseEstimator | tuple):
            yield from _iterate_value("", item, include_frozen)


def find_estimators(model: BaseEstimator, include_frozen: bool = True) -> list[BaseEstimator]:
    """Return `model` and every estimator in it. `include_frozen` covers the contents of a FrozenEstimator."""
    parameters = iterate_nested_parameters(model, include_frozen)
    return [value for _, value in parameters if isinstance(value, BaseEstimator)]


def find_formulas(model: BaseEstimator) -> list[ParsedFormula]:
    """Return the parsed `formula` parameters of all nested estimators and transformers."""
    parameters = iterate_nested_parameters(model)
    return [parse_formula(value) for name, value in parameters if name == "formula" and value is not None]


def find_participant_columns(*models: BaseEstimator) -> tuple[str, ...] | None:
    """Return the columns that ``(1 | id)``, `cluster` or a ParticipantKFold names; () for False; or else None."""
    choices = set()
    for model in models:
        for name, value in iterate_nested_parameters(model):
            if name == "cluster":
                choices.add(parse_participant_columns(value, name))
            elif isinstance(value, ParticipantKFold):
                choices.add(parse_participant_columns(value.participant, "participant"))
            elif name == "formula" and (terms := parse_formula(value).random_terms):
                groupings = [term.grouping_columns for term in terms]
                choices.add(max(groupings, key=lambda columns: any(map(is_participant_name, columns))))
    if len(named := sorted({frozenset(columns): columns for columns in choices if columns}.values())) > 1:
        names = [":".join(columns) for columns in named]
        message = f"The model names {format_list(map(repr, names))} as participants. Use one of them."
        raise SkpasError(message, "multiple_participant_columns", columns=names)
    return named[0] if named else () if () in choices else None


def flatten_pipeline(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the steps of a possibly nested Pipeline, or ``[model]``. All steps are fitted to the same rows."""
    if isinstance(model, Pipeline):
        return [leaf for _, step in model.steps if step not in (None, "passthrough") for leaf in flatten_pipeline(step)]
    return [model]


def is_frozen(model: BaseEstimator) -> bool:
    """Return whether `model` is a FrozenEstimator, or a Pipeline of nothing else."""
    return all(isinstance(step, FrozenEstimator) for step in flatten_pipeline(model))


def needs_binary_target(model: BaseEstimator) -> bool:
    """Return whether `model` contains a scikit-learn threshold classifier, which accepts two classes only."""
    classes = FixedThresholdClassifier | TunedThresholdClassifierCV
    return any(isinstance(estimator, classes) for estimator in find_estimators(model))


def has_multiple_imputation(model: BaseEstimator) -> bool:
    """Return whether `model` contains a `MultipleImputation`, which this package cannot import without a cycle."""
    return any(hasattr(estimator, "_predict_incomplete_rows") for estimator in find_estimators(model))


def find_inner_searches(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the unfrozen estimators whose `cv` tunes or calibrates the classifier, as opposed to an imputer."""
    estimators = [estimator for estimator in find_estimators(model, include_frozen=False) if "cv" in vars(estimator)]
    return [item for item in estimators if not (is_regressor(item) or isinstance(item, TargetEncoder))]


def clone_with_seed(model: BaseEstimator, seed: int) -> BaseEstimator:
    """Return an unfitted copy in which `seed` replaces every ``random_state=None``."""
    model = clone(model)
    for estimator in find_estimators(model, include_frozen=False):
        if vars(estimator).get("random_state", 0) is None:
            estimator.set_params(random_state=seed % 2**32)
    return model
