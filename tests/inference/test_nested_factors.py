"""Contrasts and margins average a nested factor over the levels that each level of its parent has."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from support import assert_close

from skpas import BinaryPAS

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.AliasingWarning")


def fit_counts(terms, arms, sites, unsafe, **columns):
    frame = pd.DataFrame({"arm": list(arms), "site": list(sites), "unsafe": unsafe, **columns})
    return BinaryPAS(f"safe + unsafe ~ {terms}").fit(frame.assign(safe=10 - frame["unsafe"]))


@pytest.mark.parametrize("sites", ["wxyz", "zywx", "wxwx"])
def test_contrast_averages_over_own_sites(sites):
    row = fit_counts("arm / site", "aabb", sites, [2, 4, 6, 7]).contrasts("arm").to_frame().iloc[0]
    assert_close(row[["estimate", "std_error"]], [1.522, 0.695], 1e-3)


def test_contrast_weights_sites_equally_within_each_arm():
    unsafe = np.array([2, 4, 5, 6, 7])
    table = fit_counts("arm + arm:site", "aaabb", "xyzxy", unsafe).contrasts("arm").to_frame()
    weights = np.array([-1 / 3] * 3 + [1 / 2] * 2)
    assert_close(table["estimate"], weights @ logit(unsafe / 10))
    assert_close(table["std_error"], np.sqrt(weights**2 @ (1 / unsafe + 1 / (10 - unsafe))))


def test_contrast_of_crossed_factor_averages_over_nested_cells():
    unsafe = np.array([2, 4, 5, 3, 7, 9])
    model = fit_counts("time * (arm / site)", "aabaab", "xyzxyz", unsafe, time=list("000111"))
    changes = np.diff(logit(unsafe.reshape(2, 3) / 10), axis=0)
    assert_close(model.contrasts("time").to_frame()["estimate"], changes @ [0.25, 0.25, 0.5])


def test_margins_average_over_own_sites():
    model = fit_counts("arm / site", "aabb", "wxyz", [2, 4, 6, 7])
    assert_close(model.margins("arm", at_least="unsafe").to_frame()["estimate"], [0.3, 0.65])


def test_crossed_factors_with_missing_cell_have_no_contrast():
    table = fit_counts("arm * site", "aaabb", "xyzxy", [2, 4, 5, 6, 7]).contrasts("arm").to_frame()
    assert table["estimate"].isna().all()
