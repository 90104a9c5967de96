"""Multinomial logistic regression."""

from skpas._model.definitions import MultinomialDefinition
from skpas.estimators.base import PASModel


class MultinomialPAS(MultinomialDefinition, PASModel):
    """Logistic regression of each category against a reference, assuming no order.

    Parameters
    ----------
    {formula}
    {scheme}
    {options}
    reference : label, optional
        The category that the others are compared with. By default it is the least severe one observed.

    Attributes
    ----------
    coef_ : ndarray of shape (categories - 1, columns)
    intercept_ : ndarray of shape (categories - 1,)
    {attributes}

    Examples
    --------
    >>> from skpas.datasets import load_steele_2017
    >>> MultinomialPAS("category ~ group").fit(load_steele_2017()).coef_.round(3).ravel()
    array([-0.975, -0.832, -0.767])
    """
