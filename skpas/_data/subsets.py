"""What a whole data set shows about its values, for the checks that would misjudge a fold or a resample of it.

The summary is in a context variable, because the steps of a Pipeline do not pass on ``DataFrame.attrs``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class SupersetSummary(NamedTuple):
    """The PAS scores that occur in the whole data, and the numeric columns that hold no missing-value code there."""

    scores: frozenset[int] = frozenset()
    checked_columns: frozenset[str] = frozenset()


_EMPTY_SUMMARY = SupersetSummary()
_SUMMARY: ContextVar[SupersetSummary] = ContextVar("superset_summary")


def get_superset_summary() -> SupersetSummary:
    return _SUMMARY.get(_EMPTY_SUMMARY)


@contextmanager
def use_superset_summary(summary: SupersetSummary) -> Iterator[None]:
    """Declare that the rows read in this context are a subset of the data that `summary` describes."""
    token = _SUMMARY.set(summary)
    try:
        yield
    finally:
        _SUMMARY.reset(token)
