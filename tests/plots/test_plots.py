"""Plots show the values of the result tables, with literal, non-overlapping labels."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, Table, frequency_table, plots
from skpas.datasets import load_steele_2017, make_swallows
from skpas.exceptions import DataError
from skpas.plots._axes import create_offscreen_axes
from tests.support import raises_error

STEELE_DATA = load_steele_2017()
TABLE_6 = np.array([[19, 13, 5, 3], [20, 11, 3, 6], [23, 9, 3, 5], [33, 4, 2, 1]])
GROUP_COLUMNS = ["group", "consistency"]
SPECIAL_LABELS = ["_a $\\nope{$ <b> & | 5%", "=1+1 " + "a very long name for a treatment " * 4]


@pytest.fixture(autouse=True)
def _use_agg_backend():
    pyplot.switch_backend("Agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return OrdinalPAS("category ~ group * consistency").fit(STEELE_DATA)


def get_label_texts(items):
    return [" ".join(item.get_text().split()) for item in items]


def make_power_frame(schemes=("full", "unsafe")):
    rows = [(n, scheme, "all", n / 100, n / 100 - 0.05, n / 100 + 0.05, 0) for scheme in schemes for n in (40, 20)]
    names = ["participants", "scheme", "analysis", "estimate", "conf_low", "conf_high", "n_failed"]
    return pd.DataFrame(rows, columns=names)


def test_frequency_bars_match_table_6_proportions():
    ax = plots.frequencies(STEELE_DATA, "category", by=GROUP_COLUMNS)
    np.testing.assert_allclose([[bar.get_width() for bar in bars] for bars in ax.containers], TABLE_6.T / 40)
    np.testing.assert_allclose([bar.get_x() for bar in ax.containers[3]], TABLE_6[:, :3].sum(axis=1) / 40)
    assert get_label_texts(ax.get_yticklabels())[3] == "experimental, mildly thick (n = 40)"


def test_score_colors_are_fixed_and_darken_with_severity():
    frame = pd.DataFrame({"pas": [1, 1, 3, 3, 8, 8], "x": list("ababab")})
    ax = plots.frequencies(frame)
    assert get_label_texts(ax.get_legend().get_texts()) == list("12345678")
    colors = np.array([bars[0].get_facecolor() for bars in ax.containers])
    assert (np.diff(colors[:, :3] @ [0.2126, 0.7152, 0.0722]) < 0).all()
    points = [
        line for line in plots.probabilities(OrdinalPAS("pas ~ x").fit(frame), "x").lines if line.get_marker() == "o"
    ]
    np.testing.assert_allclose([line.get_color() for line in points], colors[[0, 2, 7]])


def test_forest_plot_matches_table_8_without_thresholds(model):
    ax = plots.odds_ratios(model)
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(ax.lines[1].get_xdata(), [0.780, 1.025, 0.270], atol=5e-4)
    limits = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(limits, model.summary().to_frame()[["or_low", "or_high"]][3:])
    assert get_label_texts(ax.child_axes[0].get_yticklabels())[2] == "0.27 (0.07 to 0.99)"
    assert "90% CI" in plots.odds_ratios(model.summary(level=0.9)).get_xlabel()


def test_forest_plot_labels_contrasts_and_logits(model):
    ax = plots.odds_ratios(model.contrasts("group", by="consistency"))
    assert get_label_texts(ax.get_yticklabels()) == [
        "experimental vs control, thin",
        "experimental vs control, mildly thick",
    ]
    np.testing.assert_allclose(np.log(ax.lines[1].get_xdata()), [-0.248, -1.556], atol=1e-3)
    ax = plots.odds_ratios(MultinomialPAS("category ~ group").fit(STEELE_DATA))
    assert get_label_texts(ax.get_yticklabels()) == [f"group: experimental vs control [{k} vs A]" for k in "BCD"]


@pytest.mark.parametrize("formula", ["pas ~ time + (1 | id)", "pas ~ 0 + group + time"])
def test_forest_plot_omits_sd_and_baseline_odds(formula):
    ax = plots.odds_ratios(BinaryPAS(formula, scheme="unsafe").fit(make_swallows(16)))
    assert get_label_texts(ax.get_yticklabels()) == ["time: later vs baseline"]


def test_forest_plot_title_is_independent_of_display_headings(model):
    table = model.contrasts("group", by="consistency", interaction=True, level=0.9)
    table.display = dict(zip("abcdef", table.display.values(), strict=False))
    assert plots.odds_ratios(table).get_xlabel() == "Ratio of odds ratios (90% CI), log scale"


def test_forest_plot_marks_infinite_limit_and_keeps_nan_row():
    ratios = {"odds_ratio": [5.0, np.nan], "or_low": [2.0, np.nan], "or_high": [np.inf, np.nan]}
    ax = plots.odds_ratios(Table({"contrast": ["b vs a", "c vs a"], "logit": "all", **ratios}))
    assert np.isfinite(ax.get_xlim()).all()
    assert ax.lines[-1].get_marker() == ">"
    assert get_label_texts(ax.child_axes[0].get_yticklabels()) == ["5.00 (2.00 to ∞)", "–"]


def test_probability_plot_matches_margins(model):
    plotted_values = [line.get_xdata() for line in plots.probabilities(model, GROUP_COLUMNS).lines[:4]]
    np.testing.assert_allclose(
        np.transpose(plotted_values).ravel(), model.margins(GROUP_COLUMNS).to_frame()["estimate"]
    )
    assert plots.probabilities(model, "group", at_least="C").get_xlabel() == "Predicted P(C or higher) (95% CI)"


def test_cumulative_logit_plot_shows_only_finite_empirical_logits():
    ax = plots.cumulative_logits(frequency_table(STEELE_DATA, "category", GROUP_COLUMNS))
    cumulative_counts = TABLE_6.cumsum(axis=1)[:, :3]
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines], np.log((40 - cumulative_counts) / cumulative_counts)
    )
    ax = plots.cumulative_logits(pd.DataFrame({"pas": [1, 3, 8, 1, 1], "x": list("aaabb")}), by="x")
    assert get_label_texts(ax.get_xticklabels()) == ["1 | 3", "3 | 8"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), [np.nan, np.nan])
    assert get_label_texts(ax.get_legend().get_texts()) == ["a", "b (no finite odds)"]


def test_calibration_plot_bins_out_of_fold_risks():
    model = OrdinalPAS("pas ~ consistency + age", scheme="three-level", cluster="id")
    validation = skpas.validate(model, make_swallows(), random_state=0)
    risks = validation.risks
    bin_means = risks.groupby(risks["risk"] > risks["risk"].median())[["risk", "event"]].mean()
    np.testing.assert_allclose(plots.calibration(validation, bins=2).lines[0].get_xydata(), bin_means)


@pytest.mark.parametrize("cv", [3, "prefit"])
def test_calibration_and_decision_curves_match_validation_tables(cv):
    swallows = make_swallows()
    model = OrdinalPAS("pas ~ consistency + age", scheme="three-level").fit(swallows)
    validation = skpas.validate(model, swallows, cv=cv, random_state=0)
    calibration_axes, decision_axes = plots.calibration(validation), plots.decision_curve(validation, [0.2, 0.05, 0.1])
    curve, benefit = validation.compute_calibration_curve(), validation.compute_net_benefit([0.05, 0.1, 0.2])
    for ax, line_index, frame in (calibration_axes, 1, curve.to_frame()), (decision_axes, 0, benefit.to_frame()):
        np.testing.assert_allclose(ax.lines[line_index].get_xydata(), frame[[frame.columns[0], "estimate"]])
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert set(band) == {*frame["conf_low"], *frame["conf_high"]}
    np.testing.assert_allclose(decision_axes.lines[1].get_ydata(), benefit.to_frame()["treat_all"])
    assert ("out of fold" in calibration_axes.get_xlabel()) == (cv != "prefit")
    assert plots.decision_curve(validation).get_xlim()[1] >= validation.risks["risk"].max()


def test_power_plot_has_line_per_odds_ratio():
    ax = plots.power(Table(make_power_frame(["full", "full"]).assign(odds_ratio=[0.5, 0.5, 0.25, 0.25])))
    assert get_label_texts(ax.get_legend().get_texts()) == ["full, all, OR = 0.5", "full, all, OR = 0.25"]


def test_forest_plot_labels_simple_effect_with_its_condition():
    ax = plots.odds_ratios(OrdinalPAS("pas ~ group * time", scheme="three-level").fit(make_swallows()))
    assert get_label_texts(ax.get_yticklabels())[0].endswith("at time = baseline")


def test_power_plot_has_line_per_scheme_and_failure_count():
    frame = make_power_frame().assign(n_failed=[0, 0, 3, 1])
    ax = plots.power(Table(frame))
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[20, 0.2], [40, 0.4]])
    assert get_label_texts(ax.get_legend().get_texts()) == ["full, all", "unsafe, all (4 not fitted)"]


def test_power_plot_matches_simulation_result():
    table = skpas.power({1: 0.5, 3: 0.3, 8: 0.2}, 0.5, [100, 160], swallows=1, sd=0, trials=10, random_state=0)
    np.testing.assert_allclose(plots.power(table).lines[0].get_ydata(), table.to_frame()["estimate"])


def make_special_label_plotters():
    frame = STEELE_DATA.assign(group=STEELE_DATA["group"].cat.rename_categories(SPECIAL_LABELS))
    fitted = OrdinalPAS("category ~ group * consistency").fit(frame)
    return {
        "frequencies": lambda: plots.frequencies(frame, "category", GROUP_COLUMNS),
        "cumulative_logits": lambda: plots.cumulative_logits(frame, "category", GROUP_COLUMNS),
        "odds_ratios": lambda: plots.odds_ratios(fitted),
        "probabilities": lambda: plots.probabilities(fitted, GROUP_COLUMNS),
        "power": lambda: plots.power(Table(make_power_frame(SPECIAL_LABELS))),
    }


@pytest.mark.parametrize("name", ["frequencies", "cumulative_logits", "odds_ratios", "probabilities", "power"])
def test_labels_are_literal_inside_figure_and_do_not_overlap(name):
    ax = make_special_label_plotters()[name]()
    figure = ax.figure
    figure.savefig(io.BytesIO(), format="png")  # Raises if \nope is parsed as mathtext.
    assert any(SPECIAL_LABELS[0] in text for text in get_label_texts(figure.findobj(Text)))
    low, high = ax.get_xlim()
    visible_labels = [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high] + [ax.xaxis.label]
    visible_labels += ax.get_legend().get_texts() if ax.get_legend() else []
    visible_labels += ax.get_yticklabels() if name != "cumulative_logits" else []
    boxes = [text.get_window_extent() for text in visible_labels]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)


def test_ax_argument_is_used_without_resizing(model):
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 2))
    assert plots.odds_ratios(model, ax=left) is left
    assert plots.frequencies(STEELE_DATA, "category", ax=right) is right
    assert figure.get_size_inches().tolist() == [9, 2]
    plots.odds_ratios(model, ax=create_offscreen_axes())
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize(
    ("draw_plot", "code", "name"),
    [
        (lambda model: plots.odds_ratios(model.anova()), "unsupported_table", "Tests of terms"),
        (lambda model: plots.odds_ratios(OrdinalPAS("category ~ 1").fit(STEELE_DATA)), "no_predictor", "formula"),
        (lambda model: plots.probabilities(model.margins("group"), by="consistency"), "invalid_parameter", "by"),
        (lambda model: plots.frequencies(model.summary()), "unsupported_table", "frequency_table"),
        (lambda model: plots.cumulative_logits(pd.DataFrame({"pas": [1, 1]})), "single_category", "scheme"),
        (lambda model: plots.calibration(model), "unsupported_table", "skpas.validate"),
        (lambda model: plots.decision_curve(model.summary()), "unsupported_table", "skpas.validate"),
        (lambda model: plots.power(model.summary()), "unsupported_table", "skpas.power"),
    ],
)
def test_invalid_input_raises(model, draw_plot, code, name):
    with raises_error(DataError, code, name):
        draw_plot(model)


def test_calibration_counts_each_swallow_once_under_repeated_folds():
    cv = skpas.ParticipantKFold(2, n_repeats=3, random_state=0)
    table = skpas.validate(OrdinalPAS("pas ~ volume"), make_swallows(), cv=cv, resamples=100, random_state=0)
    assert get_label_texts(plots.calibration(table).get_legend().get_texts())[0].startswith("480 swallows")


def test_pipeline_that_drops_participants_is_drawn_without_intervals():
    selector = make_column_transformer(("passthrough", ["pas", "group"]), verbose_feature_names_out=False)
    fitted = make_pipeline(selector.set_output(transform="pandas"), OrdinalPAS("pas ~ group")).fit(make_swallows())
    ax = plots.odds_ratios(fitted)
    assert get_label_texts(ax.child_axes[0].get_yticklabels()) == [f"{np.exp(fitted[-1].coef_.item()):.2f}"]
    assert "CI" not in ax.get_xlabel() + plots.probabilities(fitted, "group").get_xlabel()


def test_multiple_imputation_is_drawn_from_its_pooled_tables():
    frame = STEELE_DATA.assign(group=STEELE_DATA["group"].mask(STEELE_DATA.index % 10 == 0))
    fitted = skpas.MultipleImputation(OrdinalPAS("category ~ group"), 3, random_state=0).fit(frame)
    assert plots.odds_ratios(fitted).lines[1].get_xdata() == pytest.approx(np.exp(fitted.coef_.ravel()))
    expected = fitted.margins("group", "C").to_frame()["estimate"].tolist()
    assert plots.probabilities(fitted, "group", "C").lines[0].get_xdata() == pytest.approx(expected)
