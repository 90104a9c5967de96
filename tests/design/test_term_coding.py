"""Reference levels, contrast codings and scaling of formula terms."""

import numpy as np
import pandas as pd
import pytest
from support import (
    THIN,
    TREATED,
    assert_close,
    assert_same_fit,
    get_summary_column,
    get_summary_row,
    join_notes,
    load_dataset,
    make_balanced_frame,
)

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS

STAGES = ("1-2|3-8", "3-5|6-8")


def test_reference_level_is_first_observed_category_or_first_sorted_value():
    reversed_frame = make_balanced_frame().iloc[::-1]
    categorical_frame = reversed_frame.astype({"consistency": pd.CategoricalDtype(["honey", "thin", "puree"])})
    explicit_reference_model = OrdinalPAS('pas ~ C(consistency, contr.treatment("thin"))').fit(reversed_frame)
    assert_close(get_summary_row(OrdinalPAS("pas ~ consistency").fit(reversed_frame), THIN)["estimate"], 1.34650)
    assert_close(
        get_summary_row(OrdinalPAS("pas ~ consistency").fit(categorical_frame), "consistency[T.puree]")["estimate"],
        -1.34650,
    )
    assert_close(explicit_reference_model.coef_, [-1.34650])


def test_sequential_stages_share_scaling_and_reference_values():
    frame, age = load_dataset(), load_dataset()["age"]
    model = SequentialPAS("pas ~ group * scale(age)", stages=STAGES).fit(frame)
    prescaled_model = SequentialPAS("pas ~ group * age", stages=STAGES).fit(
        frame.assign(age=(age - age.mean()) / age.std())
    )
    assert_same_fit(model, prescaled_model)
    assert_close(model.contrasts("group").to_frame()["estimate"], get_summary_column(model, TREATED))


@pytest.mark.parametrize(
    ("term", "name", "expected_labels"),
    [
        ("C(consistency, contr.treatment('thin'))", "consistency", ["nectar vs thin", "puree vs thin"]),
        ("C(consistency, contr.SAS)", "consistency", ["nectar vs thin", "puree vs thin"]),
        ("C(consistency, levels=['puree', 'thin', 'nectar'])", "consistency", ["thin vs puree", "nectar vs puree"]),
        ("C(dose, contr.treatment(10))", "dose", ["5 vs 10", "20 vs 10"]),
    ],
)
def test_contrasts_use_reference_level_from_formula(term, name, expected_labels):
    frame = load_dataset().assign(dose=np.resize([5, 10, 20], 400))
    model = OrdinalPAS(f"pas ~ {term}", scheme="depth").fit(frame)
    table = model.contrasts(name).to_frame()[:2]
    assert table["contrast"].tolist() == expected_labels
    assert_close(table["estimate"], model.coef_.ravel())


@pytest.mark.parametrize("terms", ["0 + group", "group / consistency", "C(consistency, contr.sum)"])
def test_summary_describes_nondefault_coding(terms):
    summary = BinaryPAS(f"pas ~ {terms}", scheme="unsafe").fit(load_dataset()).summary()
    assert "follows the coding" in join_notes(summary)
    assert "ratio of odds ratios" not in join_notes(summary)
    assert "(baseline odds)" in summary.display["Term"][0]
