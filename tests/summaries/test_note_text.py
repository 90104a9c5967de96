"""Row labels and notes say what each odds ratio compares, and use PAS vocabulary only for the PAS."""

import numpy as np
import pytest
from support import load_dataset

from skpas import BinaryPAS, OrdinalPAS


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("group + time", ["group: treated vs control", "time: later vs baseline"]),
        (
            "group * time",
            ["group: treated vs control, at time = baseline", "time: later vs baseline, at group = control"],
        ),
        ("group * volume", ["group: treated vs control, at volume = 0", "volume, at group = control"]),
        ("volume * C(time, contr.treatment('later'))", ["volume, at time = later"]),
        ("volume * C(time, contr.sum)", ["volume"]),
        ("age * group * time", ["age, at group = control and time = baseline"]),
        ("age * is_large", ["age, at is_large = False"]),
    ],
)
def test_term_inside_interaction_is_labelled_with_reference_values(terms, expected):
    frame = load_dataset("repeated").eval("is_large = volume > 1")
    table = BinaryPAS(f"pas ~ {terms}", scheme="unsafe").fit(frame).summary()
    assert table.metadata["row_labels"][1 : len(expected) + 1] == expected
    assert ", at " not in table.display["Term"][0] + table.display["Term"][-1]


@pytest.mark.parametrize("response", ["fois", "C(fois)"])
def test_other_scale_has_neutral_words(response):
    frame = load_dataset().assign(fois=lambda rows: rows["pas"].clip(4, 7)).drop(columns="pas")
    model = OrdinalPAS(f"{response} ~ group").fit(frame)
    text = "".join(map(repr, [model.summary(), model.contrasts("group"), model.margins("group", at_least=6)]))
    assert "higher category" in " ".join(text.split())
    assert "worse" not in text
    assert "PAS" not in text


def test_pas_has_clinical_words():
    model = OrdinalPAS("pas ~ group").fit(load_dataset())
    assert "worse category" in model.summary().notes[0]
    assert "P(PAS ≥ 6)" in repr(model.margins("group", at_least=6))


def test_arbitrary_pair_of_words_names_event():
    frame = load_dataset().assign(voice=lambda rows: np.where(rows["pas"] > 2, "gurgly", "clear"))
    model = BinaryPAS("voice ~ group").fit(frame)
    for table in (model.summary(), model.contrasts("group")):
        assert "odds of gurgly rather than clear." in table.notes[0]
        assert table.metadata["event"] == "gurgly"
    assert model.contrasts("group").title == "Odds ratios for group (odds of gurgly)"
