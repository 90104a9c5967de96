"""A report opens with the primary effect, and its Methods and Results agree with each other and with the model."""

import re
from collections import Counter

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS, Table, report
from skpas.exceptions import DataError, FormulaError
from skpas.reporting.primary_effect import select_primary_predictors
from skpas.reporting.report_tables import ReportTables
from skpas.table import format_percent, format_ratio
from tests.reporting.support import SWALLOWS, get_section_blocks, get_section_text
from tests.support import raises_error

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")


@pytest.fixture(autouse=True)
def skip_slow_sections(monkeypatch):
    monkeypatch.setattr("skpas.reporting.report.render_figures", lambda requests: [item.caption for item in requests])
    monkeypatch.setattr(ReportTables, "scheme_comparison", "Skipped.")


@pytest.mark.parametrize(
    ("formula", "primary", "expected"),
    [
        ("group * time + age", None, ("group", "time")),
        ("center(age) + group * time", None, ("age",)),
        ("group * time", "TIME * group", ("time", "group")),
        ("group + center(age)", "center(age)", ("age",)),
        ("1", None, ()),
    ],
)
def test_primary_term_is_selected(formula, primary, expected):
    encoder = OrdinalPAS(f"pas ~ {formula}").fit(SWALLOWS).result_.encoder
    assert select_primary_predictors(encoder, primary) == expected
    with raises_error(FormulaError, "unknown_term", "dose"):
        select_primary_predictors(encoder, "dose")


@pytest.mark.parametrize(("at_least", "score", "event"), [(None, 6, "aspiration (PAS 6 to 8)"), (2, 2, "PAS 2 to 8")])
def test_opening_quotes_odds_ratio_and_risks(at_least, score, event):
    model = OrdinalPAS("pas ~ group + time", scheme="three-level").fit(SWALLOWS)
    text = get_section_text(report(model, SWALLOWS, primary="time", at_least=at_least), "Primary effect")
    (row,) = model.contrasts("time").to_frame().itertuples()
    assert (
        "odds ratio {} (95% CI {} to {};".format(*map(format_ratio, (row.odds_ratio, row.or_low, row.or_high))) in text
    )
    assert f"risk of {event} was" in text
    for row in model.margins("time", score).to_frame().itertuples():
        limits = map(format_percent, (row.estimate, row.conf_low, row.conf_high))
        assert "{} (95% CI {} to {}) for {}".format(*limits, row.time) in text


@pytest.mark.parametrize(
    "model",
    [
        BinaryPAS("pas ~ group * time + (1 | id)", scheme="unsafe"),
        MultinomialPAS("pas ~ time + age", scheme="three-level"),
        SequentialPAS("pas ~ time"),
        OrdinalPAS("pas ~ time", scheme="three-level", firth=True, cluster=False),
        OrdinalPAS("pas ~ time", scheme="three-level", nonproportional=["time"]),
        OrdinalPAS("pas ~ group * time", alpha=1.0),
        OrdinalPAS("pas ~ group + time", alpha=1.0, l1_ratio=0.5),
        OrdinalPAS("pas ~ age * time", scheme="categorical"),
        OrdinalPAS("C(rating) ~ group"),
        BinaryPAS("pas ~ time + offset(age / 100)", scheme="unsafe"),
        BinaryPAS("pas ~ time + (1 + time | id)", scheme="unsafe"),
        BinaryPAS("pas ~ time + (1 | id) + (1 | rater)", scheme="unsafe"),
    ],
    ids=lambda model: f"{type(model).__name__}: {model.formula}",
)
def test_methods_and_results_are_consistent_and_give_no_advice(model):
    frame = SWALLOWS.assign(rating=SWALLOWS["pas"].clip(upper=3), rater=np.tile(list("abcdef"), 32))
    generated_report = report(model.fit(frame), frame)
    methods, results = (get_section_text(generated_report, title) for title in ("Methods", "Results"))
    has_tests = not model.get_params().get("alpha")
    assert ("95% CI" in results) == bool(re.search(r"\bp [=<]", results)) == has_tests
    assert ("No confidence intervals or tests" in methods) != has_tests
    assert ("treated as independent" in methods) != ("from 16 participants" in results)
    assert ("Firth" in methods) == model.result_.firth
    assert ("Proportional odds were checked" in methods) == ("proportional odds" in results)
    assert "Holm" in methods or "adjusted p" not in results
    assert get_section_blocks(generated_report, "Primary effect")[0] in results
    advice = r"\b(?:should|consider|rely|relied|pass|add|use|try|simplify|avoid|nan|None)\b|\w\(\)|--\w|\w=\S"
    assert not re.findall(advice, f"{methods} {results}", re.IGNORECASE)
    blocks = [block for _, blocks in generated_report.content.sections for block in blocks]
    notes = [note for block in blocks if isinstance(block, Table) for note in block.notes]
    notes += [note.partition(": ")[2] for note in get_section_blocks(generated_report, "Notes on the tables")]
    assert set(Counter([*notes, *generated_report.content.alerts]).values()) == {1}
    assert "MRN" not in generated_report.to_html()


def test_participants_section_counts_dropout_and_describes_only_known_characteristics():
    codes = SWALLOWS["id"].factorize()[0]
    frame = SWALLOWS.assign(
        Sex=np.where(codes < 6, "F", "M"), phone=5550100 + codes, town=np.where(codes, "Aa", "Zzyx")
    )
    frame["pas"] = frame["pas"].mask((codes == 0) | (codes < 4) & (frame["time"] == "later"))
    model = BinaryPAS("pas ~ group * time + (1 | id)", scheme="unsafe").fit(frame)
    generated_report = report(model, frame)
    text = get_section_text(generated_report, "Participants")
    for phrase in (
        "from 15 participants",
        "Of the 16 participants in the data, 1 had",
        "3 had no swallow at time = later",
    ):
        assert phrase in text
    characteristics, flow = (table.to_frame() for table in get_section_blocks(generated_report, "Participants", Table))
    assert characteristics.groupby("variable")["count"].sum().to_dict() == {"Sex": 16, "age": 16}
    assert flow.groupby("time", observed=True)["participants"].sum().tolist() == [15, 12]
    assert not re.findall("Zzyx|phone|55501", generated_report.to_html())
    assert "Zzyx" in report(model, frame, characteristics="town").to_html()
    with raises_error(DataError, "varying_column", "time"):
        report(model, frame, characteristics="time")


def test_pipeline_that_drops_participants_has_no_tests():
    step = make_column_transformer(("passthrough", ["age"]), verbose_feature_names_out=False)
    fitted = make_pipeline(step, BinaryPAS("~ age", scheme="unsafe")).set_output(transform="pandas")
    generated_report = report(fitted.fit(SWALLOWS, SWALLOWS["pas"]), SWALLOWS, y=SWALLOWS["pas"])
    assert "dropped_participants" in [alert.code for alert in generated_report.content.alerts]
    assert "CI" not in get_section_text(generated_report, "Results")


def test_default_event_is_unsafe_swallow_although_some_scores_are_unobserved():
    frame = SWALLOWS.assign(pas=SWALLOWS["pas"].replace({4: 5, 6: 7}))
    model = OrdinalPAS("pas ~ time").fit(frame)
    risk = format_percent(model.margins("time", 3).to_frame()["estimate"][0])
    assert f"an unsafe swallow (PAS 3 to 8) was {risk}" in get_section_text(report(model, frame), "Primary effect")


def test_six_diagnoses_among_eight_participants_are_not_identifiers():
    codes = SWALLOWS["id"].factorize()[0]
    diagnoses = np.take(["ALS", "cancer", "dementia", "MS", "myositis", "stroke"], codes % 6)
    frame = SWALLOWS.assign(diagnosis=diagnoses)[codes < 8]
    model = BinaryPAS("pas ~ diagnosis + (1 | id)", scheme="unsafe", alpha=1.0).fit(frame)
    assert "myositis" in report(model, frame).to_html()
