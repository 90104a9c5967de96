"""The plug-in protocol of the maketables package, which needs no import of it."""

from typing import Any

import pandas as pd

from skpas._model.results import FitResult
from skpas.inference.coefficients import compute_coefficient_columns
from skpas.inference.estimates import concatenate_columns
from skpas.inference.joint_coefficients import name_coefficients

_COLUMN_SOURCES = {
    "b": "estimate",
    "se": "std_error",
    "t": "statistic",
    "p": "p_value",
    "ci95l": "conf_low",
    "ci95u": "conf_high",
}


class MaketablesMixin:
    """Lets ``maketables.ETable`` tabulate the coefficients of the default summary."""

    @property
    def _result(self) -> FitResult:
        raise NotImplementedError

    def __dir__(self) -> list[str]:
        """Omit the protocol: scikit-learn's ``__dir__`` evaluates every property, and the table can need profiles."""
        return [name for name in object.__dir__(self) if not name.startswith("__maketables") and hasattr(self, name)]

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        result = self._result
        result.check_participants()
        data = concatenate_columns([compute_coefficient_columns(submodel, 0.95) for submodel in result.submodels])
        index = pd.Index(name_coefficients(result, data["logit"], data["term"]), name="Coefficient")
        return pd.DataFrame({name: data[source] for name, source in _COLUMN_SOURCES.items()}, index)

    @property
    def __maketables_depvar__(self) -> str:
        return self._result.response_encoder.name

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "ll", "aic"]

    def __maketables_stat__(self, key: str) -> Any:
        result = self._result
        n_swallows = round(float(result.response_encoder.counts.sum()))
        return {"N": n_swallows, "ll": result.log_likelihood, "aic": result.aic, "bic": result.bic}.get(key)
