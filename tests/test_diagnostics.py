"""Diagnostic records, their renderings, and their collection as values."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from skpas._diagnostics import Diagnostic, collect_diagnostics, select_diagnostics, to_diagnostic
from skpas.exceptions import DataError, SeparationWarning, warn

DIAGNOSTIC = Diagnostic("Column 'age' holds 999.", "missing_code", "Pass missing=.", "Pass --missing.", column="age")


def test_rendering_uses_the_hint_of_the_interface():
    assert DIAGNOSTIC == DIAGNOSTIC.render_text() == "Column 'age' holds 999. Pass missing=."
    assert DIAGNOSTIC.render_text("cli") == "Column 'age' holds 999. Pass --missing."
    assert DIAGNOSTIC.with_changes(cli_hint="").render_text("cli") == "Column 'age' holds 999."
    assert json.loads(json.dumps(DIAGNOSTIC)) == DIAGNOSTIC


def test_record_is_immutable():
    with pytest.raises(AttributeError):
        DIAGNOSTIC.code = "other"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("container", [lambda record: record, DataError, SeparationWarning])
def test_copy_preserves_text_code_and_fields(duplicate, container):
    record = to_diagnostic(duplicate(container(DIAGNOSTIC)))
    assert record == DIAGNOSTIC
    assert vars(record) == vars(DIAGNOSTIC)


def test_selection_is_by_code_and_not_by_text():
    assert select_diagnostics([DIAGNOSTIC.render_text(), DIAGNOSTIC], "missing_code") == [DIAGNOSTIC]


def test_each_thread_collects_only_its_warnings():
    barrier = Barrier(2)

    def collect_codes(code):
        with collect_diagnostics() as diagnostics:
            barrier.wait(timeout=10)
            warn(Diagnostic("Message.", code))
            barrier.wait(timeout=10)
        return [diagnostic.code for diagnostic in diagnostics]

    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(collect_codes, ["first", "second"])) == [["first"], ["second"]]
