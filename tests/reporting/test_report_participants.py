"""A report follows the model's participants, and never shows an identifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skpas import BinaryPAS, OrdinalPAS, Table, frequency_table, read_table, report
from skpas.datasets import load_steele_2017
from skpas.exceptions import DataError
from skpas.reporting.diagnostics import find_unmodeled_repeats
from tests.reporting.support import SWALLOWS, get_section_blocks, get_section_text
from tests.support import raises_error

pytestmark = pytest.mark.usefixtures("skip_rasterization")

PERSON_CODES = pd.factorize(SWALLOWS["id"])[0]
SURNAMES = [f"Zz{letter}owski" for letter in "abcdefghijklmnop"]  # invented
IDENTIFIERS = {
    "Surname": np.take(SURNAMES, PERSON_CODES),
    "Nachname": np.take(SURNAMES, PERSON_CODES),
    "Hospital ID": [f"P{4710 + code}" for code in PERSON_CODES],
}


@pytest.mark.parametrize("name", IDENTIFIERS)
@pytest.mark.parametrize("columns", [["pas"], ["id", "pas"]])
def test_identifier_predictor_is_refused_by_its_values(name, columns):
    frame = SWALLOWS[columns].assign(**{name: IDENTIFIERS[name]})
    model = BinaryPAS(f"pas ~ `{name}`", scheme="unsafe", alpha=1.0).fit(frame)
    with raises_error(DataError, "identifier_predictor", repr(name)):
        report(model, frame)


def test_one_hot_encoded_identifier_is_refused():
    frame = SWALLOWS[["id", "age"]].assign(Surname=IDENTIFIERS["Surname"])
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["Surname"]))
    fitted = make_pipeline(encoder, BinaryPAS(alpha=1.0)).set_output(transform="pandas").fit(frame, SWALLOWS["pas"] > 2)
    with raises_error(DataError, "identifier_predictor", "'Surname'"):
        report(fitted, frame, y=SWALLOWS["pas"] > 2)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_reader_notes_on_unused_columns_are_omitted(tmp_path):
    frame = SWALLOWS.assign(Surname=IDENTIFIERS["Surname"])
    frame.loc[0, "Surname"] = frame.loc[0, "Surname"].upper()
    frame.to_csv(tmp_path / "names.csv", index=False)
    frame = read_table(tmp_path / "names.csv")
    page = report(BinaryPAS("pas ~ time", scheme="unsafe").fit(frame), frame).to_html()
    assert "Read 192 rows" in page
    assert "owski" not in page.lower()


@pytest.mark.parametrize(
    ("formula", "cluster", "participant"),
    [
        ("pas ~ group", None, "id"),
        ("pas ~ .", None, "id"),
        ("pas ~ group", False, False),
        ("pas ~ group + (1 | id)", None, "id"),
        ("pas ~ group", ["group", "number"], "id"),
        ("pas ~ group + (1 | group:number)", None, "id"),
    ],
)
def test_tables_use_participants_of_model(formula, cluster, participant):
    frame = SWALLOWS[["id", "group", "pas"]]
    if "number" in f"{formula}{cluster}":
        frame = frame.assign(
            number=frame.groupby("group", observed=True)["id"].transform(lambda ids: pd.factorize(ids)[0])
        )
    model = BinaryPAS(formula, scheme="unsafe", cluster=cluster).fit(frame)
    generated_report = report(model, frame)
    actual = get_section_blocks(generated_report, "Frequencies", Table)[0].to_frame()
    expected = frequency_table(frame, "pas", "group", participant=participant).to_frame()
    np.testing.assert_allclose(actual[["conf_low", "conf_high"]], expected[["conf_low", "conf_high"]])
    ratios = get_section_blocks(generated_report, "Sensitivity to the scheme", Table)[1].to_frame()
    assert ratios["p_value"].iloc[0] == pytest.approx(model.summary().to_frame()["p_value"].iloc[1], rel=1e-4)
    assert "MRN" not in generated_report.to_html()


@pytest.mark.parametrize(
    ("name", "values", "cluster", "expect_warning"),
    [
        ("Study ID", np.arange(160) // 4, None, False),
        ("id", np.arange(160) // 4, False, False),
        ("id", np.arange(160), "site", False),
        ("Rater ID", np.arange(160) % 3, "site", False),
        ("id", np.arange(160) // 4, "site", False),
        ("id", np.arange(160) % 40, "site", True),
        ("Teilnehmer", [f"T{index % 40}" for index in range(160)], "site", True),
    ],
)
def test_participants_that_cross_model_grouping_are_reported(name, values, cluster, expect_warning):
    frame = load_steele_2017().assign(site=np.arange(160) // 8, **{name: values})
    diagnostics = find_unmodeled_repeats(OrdinalPAS("category ~ group", cluster=cluster).fit(frame).result_, frame)
    actual = [(item.fields["column"], "160 rows from 40 participants" in item) for item in diagnostics]
    assert actual == [(name, True)] * expect_warning


@pytest.mark.parametrize("name", ["protocol_id", "scanner_id"])
@pytest.mark.parametrize("values", [np.arange(192) % 3, PERSON_CODES % 3])
def test_identifier_of_another_entity_gives_no_warning(name, values):
    frame = SWALLOWS.assign(**{name: values})
    model = BinaryPAS("pas ~ time + (1 | id)", scheme="unsafe").fit(frame)
    assert list(find_unmodeled_repeats(model.result_, frame)) == []


def test_swallows_without_a_detected_identifier_are_not_counted_as_a_participant():
    frame = SWALLOWS.assign(id=SWALLOWS["id"].mask(SWALLOWS.index % 20 == 0))
    generated_report = report(BinaryPAS("pas ~ group + time", scheme="unsafe").fit(frame), frame)
    expected = "182 swallows from 16 participants (group: 8 control and 8 treated), and 10 with no identifier"
    assert expected in get_section_text(generated_report, "Participants")
    counts = get_section_blocks(generated_report, "Participants", Table)[-1].to_frame()
    assert counts["participants"].tolist() == [8] * 4


def test_identifier_in_the_index_gives_the_same_table_of_characteristics():
    tables = [
        get_section_blocks(report(BinaryPAS("pas ~ group", scheme="unsafe").fit(frame), frame), "Participants", Table)
        for frame in (SWALLOWS, SWALLOWS.set_index("id"))
    ]
    assert tables[1][0].display == tables[0][0].display
