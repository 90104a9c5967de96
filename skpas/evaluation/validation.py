"""Discrimination, calibration and clinical usefulness of a model's risks for new participants."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from skpas.evaluation.events import ASPIRATION
from skpas.evaluation.validation_options import ValidationOptions
from skpas.evaluation.validation_result import Validation
from skpas.evaluation.validation_run import run_validation


def validate(
    model: BaseEstimator,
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
) -> Validation:
    """Validate a model's risks: by cross-validation, by the bootstrap, site by site, or as fitted on new data.

    Parameters
    ----------
    model : scikit-learn classifier
        A skpas model or any other with ``predict_proba``; a Pipeline; or a search, which is run again in each fit.
        It is not changed. It receives the outcome, participant and `holdout` columns only if it names them.
    frame : pandas.DataFrame or polars.DataFrame
        One row for each swallow, up to a million.
    at_least : int or str
        The event is a score, or a category, at or above this. An outcome of True and False is the event itself.
    participant : str, list of str or False, optional
        A column or a combination of columns. By default the model's ``(1 | id)`` or `cluster`, or else it is detected.
        False treats every row as a different participant.
    cv : int, splitter, "prefit" or "bootstrap"
        A number of folds, or a splitter that keeps participants whole. "prefit" evaluates a fitted model without
        refitting it, as does passing a ``FrozenEstimator``. "bootstrap" corrects the fit to all rows for optimism.
    by : str, optional
        A column within each of whose levels the metrics are computed again.
    holdout : str, optional
        A column each of whose levels is predicted from the others, in place of `cv` and `by`.
    n_jobs : int, optional
        As in joblib. The result does not depend on it.
    random_state : int or numpy.random.Generator, optional
        Seeds the folds, the bootstrap and any unseeded estimator. The folds do not depend on the model.
    threshold : float, optional
        Adds sensitivity, specificity, PPV, NPV and net benefit. A swallow is positive if its risk is at least this.
    outcome : str, optional
        The column of scores, if no formula names it and it is not `pas`.
    level : float
        The intervals' confidence level.
    resamples : int, optional
        The number of bootstrap resamples: by default 1000, or 200 with ``cv="bootstrap"``, which refits to each.

    Returns
    -------
    Validation
        A Table with a row for each `metric`: `estimate`, `std_error`, `conf_low` and `conf_high`, and with
        ``cv="bootstrap"`` also `apparent` and `optimism`. `by` or `holdout` adds its column, in which "all" labels
        the whole sample. ``.risks`` has each row's risk.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> model = OrdinalPAS("pas ~ consistency + volume + age + (1 | id)", scheme="depth")
    >>> table = validate(model, datasets.make_swallows(), random_state=0)
    >>> table.to_frame()["metric"].tolist()
    ['AUC', 'Brier', 'calibration intercept', 'calibration slope', 'information gain', 'observed/expected']
    >>> table.risks.shape
    (480, 3)
    """
    options = ValidationOptions(
        at_least, participant, cv, by, holdout, n_jobs, random_state, threshold, outcome, level, resamples
    )
    return Validation(run_validation({"": model}, frame, options))
