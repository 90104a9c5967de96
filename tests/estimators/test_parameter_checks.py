"""The shared parameter checks."""

import subprocess
import sys

import numpy as np
import pytest
from support import raises_error

from skpas._utils.validation import check_choice, check_confidence_level, check_integer, check_real
from skpas.exceptions import SkpasError


@pytest.mark.parametrize("value", [1, 3, 5, np.int8(3)])
def test_integer_in_closed_interval_is_converted(value):
    assert repr(check_integer("n_splits", value, 1, 5)) == str(value)


@pytest.mark.parametrize("value", [0, 6, 3.0, True, "3", None, [3]])
def test_invalid_integer_raises(value):
    with raises_error(SkpasError, "invalid_parameter", "n_splits", repr(value)):
        check_integer("n_splits", value, 1, 5)


@pytest.mark.parametrize("value", [0, 0.0, 2.5, np.float32(0.5)])
def test_real_in_closed_interval_is_converted(value):
    assert repr(check_real("alpha", value, 0)) == repr(float(value))


@pytest.mark.parametrize("value", [-0.1, np.nan, np.inf, False, "1", 1j])
def test_invalid_real_raises(value):
    with raises_error(SkpasError, "invalid_parameter", "alpha", repr(value)):
        check_real("alpha", value, 0)


@pytest.mark.parametrize("level", [0, 1.0, 95, np.nan, "0.95"])
def test_confidence_level_outside_open_interval_raises(level):
    with raises_error(SkpasError, "invalid_parameter", "level", repr(level)):
        check_confidence_level(level)


@pytest.mark.parametrize("value", ["skip", None, np.array(["warn", "raise"])])
def test_invalid_choice_error_lists_choices(value):
    with raises_error(SkpasError, "invalid_parameter", "action", '"warn"', '"raise"'):
        check_choice("action", value, ("warn", "raise"))


def test_valid_confidence_level_does_not_import_sklearn():
    code = "import sys, skpas._utils.validation as v; v.check_confidence_level(0.9); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
