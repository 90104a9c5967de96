"""Reliability of any number of raters, from one row for each rating."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skpas._data.frames import Frame
from skpas._data.identifiers import is_participant_name
from skpas._data.missing import find_complete_rows
from skpas._data.participants import Participants, resolve_participants
from skpas._utils.text import format_count
from skpas._utils.validation import check_parameter
from skpas.descriptive.participants import (
    ParticipantLike,
    build_participant_facts,
    get_code_columns,
    select_participant_rows,
)
from skpas.descriptive.rating_bootstrap import BootstrapOptions, build_measure_display, estimate_measures
from skpas.descriptive.reliability_measures import MEASURES, RatingLayout
from skpas.descriptive.tabulation import (
    combine_codes,
    describe_categories,
    encode_factor_column,
    encode_outcome_column,
    factorize_sorted,
    parse_column_names,
)
from skpas.exceptions import DataError
from skpas.scale import SchemeLike
from skpas.table import Table

MAX_RATERS = 200
MAX_CATEGORIES = 30
_LABELS = ["Exact agreement", "Fleiss's kappa", "Krippendorff's alpha (ordinal)", "Gwet's AC2 (ordinal)", "ICC(2,1)"]
_DEFINITIONS = (
    "Exact agreement is the share of pairs of raters who gave an item the same score. The other measures are 1 for "
    "perfect agreement and 0 for chance. Kappa counts every disagreement alike; alpha and AC2 count near misses as "
    "partial agreement, and AC2 stays high when one score is very common. ICC(2,1) is the two-way random-effects "
    "intraclass correlation for the absolute agreement of one rater, and treats the scale's steps as equal."
)


def compute_reliability(
    frame: Any,
    column: str = "pas",
    *,
    item: str | Sequence[str],
    rater: str | Sequence[str],
    scheme: SchemeLike | None = None,
    participant: ParticipantLike = None,
    level: float = 0.95,
    n_resamples: int = 1999,
    random_state: Any = 0,
) -> Table:
    """Measure how well two or more raters agree. Not every rater needs to have scored every item.

    Parameters
    ----------
    frame : pandas.DataFrame or polars.DataFrame
        One row for each rating.
    column : str
        PAS scores, or ordered categories.
    item : str or list of str
        Identifies what was rated, usually a swallow. Its labels may restart for each participant.
    rater : str or list of str
        Identifies the rater or, for intra-rater reliability, the occasion.
    scheme : Scheme, str, list of lists or dict, optional
        Groups the scores first.
    participant : str, list of str or False, optional
        Identifies the participants, whom the intervals resample. By default it is detected. False resamples items.
    level : float
        The confidence level.
    n_resamples : int
        The number of bootstrap resamples.
    random_state : int, numpy.random.Generator or None
        Their seed. The default makes the result the same every time.

    Returns
    -------
    Table
        A row for each ``measure``: ``agreement``, ``Fleiss kappa``, ``Krippendorff alpha`` (ordinal), ``Gwet AC2``
        (ordinal weights) and ``ICC(2,1)``. No hypothesis is tested, so ``statistic``, ``df`` and ``p_value`` are NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> scores = [1, 1, 2] + [3, 3, 3] + [8, 7, 8] + [1, 1, 1] + [5, 3, 5]
    >>> ratings = pd.DataFrame({"pas": scores, "video": sorted([1, 2, 3, 4, 5] * 3), "rater": list("abc") * 5})
    >>> compute_reliability(ratings, "pas", item="video", rater="rater").to_frame()[["measure", "estimate"]].round(2)
                  measure  estimate
    0           agreement      0.60
    1        Fleiss kappa      0.48
    2  Krippendorff alpha      0.93
    3            Gwet AC2      0.93
    4            ICC(2,1)      0.95
    """
    options, source = BootstrapOptions(level, n_resamples, random_state), Frame(frame)
    item_names, rater_names = parse_column_names(item, column), parse_column_names(rater, column)
    check_parameter("item", item, bool(item_names), "a column name or a list of names")
    check_parameter("rater", rater, bool(rater_names), "a column name or a list of names")
    factors = {
        name: encode_factor_column(source, name) for name in parse_column_names(item_names + rater_names, column)
    }
    outcome = encode_outcome_column(source, column, scheme)
    excluded_names = [column, *rater_names, *(name for name in item_names if not is_participant_name(name))]
    participants = resolve_participants(source, participant, exclude=excluded_names)
    # A row without a score is a gap in the design, so it needs no warning.
    is_rated = outcome.codes >= 0 if (outcome.codes >= 0).any() else np.ones(len(source), dtype=bool)
    codes = {column: outcome.codes} | {name: factor.codes for name, factor in factors.items()}
    codes |= get_code_columns(participants)
    is_complete, notes = find_complete_rows({name: values[is_rated] for name, values in codes.items()}, "rating")
    row_indices = np.flatnonzero(is_rated)[is_complete]
    participants = select_participant_rows(participants, row_indices)
    rater_codes, rater_rows = combine_codes([factors[name] for name in rater_names], row_indices)
    item_codes, _ = combine_codes([factors[name] for name in item_names], row_indices)
    item_codes, item_units = _nest_items(item_codes, participants)
    layout = RatingLayout(len(outcome.unique_values), len(rater_rows))
    _check_design(item_codes, rater_codes, layout, column, item_names, rater_names)
    units = layout.build_unit_statistics(item_codes, rater_codes, outcome.codes[row_indices], item_units)
    columns = estimate_measures(layout.compute_measures, units, options)
    method_notes = [_DEFINITIONS, f"Intervals are {options.describe_method(participants)}. They apply to these raters."]
    if np.isnan(columns["estimate"]).any():
        method_notes.append("A measure without a value is undefined, as when every rating is in one category.")
    facts = [
        ("Categories", describe_categories(outcome)),
        ("Ratings", f"{len(row_indices):,}"),
        ("Items", f"{len(item_units):,} ({':'.join(item_names)})"),
        ("Raters", f"{layout.rater_count:,} ({':'.join(rater_names)})"),
    ]
    return Table(
        {"measure": MEASURES, **columns},
        title=f"Reliability of {column}",
        facts=[*facts, *build_participant_facts(participants)],
        notes=[*method_notes, *notes],
        display=build_measure_display(_LABELS, columns, level),
    )


def _nest_items(item_codes: np.ndarray, participants: Participants | None) -> tuple[np.ndarray, np.ndarray]:
    """Return item codes that differ between participants, and the resampling unit of each item."""
    label_count = item_codes.max() + 1
    if participants is None:
        return item_codes, np.arange(label_count)
    item_codes, keys = factorize_sorted(participants.codes * label_count + item_codes)
    return item_codes, keys // label_count


def _check_design(
    item_codes: np.ndarray,
    rater_codes: np.ndarray,
    layout: RatingLayout,
    column: str,
    item: list[str],
    rater: list[str],
) -> None:
    if not 2 <= layout.category_count <= MAX_CATEGORIES:
        message = (
            f"Column {column!r} has {layout.category_count:,} categories; reliability needs 2 to {MAX_CATEGORIES}."
        )
        raise DataError(message, "invalid_category_count", "Check the column and its scheme.", column=column)
    if not 2 <= layout.rater_count <= MAX_RATERS:
        message = f"rater={rater!r} gives {format_count(layout.rater_count, 'rater')}; pass from 2 to {MAX_RATERS}."
        raise DataError(
            message, "invalid_group_count", "Check the column, and any filter on the rows.", column=rater[0]
        )
    if duplicate_count := len(item_codes) - len(factorize_sorted(item_codes * layout.rater_count + rater_codes)[1]):
        message = f"{format_count(duplicate_count, 'row')} repeat a combination of item={item!r} and rater={rater!r}."
        hint = "List in `item` every column that identifies a swallow, or keep one rating by each rater of each item."
        raise DataError(message, "duplicate_measurements", hint, column=item[0])
    if np.count_nonzero(np.bincount(item_codes) >= 2) < 2:
        message = f"Fewer than two items of item={item!r} have ratings by two or more raters."
        hint = "Check that all ratings of a swallow have the same values in `item` and in the participant column."
        raise DataError(message, "too_few_rows", hint, column=item[0])
