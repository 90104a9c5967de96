"""Rubin's rules for estimates from m imputed copies of the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from skpas._model.pooled import is_pooled
from skpas.inference.estimates import LinearEstimates
from skpas.inference.pooled_tests import compute_barnard_rubin_df

_Parameters = ParamSpec("_Parameters")


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledEstimates(LinearEstimates):
    """The mean of `components`, with the total covariance ``T = U + (1 + 1/m) B``.

    U is the mean of their covariances, and B the sample covariance of their estimates. T has no factored form, so
    `jacobian` has no columns and `scale` is NaN: a function of the estimates must be computed before pooling.

    Attributes
    ----------
    missing_information : ndarray of shape (n,)
        ``(r + 2 / (df + 3)) / (r + 1)``, where ``r = (1 + 1/m) B / U``.
    """

    components: tuple[LinearEstimates, ...]
    total_variance: np.ndarray
    missing_information: np.ndarray

    @property
    def std_error(self) -> np.ndarray:
        return np.sqrt(self.total_variance)

    @property
    def covariance(self) -> np.ndarray:
        between = np.cov([component.estimate for component in self.components], rowvar=False)
        within = sum(component.covariance for component in self.components) / len(self.components)
        return within + (1 + 1 / len(self.components)) * between


@np.errstate(all="ignore")
def pool_estimates(components: Sequence[LinearEstimates]) -> PooledEstimates:
    """Pool estimates of the same functions. The complete-data df of each function is its smallest."""
    n_imputations, estimates = len(components), np.array([component.estimate for component in components])
    between = (1 + 1 / n_imputations) * estimates.var(axis=0, ddof=1)
    total = np.mean([component.std_error**2 for component in components], axis=0) + between
    between_fraction = np.where(total == 0, 0, between / total)
    df = compute_barnard_rubin_df(between_fraction, n_imputations, np.min([c.df for c in components], axis=0))
    return PooledEstimates(
        estimates.mean(axis=0),
        np.empty((len(total), 0)),
        np.empty((0, 0)),
        np.full(len(total), np.nan),
        df,
        components[0].labels,
        components=tuple(components),
        total_variance=total,
        missing_information=between_fraction + (1 - between_fraction) * 2 / (df + 3),
    )


def pool_over_imputations(function: Callable[_Parameters, LinearEstimates]) -> Callable[_Parameters, LinearEstimates]:
    """Decorate `function` so that, if its first argument is pooled, it runs on each imputation and is pooled."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> LinearEstimates:
        if not is_pooled(args[0]):
            return function(*args, **kwargs)
        columns = [arg.imputations if is_pooled(arg) else [arg] * len(args[0].imputations) for arg in args]
        return pool_estimates([function(*arguments, **kwargs) for arguments in zip(*columns, strict=True)])

    return wrapper
