"""Rank tests. PAS data are mostly ties, so each works from counts, and is exact given the ties if n is small."""

from math import copysign, inf, nan, sqrt
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr, stdtr

from skpas._utils.text import format_count
from skpas.descriptive.clustered_tests import compute_clustered_p_value
from skpas.descriptive.participants import ParticipantLike
from skpas.descriptive.permutation import BlockNull, TableNull, compute_centered_ranks
from skpas.descriptive.rank_effects import (
    estimate_epsilon_squared,
    estimate_kendall_w,
    estimate_matched_biserial,
    estimate_rank_biserial,
    estimate_spearman_rho,
)
from skpas.descriptive.rank_results import RankTestOptions, Statistic, build_rank_table
from skpas.descriptive.rank_samples import build_bivariate_samples, build_independent_samples, build_matched_samples
from skpas.scale import SchemeLike
from skpas.table import Table

_CHI_SQUARED_APPROXIMATION = "the χ² approximation, corrected for ties"


def mann_whitney(
    frame: Any,
    column: str,
    by: str,
    *,
    participant: ParticipantLike = None,
    scheme: SchemeLike | None = None,
    method: str = "auto",
    n_resamples: int = 9999,
    random_state: Any = 0,
    level: float = 0.95,
) -> Table:
    """Compare two groups of swallows with the Mann-Whitney U test.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    by : str
        Two groups, in the order of their categories, or else in sorted order.
    participant : str, list of str or False, optional
        The column, or combination of columns, that identifies participants. By default it is detected. With repeated
        swallows, the p-value and the interval treat participants as the independent units, whether the groups lie
        between or within them. False declares that the rows are independent.
    scheme : Scheme, str, list of lists or dict, optional
        Groups the scores first, and ranks them in the scheme's order.
    method : {"auto", "exact", "permutation", "asymptotic"}
        "auto" is asymptotic for large samples. For small ones it is exact or, past a size limit, permutation.
    n_resamples : int
        The number of random permutations, if any are drawn.
    random_state : int, numpy.random.Generator or None
        Their seed. The default makes the result the same every time.
    level : float
        The confidence level of the effect size.

    Returns
    -------
    Table
        ``estimate`` is the rank-biserial correlation, P(second is worse) − P(first is worse), over all pairs of one
        swallow from each group. ``statistic`` is the first group's U, which R prints as W.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"pas": [1, 1, 1, 2, 2, 3, 5, 8], "bolus": ["puree"] * 4 + ["thin"] * 4})
    >>> mann_whitney(swallows, "pas", by="bolus").to_frame()[["estimate", "statistic", "p_value", "method"]].round(4)
       estimate  statistic  p_value method
    0    0.9375        0.5   0.0571  exact
    """
    options = RankTestOptions(method, n_resamples, random_state, level)
    samples = build_independent_samples(frame, column, by, participant, scheme, multigroup_test="kruskal_wallis")
    sizes, tie_counts, n = samples.values.sum(axis=1), samples.values.sum(axis=0), samples.size
    n_pairs, ranks = float(sizes[0]) * sizes[1], compute_centered_ranks(tie_counts)
    rank_sum = samples.values[1] @ ranks
    if samples.clustered is not None:
        p_value = compute_clustered_p_value(samples.clustered, options)
    else:
        asymptotic = _approximate_normal_p_value(rank_sum, n_pairs * (tie_counts @ ranks**2) / (n * (n - 1)))
        is_small = sizes.min() * _compute_nonmodal_proportion(tie_counts) < 20
        p_value = options.compute_p_value(TableNull(sizes, tie_counts, True), n * rank_sum, is_small, asymptotic)
    first, second = samples.labels
    note = (
        f"The rank-biserial correlation r runs from -1 to 1. It is positive when {second} tends to score "
        f"{samples.direction} than {first}. U counts the pairs of swallows in which {first} is higher, ties as ½."
    )
    effect, statistic = estimate_rank_biserial(samples, level), Statistic("U", (n_pairs - rank_sum) / 2)
    subject = f"{column} by {by}: {second} vs {first}"
    return build_rank_table("Mann-Whitney U", subject, samples, effect, statistic, p_value, note)


def kruskal_wallis(
    frame: Any,
    column: str,
    by: str,
    *,
    participant: ParticipantLike = None,
    scheme: SchemeLike | None = None,
    method: str = "auto",
    n_resamples: int = 9999,
    random_state: Any = 0,
    level: float = 0.95,
) -> Table:
    """Compare two or more groups of swallows with the Kruskal-Wallis test.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    by : str
        The groups.
    participant, scheme, method, n_resamples, random_state, level
        As in `mann_whitney`.

    Returns
    -------
    Table
        ``statistic`` is H, corrected for ties. ``estimate`` is ε² = H / (n − 1), the proportion of the ranks'
        variance that lies between the groups.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"pas": [1, 1, 2, 1, 3, 3, 5, 7, 8], "volume": [5, 5, 5, 10, 10, 10, 20, 20, 20]})
    >>> kruskal_wallis(swallows, "pas", by="volume").to_frame()[["estimate", "statistic", "p_value"]].round(4)
       estimate  statistic  p_value
    0    0.7768     6.2145   0.0214
    """
    options = RankTestOptions(method, n_resamples, random_state, level)
    samples = build_independent_samples(frame, column, by, participant, scheme)
    sizes, tie_counts = samples.values.sum(axis=1), samples.values.sum(axis=0)
    effect = estimate_epsilon_squared(samples, level)
    statistic = Statistic("H", (samples.size - 1) * effect.estimate, len(sizes) - 1)
    if samples.clustered is not None:
        p_value = compute_clustered_p_value(samples.clustered, options)
    else:
        rank_sums = samples.values @ compute_centered_ranks(tie_counts)
        asymptotic = chdtrc(statistic.df, statistic.value), _CHI_SQUARED_APPROXIMATION
        is_small = sizes.min() * _compute_nonmodal_proportion(tie_counts) < 10
        p_value = options.compute_p_value(TableNull(sizes, tie_counts, False), rank_sums, is_small, asymptotic, sizes)
    note = "ε² is the share of the ranks' variance that lies between the groups, from 0 to 1. It has no direction."
    return build_rank_table("Kruskal-Wallis", f"{column} by {by}", samples, effect, statistic, p_value, note)


def wilcoxon(
    frame: Any,
    column: str,
    by: str,
    participant: ParticipantLike = None,
    *,
    scheme: SchemeLike | None = None,
    method: str = "auto",
    n_resamples: int = 9999,
    random_state: Any = 0,
    level: float = 0.95,
) -> Table:
    """Compare two conditions within participants with the Wilcoxon signed-rank test.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    by : str
        Two conditions, in the order of their categories, or else in sorted order ("post" sorts before "pre").
    participant : str or list of str, optional
        Identifies the participants, who have one row in each condition; see `aggregate`. By default it is detected.
    scheme, method, n_resamples, random_state, level
        As in `mann_whitney`.

    Returns
    -------
    Table
        ``estimate`` is the matched-pairs rank-biserial correlation among those who changed, positive when the second
        condition is worse. ``statistic`` is V, as R's ``wilcox.test(first, second, paired=TRUE)`` gives it.

    Examples
    --------
    >>> import pandas as pd
    >>> scores = [8, 5, 3, 7, 3, 2] + [3, 2, 1, 5, 3, 1]
    >>> swallows = pd.DataFrame({"pas": scores, "week": [0] * 6 + [4] * 6, "id": list("abcdef") * 2})
    >>> wilcoxon(swallows, "pas", by="week", participant="id").to_frame()[["estimate", "statistic", "p_value"]]
       estimate  statistic  p_value
    0      -1.0       15.0   0.0625
    """
    options = RankTestOptions(method, n_resamples, random_state, level)
    samples = build_matched_samples(frame, column, by, participant, scheme, multigroup_test="friedman")
    differences = samples.values[:, 1] - samples.values[:, 0]
    differences = differences[differences != 0]
    n_changed, magnitudes = len(differences), np.abs(differences)
    ranks = compute_centered_ranks(np.bincount(magnitudes))[magnitudes] + n_changed + 1
    signed_sum, total = np.sign(differences) @ ranks / 2, ranks.sum() / 2
    null, rank_sums = BlockNull(np.column_stack([-ranks, ranks])), [-2 * signed_sum, 2 * signed_sum]
    asymptotic = _approximate_normal_p_value(signed_sum, ranks @ ranks / 4)
    p_value = options.compute_p_value(null, rank_sums, n_changed < 50, asymptotic)
    (first, second), n_higher, n_equal = samples.labels, np.count_nonzero(differences > 0), samples.size - n_changed
    note = (
        f"The matched-pairs rank-biserial correlation r runs from -1 to 1. It is positive when {second} tends to "
        f"score {samples.direction} than {first}. V sums the ranks of those who are higher under {first}."
    )
    caveat = (
        "Changes are ranked by their number of steps, as if all steps of the scale were equal. "
        f"Those with no change ({format_count(n_equal, 'participant')}) count towards neither r nor p."
    )
    comparison, counts = f"{second} vs {first}", f"{n_higher} higher, {n_changed - n_higher} lower, {n_equal} equal"
    samples = samples._replace(facts=[*samples.facts, (comparison, counts)], notes=[caveat, *samples.notes])
    effect, statistic = estimate_matched_biserial(differences, ranks, level), Statistic("V", (total - signed_sum) / 2)
    subject = f"{column} by {by}: {comparison}"
    return build_rank_table("Wilcoxon signed-rank", subject, samples, effect, statistic, p_value, note)


def friedman(
    frame: Any,
    column: str,
    by: str,
    participant: ParticipantLike = None,
    *,
    scheme: SchemeLike | None = None,
    method: str = "auto",
    n_resamples: int = 9999,
    random_state: Any = 0,
    level: float = 0.95,
) -> Table:
    """Compare two or more conditions within participants with the Friedman test.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    by : str
        The conditions.
    participant : str or list of str, optional
        Identifies the participants, who have one row in each condition; see `aggregate`. By default it is detected.
    scheme, method, n_resamples, random_state, level
        As in `mann_whitney`.

    Returns
    -------
    Table
        ``statistic`` is χ², corrected for ties. ``estimate`` is Kendall's W = χ² / (participants × df).

    Examples
    --------
    >>> import pandas as pd
    >>> scores = [1, 2, 5] + [1, 1, 3] + [2, 3, 8] + [1, 3, 3]
    >>> swallows = pd.DataFrame({"pas": scores, "volume": [5, 10, 20] * 4, "id": sorted("abcd" * 3)})
    >>> friedman(swallows, "pas", by="volume", participant="id").to_frame()[["estimate", "p_value"]].round(4)
       estimate  p_value
    0     0.875   0.0185
    """
    options = RankTestOptions(method, n_resamples, random_state, level)
    samples = build_matched_samples(frame, column, by, participant, scheme)
    scores, df = samples.values, len(samples.labels) - 1
    ranks = sum((np.sign(scores - condition[:, None]) for condition in scores.T), np.zeros_like(scores, float))
    effect, is_varying = estimate_kendall_w(ranks, level), ranks.any(axis=1)
    rank_sums, statistic = ranks.sum(axis=0), Statistic("χ²", samples.size * df * effect.estimate, df)
    asymptotic = chdtrc(df, statistic.value), _CHI_SQUARED_APPROXIMATION
    null = BlockNull(ranks.compress(is_varying, axis=0))
    p_value = options.compute_p_value(null, rank_sums, len(null.ranks) < 30, asymptotic)
    note = (
        "Kendall's W runs from 0, when the conditions have equal mean ranks, to 1, when every participant orders "
        "them alike. It has no direction."
    )
    return build_rank_table("Friedman", f"{column} by {by}", samples, effect, statistic, p_value, note)


def spearman(
    frame: Any,
    column: str,
    other: str,
    *,
    participant: ParticipantLike = None,
    scheme: SchemeLike | None = None,
    method: str = "auto",
    n_resamples: int = 9999,
    random_state: Any = 0,
    level: float = 0.95,
) -> Table:
    """Test Spearman's rank correlation between the scores and another column.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
    column : str
        PAS scores, or ordered categories.
    other : str
        Numbers or ordered categories.
    participant, scheme, method, n_resamples, random_state, level
        As in `mann_whitney`.

    Returns
    -------
    Table
        ``estimate`` is ρ, the correlation of the midranks, positive when scores are worse at higher values of
        `other`. ``statistic`` is t = ρ √((n − 2) / (1 − ρ²)), or NaN with repeated swallows.

    Examples
    --------
    >>> import pandas as pd
    >>> swallows = pd.DataFrame({"pas": [1, 1, 2, 1, 3, 8, 5], "age": [51, 58, 60, 66, 71, 75, 83]})
    >>> spearman(swallows, "pas", "age").to_frame()[["estimate", "p_value", "method"]].round(4)
       estimate  p_value method
    0    0.8524   0.0286  exact
    """
    options = RankTestOptions(method, n_resamples, random_state, level)
    samples = build_bivariate_samples(frame, column, other, participant, scheme)
    y_counts, x_counts = map(np.bincount, samples.values)
    effect, cross_product = estimate_spearman_rho(samples, [y_counts, x_counts], level)
    if samples.clustered is not None:
        statistic, p_value = Statistic("t", nan), compute_clustered_p_value(samples.clustered, options)
    else:
        rho, df = effect.estimate, samples.size - 2
        statistic = Statistic("t", rho * sqrt(df / (1 - rho**2)) if abs(rho) < 1 else copysign(inf, rho), df)
        asymptotic = 2 * stdtr(df, -abs(statistic.value)), "the two-sided t approximation, with midranks for ties"
        is_small = samples.size * _compute_nonmodal_proportion(y_counts) * _compute_nonmodal_proportion(x_counts) < 20
        p_value = options.compute_p_value(TableNull(y_counts, x_counts, True), cross_product, is_small, asymptotic)
    note = (
        f"Spearman's ρ runs from -1 to 1. It is positive when scores tend to be {samples.direction} at higher {other}."
    )
    return build_rank_table("Spearman", f"{column} and {other}", samples, effect, statistic, p_value, note)


def _compute_nonmodal_proportion(tie_counts: np.ndarray) -> float:
    """Return the proportion of values outside the modal level, which scales the effective sample size."""
    return 1 - tie_counts.max() / tie_counts.sum()


def _approximate_normal_p_value(rank_sum: float, variance: float) -> tuple[float, str]:
    """Return the p-value and the method's name. `rank_sum` is centered and doubled: the continuity correction is 1."""
    p_value = 2 * ndtr(-max(abs(rank_sum) - 1, 0) / sqrt(variance))
    return p_value, "the two-sided normal approximation, corrected for ties and for continuity"
