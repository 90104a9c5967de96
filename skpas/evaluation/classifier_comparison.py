"""Paired comparison of the risks of several classifiers."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import BaseEstimator

from skpas._utils.validation import check_parameter
from skpas.evaluation.events import ASPIRATION
from skpas.evaluation.validation_options import ValidationOptions
from skpas.evaluation.validation_run import run_validation
from skpas.evaluation.validation_tables import build_table_arguments
from skpas.table import Table


def compare_classifiers(
    models: Mapping[str, BaseEstimator],
    frame: Any,
    *,
    at_least: int | str = ASPIRATION,
    participant: str | Sequence[str] | bool | None = None,
    cv: Any = 5,
    by: str | None = None,
    holdout: str | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    threshold: float | None = None,
    outcome: str | None = None,
    level: float = 0.95,
    resamples: int | None = None,
) -> Table:
    """Validate several classifiers on the same rows, folds and resamples, and compare each with the first.

    Parameters
    ----------
    models : dict of str to scikit-learn classifier
        Two or more, each as for `validate`. Wrap one that must not be refitted in a ``FrozenEstimator``.
    frame : pandas.DataFrame or polars.DataFrame
        One row for each swallow. A row that any model cannot predict is left out for all of them.
    at_least, participant, cv, by, holdout, n_jobs, random_state, threshold, outcome, level, resamples
        As for `validate`.

    Returns
    -------
    Table
        A row for each `model` and `metric`, with the columns of `validate`, and the paired `difference` from the first
        model with its `difference_low` and `difference_high`.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> models = {"bolus": OrdinalPAS("pas ~ consistency"), "with age": OrdinalPAS("pas ~ consistency + age")}
    >>> compare_classifiers(models, datasets.make_swallows(), random_state=0).to_frame().shape
    (12, 9)
    """
    is_valid = isinstance(models, Mapping) and len(set(map(str, models))) == len(models) > 1
    actual = list(models) if isinstance(models, Mapping) else type(models).__name__
    check_parameter("models", actual, is_valid, "a dict of two or more classifiers by name")
    options = ValidationOptions(
        at_least, participant, cv, by, holdout, n_jobs, random_state, threshold, outcome, level, resamples
    )
    run = run_validation({str(name): model for name, model in models.items()}, frame, options)
    table = Table(**build_table_arguments(run))
    table.title = f"{table.title}: comparison of classifiers"
    note = (
        f"A difference is from {next(iter(run.models))!r}, and its interval uses the same resamples for both. "
        "Information gain leans to the model with the finer categories, even if its risks are no better."
    )
    table.notes.insert(1, note)
    return table
