"""A fit's coefficients as a statsmodels results object. Importing this module imports statsmodels."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper, Model
from statsmodels.iolib.summary import Summary
from statsmodels.stats.contrast import ContrastResults

from skpas._model.results import FitResult
from skpas.inference.joint_coefficients import compute_joint_coefficients


class PASResults(LikelihoodModelResults):
    """Wald inference in which each coefficient has its own degrees of freedom. It holds no training data.

    Attributes
    ----------
    df_resid_inference : ndarray of shape (n_coefficients,)
        Infinite for a z statistic. A test of several coefficients uses their minimum.
    """

    def __init__(self, result: FitResult) -> None:
        coefficients = compute_joint_coefficients(result)
        endog = pd.Series(name=result.response_encoder.name, dtype=float)
        model = Model(endog, pd.DataFrame(columns=coefficients.names, dtype=float), hasconst=False)
        use_t = not np.isinf(coefficients.df).all()
        super().__init__(model, coefficients.estimate, coefficients.covariance, use_t=use_t)
        self.df_resid_inference, self._is_robust = coefficients.df, coefficients.is_robust
        self.nobs, self.aic, self.bic = result.response_encoder.counts.sum(), result.aic, result.bic
        self.df_resid, self.df_model = self.nobs - result.n_parameters, len(coefficients.names)
        self._log_likelihood, self._title = result.log_likelihood, result.title

    @property
    def llf(self) -> float:
        return self._log_likelihood

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> ContrastResults:
        """Test each linear constraint, on the smallest degrees of freedom of the coefficients in it."""
        test = super().t_test(r_matrix, cov_p, use_t=False)
        if not (self.use_t if use_t is None else use_t):
            return test
        df = np.full(len(test.effect), np.inf)
        for value in np.unique(self.df_resid_inference):
            is_involved = self._find_constraints(r_matrix, np.isclose(self.df_resid_inference, value, equal_nan=True))
            df = np.where(is_involved, np.minimum(df, value), df)
        df_denom = df[0] if (df == df[0]).all() else df
        return ContrastResults(effect=test.effect, t=test.tvalue, sd=test.sd, df_denom=df_denom)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test q constraints jointly: by χ², by F on d df or, with a robust error, by Hotelling's F(q, d - q + 1)."""
        test = super().wald_test(r_matrix, cov_p, invcov, False, df_constraints, scalar)
        if not (self.use_t if use_f is None else use_f):
            return test
        n_constraints, df = test.df_denom, np.min(self.t_test(r_matrix, use_t=True).df_denom)
        if np.isinf(df):
            return test
        df_denom = df - (n_constraints - 1) * self._find_constraints(r_matrix, self._is_robust).any()
        return ContrastResults(
            F=test.statistic / n_constraints * df_denom / df, df_denom=df_denom, df_num=n_constraints
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return statsmodels' table of the coefficients."""
        summary = Summary()
        summary.add_table_params(self, alpha=alpha, use_t=self.use_t)
        summary.tables[0].title = self._title
        return summary

    def _find_constraints(self, r_matrix: Any, coefficient_mask: np.ndarray) -> np.ndarray:
        """Return a mask of the constraints, in any syntax of statsmodels, that involve a masked coefficient."""
        return np.ravel(super().t_test(r_matrix, np.diag(coefficient_mask * 1.0), use_t=False).sd) > 0


def build_statsmodels_results(result: FitResult) -> LikelihoodResultsWrapper:
    """Return `PASResults`, wrapped so that its arrays are labelled by coefficient."""
    result.check_supports_inference("to_statsmodels()")
    result.check_participants()
    return LikelihoodResultsWrapper(PASResults(result))
