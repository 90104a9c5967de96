"""Responses that are not plain PAS scores: category codes, wide scores, other scales and pairs of words."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline
from support import THIN, assert_close, get_summary_row, load_dataset, make_balanced_frame, raises_error

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas.exceptions import DataError, DroppedRowsWarning, FormulaError, PredictionWarning

UNSAFE_LOG_ODDS_RATIO = np.log((11 / 9) / (5 / 15))


def make_category_codes(name, scheme):
    frame = load_dataset()
    return frame[["group"]].assign(**{name: skpas.recode(frame["pas"], scheme).cat.codes + 1})


@pytest.mark.parametrize("name", ["category", "pas_category", "severity"])
@pytest.mark.parametrize("scheme", ["categorical", "three-level"])
def test_category_codes_are_not_read_as_scores(name, scheme):
    frame = make_category_codes(name, scheme)
    for call in (
        lambda: OrdinalPAS(f"{name} ~ group", scheme=scheme).fit(frame),
        lambda: OrdinalPAS("~ group", scheme=scheme).fit(frame, frame[name].astype(float)),
        lambda: skpas.frequency_table(frame, name, scheme=scheme),
        lambda: skpas.PASRecoder(scheme, column=name).fit(frame),
    ):
        with raises_error(DataError, "ambiguous_category_codes", name, "1 to"):
            call()
    expected = OrdinalPAS("pas ~ group", scheme=scheme).fit(load_dataset()).coef_
    assert_close(OrdinalPAS(f"{name} ~ group").fit(frame).coef_, expected)


def test_category_codes_of_stages_are_not_read_as_scores():
    with raises_error(DataError, "ambiguous_category_codes"):
        SequentialPAS("category ~ group").fit(make_category_codes("category", "depth"))


@pytest.mark.parametrize("name", ["pas", "PAS_Max", "WorstPAS"])
def test_scores_from_one_to_four_are_scores_if_so_named(name):
    model = OrdinalPAS(f"{name} ~ group", scheme="categorical").fit(make_category_codes(name, "categorical"))
    assert model.categories_ == ["A", "B"]


def make_wide_scores(names):
    scores = np.random.default_rng(0).choice([1, 2, 3, 5, 8], (24, 3), p=[0.5, 0.2, 0.1, 0.1, 0.1])
    return pd.DataFrame(scores, columns=names).assign(arm=["a", "b"] * 12)


@pytest.mark.parametrize("names", ["PAS_thin_1 PAS_thin_2 PAS_thin_3", "trial1 trial2 trial3", "thin nectar puree"])
def test_wide_scores_are_not_fitted_as_counts(names):
    with raises_error(DataError, "scores_as_counts", "reshape_scores", names.split()[0]) as error_info:
        OrdinalPAS(f"{' + '.join(names.split())} ~ arm").fit(make_wide_scores(names.split()))
    assert "--wide" in error_info.value.diagnostic.render_text("cli")


def test_wide_scores_with_missing_code_are_not_fitted_as_counts():
    frame = make_wide_scores(["pas_a", "pas_b", "pas_c"])
    frame.iloc[:2, 0] = [0, 99]
    with raises_error(DataError, "scores_as_counts"):
        OrdinalPAS("pas_a + pas_b + pas_c ~ arm").fit(frame)


def test_counts_in_score_range_are_fitted():
    equal_totals = pd.DataFrame({"pas_low": [8, 4], "pas_high": [2, 6], "arm": ["a", "b"]})
    assert_close(BinaryPAS("pas_low + pas_high ~ arm").fit(equal_totals).coef_, np.log(6))
    named_as_counts = make_wide_scores(["n_pas_1", "n_pas_2", "n_pas_3"])
    model = OrdinalPAS("n_pas_1 + n_pas_2 + n_pas_3 ~ arm").fit(named_as_counts)
    assert model.result_.response_encoder.counts.tolist() == named_as_counts.iloc[:, :3].sum().tolist()


def test_absent_response_in_wide_frame_proposes_working_pattern():
    frame = make_wide_scores(["PAS_thin_1", "PAS_thin_2", "PAS_puree_1"])
    with raises_error(FormulaError, "unknown_column", "reshape_scores") as error_info:
        OrdinalPAS("pas ~ arm").fit(frame)
    assert len(skpas.reshape_scores(frame, error_info.value.fields["pattern"])) == 72


@pytest.mark.parametrize("name", ["pas", "PAS_max"])
def test_zero_among_ones_is_not_an_indicator_if_named_as_scores(name):
    frame = make_balanced_frame().rename(columns={"pas": name})
    frame[name] = (frame[name] < 8).astype(int)
    for call in (lambda: OrdinalPAS(f"{name} ~ consistency").fit(frame), lambda: skpas.frequency_table(frame, name)):
        with raises_error(DataError, "invalid_score", name, "only 0 and 1"):
            call()


@pytest.mark.parametrize("name", ["unsafe", "pas_ge3", "PAS>2", "pas_binary"])
def test_named_indicator_is_fitted(name):
    frame = make_balanced_frame().pipe(lambda rows: rows.assign(**{name: (rows["pas"] > 2).astype(int)}))
    assert_close(BinaryPAS(f"`{name}` ~ consistency").fit(frame).coef_, UNSAFE_LOG_ODDS_RATIO)


@pytest.mark.parametrize(
    ("response", "scheme", "expected"),
    [
        ("pas", None, True),
        ("C(pas)", None, True),
        ("score", "unsafe", True),
        ("recoded", None, True),
        ("fois", None, False),
        ("C(fois)", None, False),
        ("I(9 - pas)", None, False),
        ("I(pas > 2)", None, False),
    ],
)
def test_response_is_pas_only_if_declared(response, scheme, expected):
    frame = make_balanced_frame().eval("score = pas").eval("fois = 7 - pas // 3")
    frame["recoded"] = skpas.recode(frame["pas"], "unsafe")
    model = OrdinalPAS(f"{response} ~ consistency", scheme=scheme).fit(frame)
    assert model.result_.response_encoder.is_pas is expected


def test_other_scale_error_names_the_coded_column():
    with raises_error(DataError, "invalid_score", "C(digest)") as error_info:
        OrdinalPAS("digest ~ consistency").fit(make_balanced_frame().eval("digest = pas // 3"))
    assert "C(digest)" in error_info.value.diagnostic.render_text("cli")


def make_word_pair(event, other):
    return make_balanced_frame().assign(outcome=lambda rows: np.where(rows["pas"] > 2, event, other))


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("aspiration", "no aspiration"),
        ("Aspirator", "non-aspirator"),
        ("Yes", "no"),
        ("Abnormal", "normal"),
        ("not safe", "safe"),
        ("Unsafe", "safe"),
        ("Ja", "Nein"),
        ("aspiration", "none"),
    ],
)
def test_negated_pair_has_the_right_event(event, other):
    frame = make_word_pair(event, other)
    for model in (
        BinaryPAS("outcome ~ consistency").fit(frame),
        BinaryPAS("~ consistency").fit(frame, frame["outcome"]),
    ):
        assert_close(get_summary_row(model, THIN)["estimate"], UNSAFE_LOG_ODDS_RATIO)
        assert model.summary().metadata["event"] == event
        assert_close(model.predict_proba(frame.tail(1))[0, list(model.classes_).index(event)], 11 / 20)


def test_arbitrary_pair_is_flagged_as_unordered():
    encoder = BinaryPAS("outcome ~ consistency").fit(make_word_pair("impaired", "normal")).result_.response_encoder
    assert (encoder.categories, encoder.ordered) == (["impaired", "normal"], False)


@pytest.mark.parametrize("labels", [("1-3", "4-6", "7-8"), (0, 0, 1), ("no", "no", "Yes"), (1, " ", 8)], ids=str)
@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_models_and_rank_tests_parse_labels_alike(labels):
    frame = load_dataset()[["group", "pas"]]
    frame["outcome"] = np.array(labels, dtype=object)[(frame["pas"] - 1) // 3]
    ranks = {label: rank for rank, label in enumerate(dict.fromkeys(labels), 1) if label != " "}
    frame["pas"] = frame["outcome"].map(ranks)
    assert_close(*(OrdinalPAS(f"{name} ~ group").fit(frame).coef_ for name in ("outcome", "pas")))
    assert_close(*(skpas.mann_whitney(frame, name, by="group").to_frame()["p_value"] for name in ("outcome", "pas")))


def test_classes_are_sorted_and_categories_keep_severity_order():
    frame = load_dataset()
    frame["outcome"] = pd.Categorical(np.where(frame["pas"] > 5, "aspirated", "safe"), ["safe", "aspirated"], True)
    model = BinaryPAS("outcome ~ age + consistency").fit(frame)
    assert (model.classes_.tolist(), model.categories_) == (["aspirated", "safe"], ["safe", "aspirated"])
    expected = roc_auc_score(frame["pas"] > 5, model.predict_category_proba(frame)["aspirated"])
    assert_close(get_scorer("roc_auc")(model, frame, frame["outcome"]), expected)
    assert expected > 0.6


def test_sorted_classes_leave_probabilities_and_score_unchanged():
    frame, scheme = load_dataset(), {"none": [1], "penetration": [2, 3, 4, 5], "aspiration": [6, 7, 8]}
    named, plain = (MultinomialPAS("pas ~ age", scheme=s).fit(frame) for s in (scheme, "three-level"))
    assert_close(named.predict_proba(frame), plain.predict_proba(frame)[:, [2, 0, 1]])
    assert_close(named.score(frame), plain.score(frame))


@pytest.mark.parametrize(
    ("scheme", "at_least", "fixes"), [("unsafe", 6, "'aspiration' at_least=3"), ("depth", 8, "'silent'")]
)
def test_risk_inside_a_category_raises_unless_split(scheme, at_least, fixes):
    frame = load_dataset()
    model = OrdinalPAS("pas ~ group", scheme=scheme).fit(frame)
    with raises_error(DataError, "cut_splits_category", *fixes.split()):
        model.predict_risk(frame, at_least)
    encoder = model.result_.response_encoder
    with pytest.warns(PredictionWarning, match="split"):
        weights = encoder.compute_risk_weights(at_least, split=True)
    assert_close(weights @ encoder.counts, (frame["pas"] >= at_least).sum())


def test_missing_response_warning_gives_the_count_and_no_advice():
    frame = load_dataset()
    frame.loc[:4, "pas"] = np.nan
    with pytest.warns(DroppedRowsWarning, match=r"^5 of 400 rows .*\(pas: 5\)\.$"):
        OrdinalPAS("pas ~ age").fit(frame)
    frame.loc[9, "age"] = np.nan
    with pytest.warns(DroppedRowsWarning, match="omit 'age', or use skpas.MultipleImputation"):
        OrdinalPAS("pas ~ age").fit(frame)


@pytest.mark.parametrize("model", [make_pipeline(skpas.PASRecoder("unsafe"), OrdinalPAS()), OrdinalPAS("pas ~ age")])
def test_response_only_in_y_error_points_to_the_scheme_of_the_model(model):
    frame = load_dataset()
    with raises_error(skpas.exceptions.SkpasError, "unknown_column", "scheme", "formula") as error_info:
        model.fit(frame[["age"]], frame["pas"])
    assert "spelling" not in str(error_info.value)
