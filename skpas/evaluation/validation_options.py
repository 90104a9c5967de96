"""The keyword arguments that `validate` and `compare_classifiers` share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from skpas._utils.validation import check_confidence_level, check_integer, check_parameter, check_real
from skpas.evaluation.arguments import resolve_seed
from skpas.evaluation.events import check_at_least
from skpas.evaluation.introspection import is_frozen
from skpas.evaluation.splitting import is_splitter
from skpas.exceptions import SkpasError

CROSS_VALIDATION, PREFIT, BOOTSTRAP, HOLDOUT = "cross-validation", "prefit", "bootstrap", "holdout"


@dataclass
class ValidationOptions:
    """The checked arguments, in the order of the signature of `validate`. `random_state` becomes an integer."""

    at_least: int | str
    participant: Any
    cv: Any
    by: str | None
    holdout: str | None
    n_jobs: int | None
    random_state: Any
    threshold: float | None
    outcome: str | None
    level: float
    resamples: int | None

    def __post_init__(self) -> None:
        check_at_least(self.at_least)
        is_valid = not isinstance(self.cv, str) or self.cv in (PREFIT, BOOTSTRAP)
        check_parameter("cv", self.cv, is_valid, 'a number of folds, a splitter, "prefit" or "bootstrap"')
        self.level, self.random_state = check_confidence_level(self.level), resolve_seed(self.random_state)
        self.threshold = None if self.threshold is None else check_real("threshold", self.threshold, 0, 1)
        self.resamples = None if self.resamples is None else check_integer("resamples", self.resamples, 100, 10_000)

    def resolve_kind(self, models: Iterable[BaseEstimator]) -> str:
        """Return `CROSS_VALIDATION`, `PREFIT`, `BOOTSTRAP` or `HOLDOUT`."""
        kind = PREFIT if all(map(is_frozen, models)) else self.cv if isinstance(self.cv, str) else CROSS_VALIDATION
        if self.holdout is None:
            return kind
        if kind != CROSS_VALIDATION or is_splitter(self.cv) or self.by not in (None, self.holdout):
            message = "holdout refits the model without each level, so it excludes by, cv and a FrozenEstimator."
            hint = f"For the metrics within each level under another kind of validation, pass by={self.holdout!r}."
            raise SkpasError(message, "invalid_parameter", hint, parameter="holdout")
        return HOLDOUT
