"""Enumeration of the schemes that group neighbouring scores."""

from itertools import combinations, pairwise

from skpas._utils.validation import check_integer
from skpas.scale import SCORES, format_score_ranges


def list_schemes(n_categories: int | None = None) -> list[str]:
    """List every grouping of neighbouring scores, for a parameter grid or for `compare_schemes`.

    Parameters
    ----------
    n_categories : int, optional
        From 2 to 8. By default all 127 schemes are listed, coarsest first.

    Returns
    -------
    list of str
        Each is a valid `scheme`.

    Examples
    --------
    >>> list_schemes(2)
    ['1|2-8', '1-2|3-8', '1-3|4-8', '1-4|5-8', '1-5|6-8', '1-6|7-8', '1-7|8']
    >>> len(list_schemes())
    127
    """
    n_scores = len(SCORES)
    if n_categories is None:
        return [scheme for count in range(2, n_scores + 1) for scheme in list_schemes(count)]
    n_cuts = check_integer("n_categories", n_categories, 2, n_scores) - 1
    return [
        "|".join(format_score_ranges(SCORES[start:stop]) for start, stop in pairwise((0, *cuts, n_scores)))
        for cuts in combinations(range(1, n_scores), n_cuts)
    ]
