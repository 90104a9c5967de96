"""A report's words and tests depend on what the response means, and on whether the data were imputed."""

import re

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

from skpas import BinaryPAS, OrdinalPAS, Table, plots, report
from skpas.plots._axes import create_offscreen_axes
from skpas.reporting.document import RenderedFigure
from tests.reporting.support import SWALLOWS, get_section_blocks, get_section_text

pytestmark = pytest.mark.usefixtures("skip_rasterization")


def list_tables(generated_report):
    return [block for _, blocks in generated_report.content.sections for block in blocks if isinstance(block, Table)]


@pytest.mark.parametrize("response", ["fois", "C(fois)"])
def test_other_scale_is_described_in_neutral_words(response):
    frame = SWALLOWS[["id", "time"]].assign(fois=8 - SWALLOWS["pas"].clip(upper=4))
    page = report(OrdinalPAS(f"{response} ~ time").fit(frame), frame).to_html().partition("<title>")[2]
    assert not re.findall(r".{0,40}(?:\bPAS\b|worse|spiration|Rosenbek|sever).{0,40}", page)
    assert "higher odds of a higher category" in page
    assert plots.frequencies(frame, "fois", ax=create_offscreen_axes()).get_legend().get_title().get_text() != "PAS"


@pytest.mark.parametrize(("other", "event"), [("oral", "tube"), ("no aspiration", "aspiration")])
def test_event_is_named_in_results_caption_and_axis(other, event):
    frame = SWALLOWS[["id", "time"]].assign(outcome=np.where(SWALLOWS["pas"] > 2, event, other))
    model = BinaryPAS("outcome ~ time").fit(frame)
    generated_report = report(model, frame)
    assert f"odds of {event} rather than {other} " in get_section_text(generated_report, "Results")
    assert f"odds of {event} " in get_section_blocks(generated_report, "Model", RenderedFigure)[0].caption
    assert plots.odds_ratios(model, ax=create_offscreen_axes()).get_xlabel().startswith(f"Odds ratio for {event} ")


def fit_after_imputer(imputer, frame):
    step = make_column_transformer((imputer, ["age"]), remainder="passthrough", verbose_feature_names_out=False)
    model = OrdinalPAS("pas ~ age + time", scheme="three-level")
    return make_pipeline(step, model).set_output(transform="pandas").fit(frame)


@pytest.mark.parametrize("imputer", [SimpleImputer(), KNNImputer()])
def test_imputed_cells_are_counted_and_tests_are_withheld(imputer):
    frame = SWALLOWS.assign(age=SWALLOWS["age"].mask(SWALLOWS.index < 60))
    fitted = fit_after_imputer(imputer, frame)
    generated_report = report(fitted, frame)
    (alert,) = [alert for alert in generated_report.content.alerts if alert.code == "imputed_cells"]
    assert "filled 60 cells" in alert
    assert "multiple imputation" in alert
    for table in list_tables(generated_report):
        assert table.to_frame().filter(["p_value", "or_low", "std_error"]).isna().all(axis=None)
    assert not re.findall(r".{0,40}(?:\bp (?:=|&lt;)|ridge).{0,40}", generated_report.to_html())
    summary = get_section_blocks(generated_report, "Model", Table)[0].to_frame()
    expected = fitted[-1].summary().to_frame()
    np.testing.assert_allclose(summary["estimate"], expected["estimate"])
    assert expected["p_value"].notna().all()


def test_imputer_that_fills_no_cell_withholds_nothing():
    generated_report = report(fit_after_imputer(SimpleImputer(), SWALLOWS), SWALLOWS)
    assert "imputer" not in generated_report.to_html()
    assert get_section_blocks(generated_report, "Model", Table)[0].to_frame()["p_value"].notna().all()
