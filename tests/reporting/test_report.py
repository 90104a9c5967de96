"""HTML and DOCX reports contain the fitted model's results and no participant identifiers."""

import pickle
import zipfile
from html import escape

import docx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS, Table, recode, report
from skpas.datasets import load_steele_2017
from skpas.exceptions import DataError, DroppedRowsWarning, SeparationWarning, SkpasError
from skpas.table import format_ratio
from tests.reporting.support import SWALLOWS, get_section_blocks, get_section_text
from tests.support import raises_error

STEELE_DATA = load_steele_2017()


@pytest.fixture(scope="module")
def steele_report():
    return report(OrdinalPAS("category ~ group * consistency", scheme="categorical").fit(STEELE_DATA), STEELE_DATA)


def get_category_counts(generated_report):
    return (
        get_section_blocks(generated_report, "Frequencies", Table)[0]
        .to_frame()
        .groupby("category", sort=False)["count"]
        .sum()
        .tolist()
    )


def test_report_has_every_section_in_order(steele_report):
    assert [section.title for section in steele_report.content.sections] == [
        "Primary effect", "Participants", "Frequencies", "Model", "Contrasts and probabilities", "Methods", "Results",
        "Appendix A. Data", "Appendix B. Zero cells", "Appendix C. Proportional odds",
        "Appendix D. Sensitivity to the scheme", "Appendix E. Notes on the tables",
    ]  # fmt: skip
    display = get_section_blocks(steele_report, "Frequencies", Table)[0].display
    assert [cells[3] for cells in display.values()] == [
        "experimental, mildly thick", "40", "33 (82.5%)", "4 (10.0%)", "2 (5.0%)", "1 (2.5%)"
    ]  # fmt: skip
    assert steele_report.to_html().count('src="data:image/png;base64,iVBOR') == 4
    assert steele_report.content.alerts == []


def test_methods_and_results_describe_fitted_model(steele_report):
    for phrase in ("A (PAS 1,2,4)", "cumulative logits", "Holm", f"skpas {skpas.__version__}", np.__version__):
        assert phrase in get_section_text(steele_report, "Methods")
    for phrase in (
        "160 swallows",
        "95 (59.4%) in category A",
        "0.21 (95% CI 0.08 to 0.57) for mildly thick",
    ):
        assert phrase in get_section_text(steele_report, "Results")
    test, name = (
        dict(get_section_blocks(steele_report, "Model", Table)[0].facts)["Proportional odds"].rstrip(")").split(" (")
    )
    assert test.startswith("χ²(6) = 3.07, p = 0.80")
    assert f"The {name} test did not reject proportional odds, {test}." in get_section_text(steele_report, "Results")


def test_scheme_comparison_without_raw_scores_uses_merged_categories(steele_report):
    display = get_section_blocks(steele_report, "Sensitivity to the scheme", Table)[1].display
    assert display["Scheme"][:4] == ["categorical", "1,2,4|3,5,6,7,8", "1-6|7-8", "silent"]
    assert display["Term"][:2] == ["group: experimental vs control, at consistency = thin", ""]
    # Odds ratios of experimental vs control at consistency = thin, computed from the counts of Table 6.
    expected = [0.780, (17 / 23) / (21 / 19), (8 / 32) / (8 / 32), (5 / 35) / (3 / 37)]
    assert [cell.split()[0] for cell in display["OR (95% CI)"][:4]] == [f"{ratio:.2f}" for ratio in expected]


def test_docx_contains_native_tables_and_images(steele_report, tmp_path):
    steele_report.save(tmp_path / "report.DOCX")
    document = docx.Document(tmp_path / "report.DOCX")
    assert len(document.tables) == steele_report.to_html().count("<table>")
    assert len(document.inline_shapes) == 4
    assert [cell.text for cell in document.tables[1].rows[-1].cells][-2:] == ["0.27 (0.07 to 0.99)", "0.049"]
    assert document.tables[1].rows[1].cells[0].paragraphs[0].paragraph_format.keep_with_next
    assert get_section_text(steele_report, "Results") in " ".join(paragraph.text for paragraph in document.paragraphs)


def test_labels_are_escaped_and_identifiers_are_omitted(tmp_path):
    levels = ["=1+1 <b>x</b> & a|b", "_$5 or $6_ 100%"]
    frame = SWALLOWS.assign(group=SWALLOWS["group"].cat.rename_categories(levels), note="secret")
    model = OrdinalPAS("pas ~ group + (1 | id)", scheme="three-level").fit(frame)
    generated_report = report(model, frame, tmp_path / "report.docx")
    page, docx_xml = (
        generated_report.to_html(),
        zipfile.ZipFile(tmp_path / "report.docx").read("word/document.xml").decode(),
    )
    assert "from 16 participants" in page
    for text in page, docx_xml:
        assert all(escape(level) in text for level in levels)
        assert "<b>" not in text
    for text in page, docx_xml, pickle.dumps(generated_report).decode("latin-1"):
        assert not any(private_value in text for private_value in [*frame["id"].unique(), "secret"])


@pytest.mark.usefixtures("skip_rasterization")
def test_frequencies_count_all_scores_in_fitted_rows():
    frame = SWALLOWS.astype({"age": float, "pas": float})
    frame.loc[:4, "age"], frame.loc[20, "id"], frame.loc[30, "pas"] = np.nan, None, np.nan
    with pytest.warns(DroppedRowsWarning):
        model = BinaryPAS("pas ~ group + center(age)", scheme="aspiration", cluster="id").fit(frame)
    generated_report = report(model, frame)
    assert (
        get_category_counts(generated_report)
        == np.bincount(frame.dropna()["pas"].astype(int), minlength=9)[1:].tolist()
    )
    assert "7 of 192 rows were left out" in get_section_text(generated_report, "Participants")
    assert "does not assume proportional odds" in get_section_text(generated_report, "Proportional odds")
    assert "CR3" in get_section_text(generated_report, "Methods")
    tables = get_section_blocks(generated_report, "Contrasts and probabilities", Table)
    (by_age,) = [table.to_frame() for table in tables if table.title.endswith("Odds ratios for age")]
    high, low = map(float, by_age["contrast"].item().split(" vs "))
    assert by_age["estimate"].item() == pytest.approx((high - low) * model.coef_[0, 1])


@pytest.mark.usefixtures("skip_rasterization")
def test_equivalent_input_formats_give_same_results():
    frame, formula = SWALLOWS[["group", "pas"]], "pas ~ group"
    grouped = frame.value_counts().reset_index()
    wide = pd.crosstab(frame["group"], recode(frame["pas"], "categorical")).reset_index()
    model = OrdinalPAS(formula, scheme="categorical")
    expected = get_section_text(report(model.fit(frame), frame), "Results")
    assert "192 swallows" in expected
    for fitted, data, fit_arguments in [
        (model, grouped, {"sample_weight": grouped["count"]}),
        (model, pl.from_pandas(frame), {}),
        (OrdinalPAS(scheme="categorical"), frame[["group"]], {"y": frame["pas"]}),
        (make_pipeline(PASRecoder("categorical"), OrdinalPAS(formula)), frame, {}),
    ]:
        generated_report = report(fitted.fit(data, **fit_arguments), data, **fit_arguments)
        assert get_section_text(generated_report, "Results") == expected
        assert get_category_counts(generated_report) == np.bincount(frame["pas"])[1:].tolist()
    # Columns of counts do not say that the response is the PAS, so the words are neutral.
    expected = expected.replace("a worse PAS category", "a higher category")
    expected = expected.replace("category B or worse (PAS 3, 5, 6, 7 or 8)", "category = B or higher")
    assert get_section_text(report(OrdinalPAS("A + B + C + D ~ group").fit(wide), wide), "Results") == expected


@pytest.mark.usefixtures("skip_rasterization")
@pytest.mark.parametrize(
    ("model", "section", "phrase"),
    [
        (OrdinalPAS("pas ~ group", alpha=1.0), "Model", "no tests of terms"),
        (OrdinalPAS("pas ~ 1"), "Primary effect", "no predictor"),
        (SequentialPAS("pas ~ time"), "Sensitivity to the scheme", "takes stages"),
        (
            MultinomialPAS("pas ~ time", scheme="three-level", reference="2-5"),
            "Results",
            "odds of PAS 1 rather than 2-5",
        ),
        (OrdinalPAS("pas ~ time", scheme="depth", logits="adjacent"), "Methods", "adjacent logits"),
        (BinaryPAS("I(pas > 2) ~ count"), "Results", "treated vs control"),
        (OrdinalPAS("C(rating) ~ time"), "Methods", "The outcome, C(rating), had the ordered categories 1, 2 and 3."),
        (OrdinalPAS("C(I(10 * rating)) ~ time"), "Results", "in category level 30"),
    ],
)
def test_section_text_matches_model_type(model, section, phrase):
    frame = SWALLOWS.assign(count=SWALLOWS["group"], rating=SWALLOWS["pas"].clip(upper=3))
    assert phrase in get_section_text(report(model.fit(frame), frame), section)


@pytest.mark.usefixtures("skip_rasterization")
def test_interaction_reports_ratio_of_odds_ratios():
    frame = load_steele_2017()
    generated_report = report(OrdinalPAS("category ~ group * consistency").fit(frame), frame)
    titles = [table.title for table in get_section_blocks(generated_report, "Contrasts and probabilities", Table)]
    assert "Table 4. Ratios of odds ratios for group × consistency" in titles
    assert (
        "differed by consistency (mildly thick vs thin): the ratio of odds ratios was "
        "0.27 (95% CI 0.07 to 0.99; p = 0.049)."
    ) in get_section_text(generated_report, "Results")


@pytest.mark.usefixtures("skip_rasterization")
def test_separated_odds_ratio_has_interval_under_cluster():
    frame = pd.DataFrame({"bolus": ["puree"] * 12 + ["thin"] * 20, "pas": [1] * 18 + [3] * 7 + [8] * 7})
    frame["id"] = frame.index % 8
    with pytest.warns(SeparationWarning):
        model = OrdinalPAS("pas ~ bolus", cluster="id").fit(frame)
    (row,) = model.contrasts("bolus").to_frame().itertuples()
    expected = "{} (95% CI {} to {}".format(*map(format_ratio, (row.odds_ratio, row.or_low, row.or_high)))
    assert np.isfinite([row.or_low, row.p_value]).all()
    assert f"higher for thin than for puree: odds ratio {expected}; p" in get_section_text(
        report(model, frame), "Results"
    )


@pytest.mark.usefixtures("skip_rasterization")
def test_separation_and_grid_search_add_alerts():
    frame = pd.DataFrame({"bolus": ["puree"] * 12 + ["thin"] * 20, "pas": [1] * 18 + [3] * 7 + [8] * 7})
    with pytest.warns(SeparationWarning):
        model = OrdinalPAS("pas ~ bolus").fit(frame)
    generated_report = report(model, frame)
    assert 'bolus = "puree"' in generated_report.content.alerts[0]
    assert get_section_blocks(generated_report, "Zero cells", Table)[0].display["Categories with no swallow"] == [
        "3 and 8"
    ]
    assert "Firth" in get_section_text(generated_report, "Methods")
    search = GridSearchCV(OrdinalPAS("pas ~ time"), {"scheme": ["depth", "unsafe"]}, cv=2).fit(SWALLOWS)
    assert report(search, SWALLOWS).content.alerts[-1].code == "selected_by_search"


@pytest.mark.usefixtures("skip_rasterization")
def test_proportional_odds_violation_appears_in_alerts_methods_and_results():
    scores = np.repeat([1, 3, 7, 8, 1, 3, 7], [40, 10, 39, 1, 10, 70, 10])
    frame = pd.DataFrame({"pas": scores, "arm": np.repeat(["a", "b"], 90)})
    generated_report = report(OrdinalPAS("pas ~ arm").fit(frame), frame)
    assert generated_report.content.alerts[-1].code == "proportional_odds_violation"
    assert "rejected proportional odds" in get_section_text(generated_report, "Results")
    assert "merged" in get_section_text(generated_report, "Methods")


@pytest.mark.parametrize(
    "mismatched_frame",
    [
        STEELE_DATA.iloc[1:],
        STEELE_DATA.assign(group=np.roll(STEELE_DATA["group"], 80)),
        STEELE_DATA.drop(columns="group"),
    ],
    ids=["fewer rows", "groups swapped", "no column"],
)
def test_data_other_than_training_data_raises(mismatched_frame):
    mismatched_frame = mismatched_frame.astype({name: STEELE_DATA[name].dtype for name in mismatched_frame})
    with raises_error(DataError, "training_data_mismatch", "frame"):
        report(OrdinalPAS("category ~ group").fit(STEELE_DATA), mismatched_frame)


def test_unsupported_report_raises_and_writes_no_file(tmp_path):
    path, fractional_weights = tmp_path / "report.html", np.full(len(STEELE_DATA), 1.5)
    with raises_error(DataError, "identifier_predictor", "'id'"):
        report(OrdinalPAS("pas ~ id", firth=True).fit(SWALLOWS), SWALLOWS, path)
    with raises_error(DataError, "invalid_sample_weight"):
        report(
            OrdinalPAS("category ~ group").fit(STEELE_DATA, sample_weight=fractional_weights),
            STEELE_DATA,
            path,
            sample_weight=fractional_weights,
        )
    with pytest.raises(SkpasError, match="remove_data"):
        report(OrdinalPAS("category ~ group").fit(STEELE_DATA).remove_data(), STEELE_DATA, path)
    with raises_error(DataError, "unsupported_output_format", "report.pdf"):
        report(OrdinalPAS("category ~ group").fit(STEELE_DATA), STEELE_DATA, tmp_path / "report.pdf")
    assert not list(tmp_path.iterdir())
