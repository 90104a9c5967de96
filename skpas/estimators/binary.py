"""Binary logistic regression."""

from typing import Any

from skpas._model.definitions import BinaryDefinition
from skpas.estimators.base import PASModel


class BinaryPAS(BinaryDefinition, PASModel):
    """Logistic regression of the more severe of two categories.

    Parameters
    ----------
    {formula}
    {scheme}
    {options}
    {integration}

    Attributes
    ----------
    coef_ : ndarray of shape (1, columns)
        The log odds ratios of ``categories_[1]``, the more severe category, whichever of `classes_` that is.
    intercept_ : ndarray of shape (1,)
    {attributes}

    Examples
    --------
    >>> from skpas.datasets import load_steele_2017
    >>> swallows = load_steele_2017().eval("unsafe = category > 'A'")
    >>> BinaryPAS("unsafe ~ group").fit(swallows).coef_.round(3)
    array([[-0.897]])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
