"""Ordinal logistic regression."""

from typing import Any

from skpas._model.definitions import OrdinalDefinition
from skpas.estimators.base import PASModel
from skpas.summaries.proportional_odds import check_proportional_odds
from skpas.table import Table


class OrdinalPAS(OrdinalDefinition, PASModel):
    """Ordinal logistic regression, in which a positive slope means a worse score.

    Parameters
    ----------
    {formula}
    {scheme}
    {options}
    {integration}
    logits : "cumulative" or "adjacent"
        logit P(Y ≤ j) = θⱼ - xβ, or log P(j + 1)/P(j) = xβ - θⱼ.
    nonproportional : list of str or True, optional
        The terms that get one slope for each logit.
    information : "expected" or "observed"
        The source of standard errors: as in SPSS and SAS, or as in R's ``clm`` and Stata. ``(1 | id)`` and `cluster`
        always use the observed information.

    Attributes
    ----------
    coef_ : ndarray of shape (columns,)
        With `nonproportional`, it has a row for each logit.
    thresholds_ : ndarray of shape (categories - 1,)
    {attributes}

    Examples
    --------
    >>> from skpas.datasets import load_steele_2017
    >>> OrdinalPAS("category ~ group * consistency").fit(load_steele_2017()).coef_.round(3)
    array([-0.248,  0.025, -1.308])
    """

    def check_proportional_odds(self) -> Table:
        """Test that each slope is the same for every logit: for all terms together, and then for each."""
        return check_proportional_odds(self._result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
