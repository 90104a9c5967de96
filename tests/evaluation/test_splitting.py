"""Grouped, stratified fold assignment."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from skpas.evaluation.splitting import make_folds


@settings(max_examples=60)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=5, max_size=30), st.integers(2, 5))
def test_folds_preserve_groups_and_stratify_events(groups, n_folds):
    group_codes, events = np.repeat(range(len(groups)), list(map(len, groups))), np.concatenate(groups)
    folds = make_folds(n_folds, group_codes, events, 0, "participants")[0]
    assert (pd.Series(folds).groupby(group_codes).nunique() == 1).all()
    assert set(folds) == set(range(n_folds))
    assert np.ptp(np.bincount(folds, events)) <= max(map(sum, groups))
    assert np.count_nonzero(np.bincount(folds, events)) == min(n_folds, sum(map(any, groups)))
