"""A loaded model predicts and tabulates as the original does, and its file holds no row or identifier."""

import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import (
    MODEL_FACTORIES,
    assert_close,
    assert_same_table,
    load_dataset,
    make_quasi_separated_frame,
    raises_error,
)

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, ZeroCellChecker, load_model, save_model
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import DataError, FormulaError

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")

FRAME = skpas.datasets.make_swallows(participants=24, random_state=3).assign(
    rater=lambda frame: np.arange(len(frame)) % 7,
    visit=lambda frame: np.arange(len(frame)) % 2,
    year=lambda frame: 2000 + frame["age"] / 100,
    age_group=lambda frame: pd.cut(frame["age"], [-np.inf, frame["age"].median(), np.inf]),
    is_older=lambda frame: frame["age"] > frame["age"].median(),
)
FRAME["age in years"] = FRAME["age"]
FAMILY_FACTORIES = MODEL_FACTORIES | {
    "partial": partial(MODEL_FACTORIES["ordinal"], nonproportional=["group"]),
    "reference": partial(MODEL_FACTORIES["multinomial"], reference="6-8"),
}
OPTIONS = {
    "independent": ("", {"cluster": False}),
    "detected": ("", {}),
    "named": ("", {"cluster": ["group", "id"], "small_sample": False}),
    "firth": ("", {"firth": True}),
    "ridge": ("", {"alpha": 2.0}),
    "elastic_net": ("", {"alpha": 2.0, "l1_ratio": 0.5}),
    "random": (" + (1 | id)", {}),
}
TERMS = [
    "1",
    "0 + consistency",
    "year + age",
    "age_group + visit",
    "is_older * group",
    "center(age) + scale(volume) + standardize(np.log(year))",
    "I(center(age) * scale(volume)) + I(scale(`age in years`) ** 2)",
    "bs(age, df=4) + poly(rater, 2)",
    "poly(age, 2, raw=True)",
    "cr(age, df=3, constraints='center') + group",
    "cc(age, df=3, constraints='center') + cs(volume, knots=[7])",
    "C(consistency, contr.treatment('thin')) * C(visit, contr.sum)",
    "C(rater, contr.poly) + C(group, levels=['treated', 'control'])",
    "I(consistency == 'thin') + I((age > 60) & (volume < 10)) + I(rater.isin([1, 2]))",
    "np.where(group == 'treated', age / 10, -1) + np.sqrt(Q('age in years'))",
    "(group + visit + age)^2",
    "group + offset(np.log(volume))",
    "group + (1 + visit | id)",
    "group + (visit || id)",
    "group + (1 | id) + (1 | rater)",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def save_and_load(model, path):
    save_model(model, path)
    return load_model(path)


def assert_same_predictions(loaded, model, X=FRAME):
    assert_close(loaded.predict_proba(X), model.predict_proba(X), 1e-10)
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    pd.testing.assert_frame_equal(*(skpas.predict_category_proba(item, X) for item in (loaded, model)), atol=1e-10)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("family", FAMILY_FACTORIES)
def test_every_estimator_and_option_is_restored(family, option, path):
    random_term, parameters = OPTIONS[option]
    model = FAMILY_FACTORIES[family](f"pas ~ group + visit + age{random_term}", **parameters).fit(FRAME)
    loaded = save_and_load(model, path)
    assert type(loaded) is type(model)
    assert clone(loaded).get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert_same_predictions(loaded, model)
    history = FRAME.iloc[::2] if random_term else None
    assert_close(loaded.predict_risk(FRAME, history=history), model.predict_risk(FRAME, history=history), 1e-10)
    assert_close([loaded.score(FRAME), loaded.aic_, loaded.bic_], [model.score(FRAME), model.aic_, model.bic_], 1e-10)
    assert_close(loaded.coef_, model.coef_, 1e-12)
    model.remove_data()
    assert_same_table(loaded.summary(method="wald"), model.summary(method="wald"), 1e-10)
    assert str(loaded.summary(method="wald")) == str(model.summary(method="wald"))
    if not model.firth_:
        assert_same_table(loaded.contrasts("group"), model.contrasts("group"), 1e-10)
    content = path.read_bytes()
    save_model(loaded, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("terms", TERMS)
def test_terms_keep_their_fitted_state_on_other_rows(terms, path):
    model = BinaryPAS(f"pas ~ {terms}", scheme="unsafe").fit(FRAME)
    assert_same_predictions(save_and_load(model, path), model, FRAME.iloc[5:40])


def test_predictions_are_equal_in_a_new_process(tmp_path):
    models = [
        factory(f"pas ~ group + visit + age{random_term}", **parameters)
        for factory in FAMILY_FACTORIES.values()
        for random_term, parameters in OPTIONS.values()
    ]
    models += [OrdinalPAS(f"pas ~ {terms}", scheme="three-level") for terms in TERMS]
    for index, model in enumerate(models):
        save_model(model.fit(FRAME), tmp_path / f"{index}.json")
    FRAME.to_pickle(tmp_path / "frame.pickle")
    script = (
        "import pandas, skpas; frame = pandas.read_pickle('frame.pickle'); pandas.to_pickle("
        f"[skpas.load_model(f'{{k}}.json').predict_proba(frame) for k in range({len(models)})], 'output.pickle')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    for model, probabilities in zip(models, pickle.loads((tmp_path / "output.pickle").read_bytes()), strict=True):
        assert_close(probabilities, model.predict_proba(FRAME), 1e-10)


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (OrdinalPAS("pas ~ age", scheme={"safe": [1, 2], "risk": range(3, 9)}), FRAME, FRAME["pas"] >= 6),
        (OrdinalPAS("~ age", logits="adjacent", nonproportional=True), FRAME, FRAME["pas"]),
        (MultinomialPAS(), FRAME[["age", "volume"]].to_numpy(), np.where(FRAME["pas"] > 2, "high", "low")),
        (BinaryPAS(), FRAME[["age", "group", "id"]], FRAME["pas"] > 2),
        (BinaryPAS("I(pas >= 3) ~ age + (1 | id)", integration="laplace"), FRAME, None),
        (OrdinalPAS("pas ~ consistency", scheme="three-level"), make_quasi_separated_frame(), None),
        (skpas.SequentialPAS("pas ~ consistency"), make_quasi_separated_frame(), None),
        (MultinomialPAS("a + b + c ~ x"), pd.DataFrame({"x": [0, 1], "a": [5, 2], "b": [3, 3], "c": [1, 6]}), None),
    ],
)
def test_each_form_of_response_is_restored(model, X, y, path):
    loaded = save_and_load(model.fit(X, y), path)
    assert loaded.classes_.tolist() == model.classes_.tolist()
    assert loaded.categories_ == model.categories_
    assert_same_predictions(loaded, model, X)
    assert_close(loaded.score(X, y), model.score(X, y), 1e-10)


@pytest.mark.parametrize("scheme", ["three-level", "observed", None])
def test_pipeline_of_transformers_is_restored(scheme, path):
    steps = PASRecoder(scheme), ZeroCellChecker("pas ~ consistency", action="ignore"), OrdinalPAS("pas ~ consistency")
    pipeline = make_pipeline(*steps).fit(FRAME)
    loaded = save_and_load(pipeline, path)
    assert list(loaded.named_steps) == list(pipeline.named_steps)
    assert loaded[0].mapping_ == pipeline[0].mapping_
    assert str(loaded[1].summary()) == str(pipeline[1].summary())
    assert_same_predictions(loaded, pipeline, FRAME.drop(columns="pas"))
    assert_close(loaded.score(FRAME), pipeline.score(FRAME), 1e-10)


def test_search_saves_its_best_model_with_the_exploratory_note(path):
    search = GridSearchCV(OrdinalPAS("pas ~ age"), {"scheme": ["depth", "unsafe"]}, cv=2).fit(FRAME)
    loaded = save_and_load(search, path)
    assert_same_predictions(loaded, search)
    assert select_diagnostics(loaded.summary().notes, "selected_by_search")
    assert not select_diagnostics(search.best_estimator_.summary().notes, "selected_by_search")


@pytest.mark.parametrize("formula", ["pas ~ group + age", "pas ~ group + age + (1 | id)", "pas ~ ."])
def test_file_has_no_identifier_and_no_per_row_list(formula, path):
    def get_max_length(value):
        children = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
        return max([len(children), *map(get_max_length, children)])

    frame = FRAME[["id", "group", "age", "pas"]].assign(id=lambda frame: "Secret" + frame["id"].astype(str))
    save_model(OrdinalPAS(formula, scheme="three-level").fit(frame), path)
    assert "Secret" not in path.read_text()
    assert get_max_length(json.loads(path.read_text())) < frame["id"].nunique()


@pytest.mark.parametrize(
    ("model", "error_type", "code", "name"),
    [
        (BinaryPAS("pas ~ id", scheme="unsafe", alpha=1), DataError, "unsavable_model", "'id'"),
        (BinaryPAS("pas ~ C(subject)", scheme="unsafe", alpha=1), DataError, "unsavable_model", "'subject'"),
        (OrdinalPAS("pas ~ I(age.round())"), FormulaError, "disallowed_expression", "age.round"),
        (make_pipeline(FunctionTransformer(), OrdinalPAS("pas ~ age")), DataError, "unsavable_model", "Function"),
        (OrdinalPAS("pas ~ date"), DataError, "unsavable_model", "Timestamp"),
    ],
)
def test_refused_model_leaves_the_existing_file(model, error_type, code, name, path):
    dates = pd.Categorical(pd.to_datetime(FRAME["visit"], unit="D"))
    model.fit(FRAME.assign(id="P" + FRAME["id"].astype(str), subject=pd.factorize(FRAME["id"])[0], date=dates))
    path.write_text("previous")
    with raises_error(error_type, code, name):
        save_model(model, path)
    assert path.read_text() == "previous"
    assert list(path.parent.iterdir()) == [path]


def test_threshold_classifier_is_refused_because_its_labels_would_change(path):
    model = FixedThresholdClassifier(BinaryPAS("~ age"), threshold=0.1).fit(FRAME, FRAME["pas"] > 2)
    with raises_error(DataError, "unsavable_model", "FixedThresholdClassifier"):
        save_model(model, path)


@pytest.mark.parametrize("change", [{"formula": "pas ~ volume"}, {"logits": "adjacent"}, {"alpha": 1.0}])
def test_parameters_changed_after_fit_are_refused(change, path):
    model = OrdinalPAS("pas ~ age").fit(load_dataset()).set_params(**change)
    with raises_error(DataError, "unsavable_model"):
        save_model(model, path)
