"""Detection of participant and identifier columns, and the forms of ``participant=``."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error

from skpas._data.frames import Frame
from skpas._data.identifiers import encode_participants
from skpas._data.participants import detect_participants, find_identifier_columns, resolve_participants
from skpas.exceptions import DataError, FormulaError

PARTICIPANT_IDS = np.arange(64) // 4
CODES = [f"P{person:02}" for person in PARTICIPANT_IDS]
WORDS = [f"{chr(ord('A') + person)}son" for person in PARTICIPANT_IDS]


def make_frame(**columns):
    return Frame(pd.DataFrame({"age": PARTICIPANT_IDS + 50.5, "notes": [[]] * 64, **columns}))


def detect_name(exclude=(), weights=None, **columns):
    participants = detect_participants(make_frame(**columns), exclude, weights)
    return participants and participants.name


@pytest.mark.parametrize(
    "name",
    [
        "id",
        "ID",
        "subj",
        "pt",
        "Trial ID",
        "record",
        "Paciente",
        "Study ID",
        "PatientNo",
        "id_paciente",
        "Patiënt",
        "Nº Paciente",
        "患者ID",
        "Surname",
    ],
)
def test_participants_are_detected_by_name(name):
    participants = detect_participants(make_frame(**{name: PARTICIPANT_IDS + 100}))
    assert (participants.columns, participants.codes.tolist()) == ((name,), PARTICIPANT_IDS.tolist())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, lambda x: pd.DataFrame(x, dtype="category")])
@pytest.mark.parametrize("first_code", ["P00", None])
def test_participants_are_detected_by_values(convert, first_code):
    frame = Frame(convert({"bolus": ["thin"] * 64, "Kennung": [first_code, *CODES[1:]]}))
    assert detect_participants(frame).name == "Kennung"


@pytest.mark.parametrize(
    "columns",
    [
        {"protocol_id": PARTICIPANT_IDS % 3},
        {"site_id": PARTICIPANT_IDS},
        {"video": CODES},
        {"Trial ID": np.arange(64) % 4},
        {"trial": np.arange(64) % 16},
        {"patient": PARTICIPANT_IDS % 2},
        {"case": PARTICIPANT_IDS % 2 == 0},
        {"record": PARTICIPANT_IDS + 0.5},
        {"id": range(64)},
        {"id": [None] * 64},
        {"patient_id": range(64), "label": CODES},
    ],
    ids=str,
)
def test_other_columns_are_not_participants(columns):
    assert detect_name(**columns) is None


@pytest.mark.parametrize("rival", ["protocol_id", "site_id", "record", "Study ID", "Surname", "Trial ID", "label"])
def test_person_name_takes_precedence(rival):
    assert detect_name(**{rival: np.roll(CODES, 1), "subject": PARTICIPANT_IDS}) == "subject"


def test_row_number_does_not_hide_participants():
    assert detect_name(id=range(64), subject=PARTICIPANT_IDS) == "subject"
    assert detect_name(id=range(64), label=CODES) == "label"


def test_tie_raises_only_if_groupings_differ():
    assert detect_name(id=PARTICIPANT_IDS, subject=CODES) == "id"
    with raises_error(DataError, "ambiguous_participants", "'id'", "'subject'", "participant=") as error_info:
        detect_name(id=PARTICIPANT_IDS, subject=np.roll(CODES, 1))
    assert "P0" not in str(error_info.value)


def test_column_in_use_is_not_detected_or_replaced():
    assert detect_name({"id"}, id=PARTICIPANT_IDS, Surname=WORDS) is None
    assert detect_name({"patient"}, patient=PARTICIPANT_IDS % 2, record=PARTICIPANT_IDS) == "record"


def test_frequency_weights_count_as_repeats():
    assert detect_name(weights=np.full(64, 3.0), id=range(64)) == "id"
    assert detect_name(weights=np.full(64, 3.0), id=range(64), subject=PARTICIPANT_IDS) == "subject"


def test_rows_without_identifier_form_one_cluster():
    participants = detect_participants(make_frame(id=np.where(PARTICIPANT_IDS == 15, np.nan, PARTICIPANT_IDS)))
    assert (participants.codes.tolist(), participants.n_missing) == (PARTICIPANT_IDS.tolist(), 4)


def test_mostly_missing_identifier_raises_unless_another_is_complete():
    first_rows_only = np.where(np.arange(64) % 4, np.nan, PARTICIPANT_IDS)
    with raises_error(DataError, "ambiguous_participants", "'mrn'", "48 of 64"):
        detect_name(mrn=first_rows_only)
    assert detect_name(mrn=first_rows_only, record=PARTICIPANT_IDS) == "record"
    assert detect_name(mrn=first_rows_only, id=range(64)) is None


def test_resolver_accepts_three_forms():
    frame = make_frame(site=PARTICIPANT_IDS // 8, id=PARTICIPANT_IDS % 8)
    assert resolve_participants(frame, False) is None
    assert resolve_participants(frame, None).is_detected
    assert resolve_participants(frame, "site").codes.max() == 1
    composite = resolve_participants(frame, ["site", "id"])
    assert (composite.name, composite.codes.tolist(), composite.is_detected) == (
        "site:id",
        PARTICIPANT_IDS.tolist(),
        False,
    )


@pytest.mark.parametrize("value", [True, [], 1.5, pd.Series(WORDS), [["id"]]], ids=lambda value: type(value).__name__)
def test_invalid_participant_parameter_raises(value):
    with raises_error(FormulaError, "invalid_parameter", "cluster") as error_info:
        resolve_participants(make_frame(id=PARTICIPANT_IDS), value, "cluster")
    assert "Ason" not in str(error_info.value)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "a ", "b", None]), st.sampled_from([1, 2, 11, None])), min_size=1))
def test_composite_codes_match_groupby(rows):
    data = pd.DataFrame(rows, columns=["site", "id"], dtype=object)
    codes, labels = encode_participants(Frame(data), ["site", "id"])
    keys = [None if None in (site, number) else f"{site.strip()}:{number}" for site, number in rows]
    assert codes.tolist() == pd.factorize(np.array(keys, dtype=object))[0].tolist()
    assert [[*labels, None][code] for code in codes] == keys


@pytest.mark.parametrize("participants", [{}, {"id": PARTICIPANT_IDS}], ids=["without id", "with id"])
@pytest.mark.parametrize(("name", "values"), [("Surname", WORDS), ("Hospital ID", CODES), ("Sukunimi", WORDS)])
def test_identifier_predictors_are_found_in_any_language(participants, name, values):
    ordinary = {
        "bolus": list("abcdefgh") * 8,
        "site": [f"site {p // 3}" for p in PARTICIPANT_IDS],
        "volume": np.arange(64),
    }
    frame = make_frame(**participants, **ordinary, **{name: values})
    assert find_identifier_columns(frame, ["age", *ordinary, name]) == [name]
