"""Alignment of ``coef_`` with ``feature_names_in_``, which feature selectors and linear explainers assume."""

import sys
from typing import Any

from skpas._design.design_matrix import DesignEncoder
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_list
from skpas.exceptions import SkpasError, warn

_FEATURE_ATTRIBUTION_PACKAGES = ("sklearn.feature_selection.", "shap.", "eli5.", "mlxtend.", "yellowbrick.")
_HINT = "Read coef_ with coef_names_. For those tools, encode X first and leave out the formula."


class CoefficientAttribute:
    """The descriptor of ``coef_``. A feature selector or explainer cannot read it unless it corresponds to X.

    Such tools pair ``coef_`` with X by position and have no other hook. A warning in ``fit`` cannot replace this check:
    a frame that holds the response often has as many columns as the formula has slopes.
    """

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator)["coef_"] = value

    def __delete__(self, estimator: Any) -> None:
        del vars(estimator)["coef_"]

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None or "coef_" not in vars(estimator):
            raise AttributeError("coef_ is set by fit.")
        is_positional = sys._getframe(1).f_globals.get("__name__", "").startswith(_FEATURE_ATTRIBUTION_PACKAGES)
        feature_names = tuple(vars(estimator).get("feature_names_in_", ())) if is_positional else ()
        if feature_names and find_feature_order(estimator.result_.encoder, feature_names) is None:
            message = (
                f"The columns of coef_ are {format_list(estimator.coef_names_)}, not those of X, so a feature "
                "selector or a linear explainer cannot use it."
            )
            raise SkpasError(message, "coefficients_not_features", _HINT, columns=tuple(estimator.coef_names_))
        return vars(estimator)["coef_"]


def find_feature_order(encoder: DesignEncoder, feature_names: tuple[str, ...]) -> list[int] | None:
    """Return the index of each feature's slope, or None unless the slopes and the features correspond one to one."""
    term_indices = encoder.columns.term_indices[encoder.has_intercept :]
    if len(term_indices) != len(feature_names):
        return None
    indices = {frozenset(encoder.get_term_variables(term)): index for index, term in enumerate(term_indices)}
    keys = [frozenset([name]) for name in feature_names]
    return [indices[key] for key in keys] if indices.keys() == set(keys) else None


def check_feature_alignment(encoder: DesignEncoder, feature_names: tuple[str, ...]) -> None:
    """Warn if there is one slope for each feature but they do not correspond, which no check of shapes can detect."""
    names = encoder.columns.names[encoder.has_intercept :]
    if len(names) == len(feature_names) and find_feature_order(encoder, feature_names) is None:
        message = (
            f"coef_ has as many columns as X, but they are {format_list(names)}, so a feature selector or a linear "
            "explainer would pair them with the wrong columns of X."
        )
        warn(Diagnostic(message, "coefficients_not_features", _HINT, columns=names))
