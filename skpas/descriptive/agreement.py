"""Inter-rater and intra-rater agreement."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import EncodedColumn, remap_codes
from skpas._data.frames import Frame, check_index_alignment, is_frame, is_series, to_array
from skpas._data.missing import find_complete_rows
from skpas._data.outcomes import encode_outcome
from skpas._data.participants import Participants, resolve_participants
from skpas._utils.validation import check_parameter
from skpas.descriptive.participants import (
    build_participant_facts,
    get_code_columns,
    get_participant_count,
    select_participant_rows,
)
from skpas.descriptive.proportions import compute_group_intervals
from skpas.descriptive.rating_bootstrap import (
    BootstrapOptions,
    UnitStatistics,
    build_measure_display,
    estimate_measures,
)
from skpas.descriptive.tabulation import count_code_pairs, describe_categories, format_levels, merge_equal_rows
from skpas.exceptions import DataError
from skpas.scale import SchemeLike, to_vector
from skpas.table import Table

_MEASURES = ["agreement", "kappa", "linear kappa", "quadratic kappa"]


def agreement(
    first: Any,
    second: Any,
    scheme: SchemeLike | None = None,
    *,
    participant: Any = None,
    level: float = 0.95,
    n_resamples: int = 1999,
    random_state: Any = 0,
) -> Table:
    """Measure how well two sets of ratings of the same swallows agree. See also `compute_reliability`.

    Parameters
    ----------
    first, second : array-like
        PAS scores or ordered categories, paired by position. Two Series must not order one index differently.
    scheme : Scheme, str, list of lists or dict, optional
        Groups the scores first.
    participant : array-like, DataFrame, str, list of str or False, optional
        Each pair's participant, or the names of levels of the index of `first`. By default it is detected among those
        levels. The intervals then allow for repeated swallows. False declares that the pairs are independent.
    level : float
        The confidence level.
    n_resamples : int
        The number of bootstrap resamples for the kappas' intervals.
    random_state : int, numpy.random.Generator or None
        Their seed. The default makes the result the same every time.

    Returns
    -------
    Table
        A row for each ``measure``: ``agreement`` (the proportion of identical ratings), ``kappa``, ``linear kappa``
        and ``quadratic kappa``. Weights count steps on the whole scale, so 3 and 5 are two apart even if no
        rating is 4. No hypothesis is tested, so ``statistic``, ``df`` and ``p_value`` are NaN.

    Examples
    --------
    >>> table = agreement([1, 1, 2, 3, 5, 8, 8, 1], [1, 2, 2, 3, 3, 8, 7, 1])
    >>> table.to_frame()[["measure", "estimate"]].round(3)
               measure  estimate
    0        agreement     0.625
    1            kappa     0.538
    2     linear kappa     0.826
    3  quadratic kappa     0.947
    """
    options = BootstrapOptions(level, n_resamples, random_state)
    ratings = _encode_ratings(first, scheme, "first"), _encode_ratings(second, scheme, "second")
    scale, first_codes, second_codes = _align_scales(*ratings)
    check_index_alignment(first, second, "second")
    participants = _read_participants(participant, first, second)
    codes = {"first": first_codes, "second": second_codes} | get_code_columns(participants)
    is_complete, dropped_notes = find_complete_rows(codes, "pair")
    first_codes, second_codes = first_codes[is_complete], second_codes[is_complete]
    participants, category_count = select_participant_rows(participants, is_complete), len(scale.unique_values)
    units = _build_unit_statistics(first_codes, second_codes, category_count, participants)
    columns = estimate_measures(partial(_compute_measures, category_count), units, options)
    is_equal = (first_codes == second_codes).astype(np.intp)
    counts = np.bincount(is_equal, minlength=2)[None]
    lower, upper, method = compute_group_intervals(counts, np.zeros_like(is_equal), is_equal, participants, level)
    columns["conf_low"][0], columns["conf_high"][0] = lower[0, 1], upper[0, 1]
    notes = [
        "Agreement is the share of identical ratings. Kappa is Cohen's: 0 is chance and 1 is perfect agreement. "
        "Weighted kappas count steps on the whole scale, unused categories included.",
        f"For agreement, intervals are {method}. The kappas have {options.describe_method(participants)}.",
    ]
    if np.isnan(columns["estimate"]).any():
        notes.append("Every rating is in one category, so chance alone gives perfect agreement and kappa is undefined.")
    if isinstance(first, pd.Series) and isinstance(second, pd.Series) and not first.index.equals(second.index):
        notes.append("The two Series have different indexes. Their ratings were paired by position, not by index.")
    facts = [("Categories", describe_categories(scale)), ("Pairs", f"{len(is_equal):,}")]
    return Table(
        {"measure": _MEASURES, **columns},
        title="Agreement between two ratings",
        facts=[*facts, *build_participant_facts(participants)],
        notes=[*notes, *dropped_notes],
        display=build_measure_display(list(map(str.capitalize, _MEASURES)), columns, level),
    )


def _encode_ratings(ratings: Any, scheme: SchemeLike | None, parameter: str) -> EncodedColumn:
    column = getattr(ratings, "name", None)
    name = f"The {parameter} rating" + (f" (column {column!r})" if column else "")
    return encode_outcome(name, _to_column(ratings, name), scheme)


def _to_column(values: Any, name: str) -> Any:
    if is_series(values):
        return to_array(values)
    return values if isinstance(values, pd.api.extensions.ExtensionArray) else to_vector(values, name)


def _align_scales(first: EncodedColumn, second: EncodedColumn) -> tuple[EncodedColumn, np.ndarray, np.ndarray]:
    """Return the rating with the longer scale, and both ratings' codes on it. The other must be a subsequence."""
    if len(first.codes) != len(second.codes):
        message = f"The first rating has {len(first.codes):,} values and the second {len(second.codes):,}."
        hint = "They are paired by position, so pass one of each for every swallow, with NaN for a missing rating."
        raise DataError(message, "length_mismatch", hint)
    shorter, longer = sorted((first, second), key=lambda rating: len(rating.unique_values))
    shorter_labels, longer_labels = format_levels(shorter), format_levels(longer)
    if [label for label in longer_labels if label in shorter_labels] != shorter_labels:
        message = (
            f"The first rating's categories ({describe_categories(first)}) are not the second's "
            f"({describe_categories(second)}). Pass scheme=, or make both ordered categoricals with equal categories."
        )
        raise DataError(message, "incompatible_scales")
    codes = remap_codes(shorter.codes, shorter_labels, longer_labels)
    return (longer, codes, longer.codes) if shorter is first else (longer, longer.codes, codes)


def _read_participants(participant: Any, first: Any, second: Any) -> Participants | None:
    """Return the participants in an array or frame, or in the named levels of the index of `first`."""
    index_names = first.index.names if isinstance(first, pd.Series) else []
    names = list(participant) if isinstance(participant, list | tuple) else [participant]
    is_named = all(isinstance(name, str) and name in index_names for name in names)
    if participant is False or (participant is None and not any(index_names)):
        return None
    if participant is None or (names and is_named):
        return resolve_participants(Frame(first.index.to_frame(index=False)), participant)
    expected = "each pair's participant, as in participant=frame['id'], or the name of an index level"
    check_parameter("participant", participant, not np.isscalar(participant), expected)
    for ratings in (first, second):
        check_index_alignment(ratings, participant, "participant")
    if not is_frame(participant):
        name = str(getattr(participant, "name", None) or "participant")
        participant = pd.DataFrame({name: _to_column(participant, "participant")}, copy=False)
    participants = resolve_participants(frame := Frame(participant), frame.names)
    if participants is not None and len(participants.codes) != len(first):
        message = f"participant has {len(participants.codes):,} values, and the ratings have {len(first):,}."
        raise DataError(message, "length_mismatch", "Pass one for each pair of ratings.", parameter="participant")
    return participants


def _build_unit_statistics(
    first_codes: np.ndarray, second_codes: np.ndarray, category_count: int, participants: Participants | None
) -> UnitStatistics:
    """Return each unit's count of each category by each rater, and its sums of the three disagreement weights."""
    indicators, (rows, columns) = np.eye(category_count), np.divmod(np.arange(category_count**2), category_count)
    cells = np.hstack([indicators[rows], indicators[columns], _build_weights(category_count).reshape(3, -1).T])
    table = count_code_pairs(first_codes, second_codes, (category_count, category_count))
    if table.tolist() > table.T.tolist():  # The resamples must not depend on which rater is first.
        table, first_codes, second_codes = table.T, second_codes, first_codes
    if participants is None:
        counts = table.ravel()
        values, counts = cells[counts > 0], counts[counts > 0]
    else:
        shape = get_participant_count(participants), len(cells)
        unit_sums = count_code_pairs(participants.codes, first_codes * category_count + second_codes, shape) @ cells
        values, counts = merge_equal_rows(unit_sums)
    return UnitStatistics(values, counts, cells[rows != columns].mean(axis=0), cells[rows == columns].mean(axis=0))


def _build_weights(category_count: int) -> np.ndarray:
    """Return the unweighted, linear and quadratic disagreement weights, ``(3, categories, categories)``."""
    steps = np.abs(np.subtract.outer(np.arange(category_count), np.arange(category_count)))
    return np.array([steps > 0, steps, steps**2], dtype=float)


def _compute_measures(category_count: int, sums: np.ndarray) -> np.ndarray:
    """Return the agreement and the kappas, 1 − observed / expected disagreement, for each row of summed statistics."""
    first_counts, second_counts, observed = np.split(sums, [category_count, 2 * category_count], axis=1)
    pair_count = first_counts.sum(axis=1)
    expected = np.einsum("wsk,sk->sw", first_counts @ _build_weights(category_count), second_counts)
    return np.column_stack([1 - observed[:, 0] / pair_count, 1 - pair_count[:, None] * observed / expected])
