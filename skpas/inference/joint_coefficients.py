"""The coefficients of all submodels, with one covariance matrix."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skpas._model.results import FitResult
from skpas.inference.coefficients import estimate_coefficients


class JointCoefficients(NamedTuple):
    """The estimable coefficients, in the order of the summary. `is_robust` marks those with a robust error."""

    names: list[str]
    estimate: np.ndarray
    covariance: np.ndarray
    df: np.ndarray
    is_robust: np.ndarray


def name_coefficients(result: FitResult, logits: np.ndarray, terms: np.ndarray) -> list[str]:
    """Return a unique name for each row: its term, followed by its logit if the term has a coefficient in several."""
    has_one_logit = len(result.submodels) == 1 and result.submodels[0].layout.n_logits == 1
    return [
        term if logit == "all" or has_one_logit else f"{term} [{logit}]"
        for logit, term in zip(logits, terms, strict=True)
    ]


def compute_joint_coefficients(result: FitResult) -> JointCoefficients:
    """Return the coefficients with a covariance matrix whose diagonal gives the standard errors of the Wald summary.

    In a mixed model, only some errors are robust. The model-based correlation matrix C is then mapped to ``A C Aᵀ``,
    which is positive semidefinite. A is the identity, except that it maps the robust block to the robust correlations.
    """
    parts = [estimate_coefficients(submodel) for submodel in result.submodels]
    is_robust = np.concatenate(
        [
            submodel.covariance_estimate.find_robust_contrasts(part.jacobian)
            for submodel, part in zip(result.submodels, parts, strict=True)
        ]
    )
    estimate, std_error, df = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("estimate", "std_error", "df")
    )
    logits, terms = (np.concatenate([part.labels[name] for part in parts]) for name in ("logit", "term"))
    rows = np.flatnonzero(~np.isnan(estimate))
    jacobian, is_robust = block_diag(*(part.jacobian for part in parts))[rows], is_robust[rows]
    correlation = _to_correlation(jacobian @ result.build_covariance(bool(is_robust.all())) @ jacobian.T)
    if is_robust.any() and not is_robust.all():
        target = _to_correlation(jacobian[is_robust] @ result.build_covariance(True) @ jacobian[is_robust].T)
        transform, block = np.eye(len(rows)), np.ix_(is_robust, is_robust)
        transform[block] = _compute_matrix_power(target, 0.5) @ _compute_matrix_power(correlation[block], -0.5)
        correlation = transform @ correlation @ transform.T
    np.fill_diagonal(correlation, 1)
    covariance = correlation * np.outer(std_error[rows], std_error[rows])
    names = name_coefficients(result, logits[rows], terms[rows])
    return JointCoefficients(names, estimate[rows], covariance, df[rows], is_robust)


@np.errstate(all="ignore")
def _to_correlation(covariance: np.ndarray) -> np.ndarray:
    sds = np.sqrt(covariance.diagonal())
    return np.nan_to_num(covariance / np.outer(sds, sds))


def _compute_matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * eigenvalues.clip(1e-14) ** exponent) @ eigenvectors.T
