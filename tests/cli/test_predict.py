"""``skpas fit --save`` and ``skpas predict`` reproduce a model's predictions, and keep every row."""

import io

import numpy as np
import pandas as pd
import pytest

from skpas import BinaryPAS, OrdinalPAS, load_model, save_model
from tests.cli.support import SWALLOWS

FORMULA = "pas ~ consistency + age"


def read_output(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str, "note": str})


@pytest.fixture
def model():
    model = OrdinalPAS(FORMULA, scheme="three-level").fit(SWALLOWS)
    save_model(model, "model.json")
    return model


@pytest.mark.parametrize(("scheme", "at_least"), [("three-level", 6), ("unsafe", 3)])
def test_saved_model_predicts_as_estimator(run_cli, tmp_path, scheme, at_least):
    run_cli("fit", "trial.csv", FORMULA, "--scheme", scheme, "--reference", "consistency=thin", "--save", "model.json")
    assert run_cli("predict", "model.json", "trial.csv", "-o", "risks.csv").out == "Wrote risks.csv\n"
    output, model = pd.read_csv("risks.csv"), OrdinalPAS(f"{FORMULA} + (1 | id)", scheme=scheme).fit(SWALLOWS)
    pd.testing.assert_frame_equal(output[list(SWALLOWS)], SWALLOWS)
    np.testing.assert_allclose(output.filter(like="probability_"), model.predict_category_proba(SWALLOWS), rtol=1e-6)
    np.testing.assert_allclose(output["risk"], model.predict_risk(SWALLOWS, at_least), rtol=1e-6)
    assert output["reason"].isna().all()


def test_rows_without_prediction_are_kept_with_reason(run_cli, tmp_path, model):
    rows = ["007,THIN ,70,=1+1", "8,jelly,70,-x", "9,thin,,@a", "10,thin,old,", "11,puree,61,", "12,,,"]
    (tmp_path / "new.csv").write_text("\n".join(["id,Consistency,age,note", *rows]))
    stdout, stderr = run_cli("predict", "model.json", "new.csv")
    output = read_output(stdout)
    assert output.iloc[:, 0].tolist() == ["007", "8", "9", "10", "11", "12"]
    assert output["note"].tolist()[:3] == ["'=1+1", "'-x", "'@a"]
    expected = model.predict_risk(pd.DataFrame({"consistency": ["thin", "puree"], "age": [70, 61]}))
    np.testing.assert_allclose(output["risk"], [expected[0], np.nan, np.nan, np.nan, expected[1], np.nan])
    assert output["reason"].notna().tolist() == output["risk"].isna().tolist()
    assert all(
        word in reason for word, reason in zip(["did not see", "'age'", "'age'"], output["reason"][1:], strict=False)
    )
    assert "No prediction for 4 of 6 rows" in stderr


def test_coded_and_boolean_predictors_match_fitted_levels(run_cli):
    frame = SWALLOWS.assign(volume=SWALLOWS["volume"].astype("category"), later=SWALLOWS["time"] == "later", risk=1)
    model = BinaryPAS("pas ~ volume + later", scheme="unsafe").fit(frame)
    save_model(model, "model.json")
    frame.to_csv("new.csv", index=False)
    output = read_output(run_cli("predict", "model.json", "new.csv").out)
    np.testing.assert_allclose(output["predicted_risk"], model.predict_risk(frame, 3))
    assert (output["risk"] == 1).all()


def test_risk_needs_cut_between_categories(run_cli, model):
    output = read_output(run_cli("predict", "model.json", "trial.csv", "--at-least", "2").out)
    np.testing.assert_allclose(output["risk"], model.predict_risk(SWALLOWS, 2))
    assert "--scheme" in run_cli("predict", "model.json", "trial.csv", "--at-least", "3", expected_status=1).err
    save_model(OrdinalPAS(FORMULA, scheme="1|2|3-8").fit(SWALLOWS), "model.json")
    stdout, stderr = run_cli("predict", "model.json", "trial.csv")
    assert "risk" not in read_output(stdout)
    assert "--at-least" in stderr


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("path", "output"), [("paper.csv", "trial.csv"), ("trial.csv", "trial.csv"), ("trial.csv", "a.xlsx")]
)
def test_failure_modifies_no_file(run_cli, tmp_path, path, output):
    original_contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    run_cli("predict", "model.json", path, "-o", output, expected_status=1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_contents


@pytest.mark.parametrize("ages", [[70, 999, 61], [999], [-99, 70], [99, 9999]])
def test_missing_value_code_affects_only_its_row(run_cli, model, ages):
    frame = pd.DataFrame({"consistency": "thin", "age": ages})
    frame.to_csv("new.csv", index=False)
    frame.attrs["no_missing_codes"] = ["age"]
    output, is_code = read_output(run_cli("predict", "model.json", "new.csv").out), ~frame["age"].between(0, 100)
    assert output["age"].tolist() == ages
    np.testing.assert_allclose(output["risk"], np.where(is_code, np.nan, model.predict_risk(frame)))
    assert output["reason"][is_code].str.contains("code for a missing value").all()
    output = read_output(run_cli("predict", "model.json", "new.csv", "--missing", "AGE=").out)
    np.testing.assert_allclose(output["risk"], model.predict_risk(frame))


def test_predict_takes_where_and_missing(run_cli, tmp_path, model):
    (tmp_path / "new.csv").write_text("id,age,consistency\n1,70,thin\n1,70,puree\n2,55,thin\n3,61,thin\n")
    options = "--where", "consistency=thin", "--missing", "55"
    output = read_output(run_cli("predict", "model.json", "new.csv", *options).out)
    expected = model.predict_risk(pd.DataFrame({"consistency": "thin", "age": [70, 61]}))
    np.testing.assert_allclose(output["risk"], [expected[0], np.nan, expected[1]])


@pytest.mark.parametrize("empty_row", [",", ""])
def test_empty_row_keeps_its_position(run_cli, tmp_path, model, empty_row):
    rows = ["consistency,age", empty_row, "thin,69", empty_row, "thin,70", empty_row]
    (tmp_path / "new.csv").write_text("\n".join(rows) + "\n")
    stdout, stderr = run_cli("predict", "model.json", "new.csv")
    output, expected = read_output(stdout), model.predict_risk(pd.DataFrame({"consistency": "thin", "age": [69, 70]}))
    np.testing.assert_allclose(output["risk"], [np.nan, expected[0], np.nan, expected[1]])
    assert output["reason"].notna().tolist() == [True, False, True, False]
    assert "Left out" not in stderr


def test_integer_level_matches_its_float_spelling(run_cli, tmp_path):
    SWALLOWS.assign(dose=np.resize([1, 2, 3], len(SWALLOWS))).to_csv("doses.csv", index=False)
    run_cli("fit", "doses.csv", "pas ~ dose", "--scheme", "three-level", "--factor", "dose", "--save", "model.json")
    (tmp_path / "new.csv").write_text("id,dose\n1,1\n2,1.0\n3,2.0\n4,2.5\n")
    expected = load_model("model.json").predict_risk(pd.DataFrame({"dose": [1, 1, 2]}))
    output = read_output(run_cli("predict", "model.json", "new.csv").out)
    np.testing.assert_allclose(output["risk"], [*expected, np.nan])


@pytest.mark.parametrize("ages", [[70, 6900, 61], [690], [-70, 70]])
def test_value_far_outside_fitted_range_affects_only_its_row(run_cli, model, ages):
    frame = pd.DataFrame({"consistency": "thin", "age": ages})
    frame.to_csv("new.csv", index=False)
    frame.attrs["no_missing_codes"] = ["age"]
    stdout, stderr = run_cli("predict", "model.json", "new.csv")
    output, is_extrapolated = read_output(stdout), ~frame["age"].between(0, 100)
    assert output["age"].tolist() == ages
    np.testing.assert_allclose(output["risk"], np.where(is_extrapolated, np.nan, model.predict_risk(frame)))
    assert output["reason"].notna().equals(is_extrapolated)
    assert f"{SWALLOWS['age'].min()} to {SWALLOWS['age'].max()}" in output["reason"][is_extrapolated].item()
    assert "No prediction for 1 of" in stderr
    stdout, stderr = run_cli("predict", "model.json", "new.csv", "--missing", "age=")
    np.testing.assert_allclose(read_output(stdout)["risk"], model.predict_risk(frame))
    assert "Warning" not in stderr


@pytest.mark.parametrize("scores", [["3,1", "8,2", "1,1"], ["3,", ",", ",1"], [",", ",", ","]])
def test_wide_sheet_has_prediction_for_every_score_cell(run_cli, tmp_path, scores):
    model = OrdinalPAS("pas ~ consistency + volume + age", scheme="three-level").fit(SWALLOWS)
    save_model(model, "model.json")
    rows = map(",".join, zip(["007,70", "8,61", "9,999"], scores, strict=True))
    (tmp_path / "new.csv").write_text("\n".join(["id,age,PAS_Thin_5,PAS_puree_20", *rows]))
    output = read_output(run_cli("predict", "model.json", "new.csv", "--wide", "PAS_{consistency}_{volume}").out)
    expected = pd.DataFrame({"consistency": ["thin", "puree"] * 2, "volume": [5, 20] * 2, "age": [70, 70, 61, 61]})
    assert output["id"].tolist() == ["007", "007", "8", "8", "9", "9"]
    np.testing.assert_allclose(output["risk"], [*model.predict_risk(expected), np.nan, np.nan])


def test_wide_sheet_without_pattern_proposes_one(run_cli, tmp_path, model):
    (tmp_path / "new.csv").write_text("id,age,PAS_thin,PAS_puree\n1,70,3,1\n2,61,,\n")
    assert '--wide "PAS_{consistency}"' in run_cli("predict", "model.json", "new.csv", expected_status=1).err
