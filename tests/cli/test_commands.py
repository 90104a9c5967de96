"""The CLI reproduces the Python API's results and prints one error message for invalid input."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import skpas
from skpas import SCHEMES
from skpas.cli import main
from skpas.cli.options import quote_names
from skpas.datasets import load_steele_2017
from tests.cli.support import SWALLOWS

TABLE_8_ARGUMENTS = ["fit", "paper.csv", "category ~ group * consistency", "--reference", "consistency=THIN"]


def test_help_does_not_import_dependencies():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skpas", "--help"], capture_output=True, text=True
    )
    assert process.returncode == 0
    assert "skpas report" in process.stdout
    assert "skpas.cli" in process.stderr
    assert not any(name in process.stderr for name in ("sklearn", "pandas", "numpy", "matplotlib"))


def test_fit_does_not_import_scikit_learn():
    command = [sys.executable, "-X", "importtime", "-m", "skpas", "fit", "trial.csv", "pas ~ group * time"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "SD(id)" in process.stdout
    assert "skpas._model.definitions" in process.stderr
    assert not [name for name in ("sklearn", "statsmodels", "matplotlib", "scipy.stats") if name in process.stderr]


def test_help_lists_every_scheme(run_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    assert ", ".join(SCHEMES) in run_cli("fit", "--help").out


def test_report_without_arguments_writes_example_and_prints_progress(run_cli, tmp_path):
    stdout, stderr = run_cli("report")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "0.27 (0.07 to 0.99)" in page
    assert "hypothetical data in Table 6" in page
    assert stdout == "Wrote report.html\n"
    assert stderr.splitlines()[0] == "[1/11] Primary effect"


def test_report_from_workbook_shows_formula_and_reader_notes(run_cli, tmp_path):
    SWALLOWS.rename(columns={"id": "Study ID"}).to_excel("trial.xlsx", sheet_name="FEES", startrow=2, index=False)
    stdout = run_cli(
        "report", "trial.xlsx", "PAS ~ Time", "--model", "binary", "--scheme", "unsafe", "-o", "out.html"
    ).out
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert stdout == "Wrote out.html\n"
    assert page.index("PAS ~ Time + (1 | `Study ID`)") < page.index("under the header in row 3")


def test_output_formats_reproduce_published_table_8(run_cli):
    assert "0.27 (0.07 to 0.99)" in run_cli(*TABLE_8_ARGUMENTS).out
    expected = skpas.OrdinalPAS("category ~ group * consistency").fit(load_steele_2017()).summary().to_frame()
    stdout, stderr = run_cli(*TABLE_8_ARGUMENTS, "--format", "csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(stdout)), expected, check_dtype=False)
    assert "Read 160 rows" in stderr
    rows = json.loads(run_cli(*TABLE_8_ARGUMENTS, "--format", "json").out, parse_constant=pytest.fail)
    assert list(rows[5]) == list(expected)
    assert rows[5]["estimate"] == pytest.approx(-1.30846, abs=1e-5)
    assert rows[5]["df"] is None


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--model binary --scheme aspiration --cluster id", skpas.BinaryPAS(scheme="aspiration", cluster="id")),
        ("--model multinomial --reference pas=3", skpas.MultinomialPAS(reference=3)),
        ("--model adjacent --scheme depth --cluster id", skpas.OrdinalPAS(scheme="depth", logits="adjacent")),
        (
            "--scheme depth --nonproportional time --cluster none",
            skpas.OrdinalPAS(scheme="depth", nonproportional=["time"], cluster=False),
        ),
        ("--model sequential --cluster id", skpas.SequentialPAS()),
    ],
)
def test_model_options_are_passed_to_estimator(run_fit_command, options, model):
    expected = model.set_params(formula="pas ~ time").fit(SWALLOWS).summary().to_frame()[["estimate", "std_error"]]
    np.testing.assert_allclose(
        run_fit_command("trial.csv", "pas ~ time", *options.split())[list(expected)], expected, equal_nan=False
    )


@pytest.mark.parametrize(
    ("formula", "expected_formula"),
    [
        ("PAS max ~ Bolus Consistency*time + (1|Study ID)", "`PAS max` ~ `Bolus Consistency`*time + (1|`Study ID`)"),
        ("pas ~ (age in years + Größe 2):center(Bolus ml)", "pas ~ (`age in years` + `Größe 2`):center(`Bolus ml`)"),
        ("pas ~ `a b (ml)` + C(x, contr.treatment('mildly thick'))", None),
        ("pas ~ I(1 if x else 0) + a %in% b + {x or y}", None),
    ],
)
def test_column_names_with_spaces_are_quoted(formula, expected_formula):
    assert quote_names(formula) == (expected_formula or formula)


def test_factor_levels_sort_numerically_and_accept_reference(run_fit_command):
    assert run_fit_command("trial.csv", "pas ~ volume", "--factor", "volume")["term"].iloc[-2] == "volume[T.20]"
    assert (
        run_fit_command("trial.csv", "pas ~ C(volume)", "--reference", "volume=20")["term"].iloc[-2] == "C(volume)[T.5]"
    )


def test_cell_text_is_not_evaluated_and_is_escaped_in_csv(run_fit_command):
    level = "a=')) + I(1/0) `"
    frame = pd.DataFrame({"pas": SWALLOWS["pas"], "=x": SWALLOWS["time"].map({"baseline": "A", "later": level})})
    frame.to_csv("odd.csv", index=False)
    table = run_fit_command("odd.csv", "pas ~ .", "--reference", f"=x={level}")
    assert table["term"].iloc[-1] == "'=x[T.A]"
    assert table["estimate"].iloc[-1] == pytest.approx(-skpas.OrdinalPAS("pas ~ time").fit(SWALLOWS).coef_[0])


def test_count_columns_and_other_scales_are_not_parsed_as_scores(run_fit_command):
    published_data = load_steele_2017()
    pd.crosstab(published_data["group"], published_data["category"]).to_csv("counts.csv")
    published_data.assign(rating=10 * published_data["category"].cat.codes).to_csv("ratings.csv", index=False)
    expected = run_fit_command("paper.csv", "category ~ group")["estimate"]
    np.testing.assert_allclose(
        run_fit_command("counts.csv", "A + B + C + D ~ group")["estimate"], expected, equal_nan=False
    )
    np.testing.assert_allclose(
        run_fit_command("ratings.csv", "C(rating) ~ group")["estimate"], expected, equal_nan=False
    )


def test_file_options_are_passed_to_reader(run_fit_command):
    frame = SWALLOWS.assign(dose=1 + SWALLOWS["age"] / 1000, time=SWALLOWS["time"].replace("later", "später"))
    frame.to_csv("de.txt", sep="\t", decimal=",", float_format="%.3f", encoding="cp1252", index=False)
    table = run_fit_command(
        "de.txt",
        "pas ~ dose + time",
        "--cluster",
        "none",
        "--decimal",
        ",",
        "--encoding",
        "cp1252",
        "--separator",
        "tab",
    )
    np.testing.assert_allclose(table["estimate"][-2:], skpas.OrdinalPAS("pas ~ dose + time").fit(frame).coef_, 1e-6)
    assert table["term"].iloc[-1] == "time[T.später]"
    with pd.ExcelWriter("two.xlsx") as writer:
        SWALLOWS.assign(pas=1).to_excel(writer, sheet_name="old", index=False)
        SWALLOWS.to_excel(writer, sheet_name="new", index=False)
    assert run_fit_command("two.xlsx", "pas ~ time", "--sheet", "new").equals(
        run_fit_command("trial.csv", "pas ~ time")
    )


def test_notes_print_once(run_cli):
    frame = SWALLOWS.assign(volume=SWALLOWS["volume"].astype(str) + " ml", pas=SWALLOWS["pas"].mask(SWALLOWS.index < 2))
    frame.to_csv("notes.csv", index=False)
    stdout, stderr = run_cli("fit", "notes.csv", "pas ~ volume")
    assert [stdout.count(note) for note in ("numbers with units", "2 of 192 rows")] == [1, 1]
    assert not stderr


@pytest.mark.parametrize(
    ("encoding", "level", "interaction_symbol"), [("ascii", r"pur\xe9e", " x "), ("cp1252", "purée", " × ")]
)
def test_output_is_transliterated_for_non_unicode_stream(monkeypatch, encoding, level, interaction_symbol):
    SWALLOWS.replace("puree", "purée").to_csv("accents.csv", index=False)

    def run_with_encoding(*options):
        monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
        assert main(["fit", "accents.csv", "pas ~ consistency * time", "--cluster", "none", *options]) == 0
        return stream.buffer.getvalue()

    text = run_with_encoding().decode(encoding)
    assert all(part in text for part in (level, interaction_symbol, "Wald chi"))
    assert len({len(line) for line in text.splitlines() if line.startswith(("Logit", "-----", "1|2"))}) == 1
    assert "purée" in run_with_encoding("--format", "csv").decode("utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected_status", "message"),
    [
        (["fit", "absent.csv", "pas ~ group"], 1, "'absent.csv'"),
        (["fit", "trial.csv", "pas ~ grup"], 1, "'grup'"),
        (["fit", "trial.csv", "pas ~ (group"], 1, "formula"),
        (["fit", "trial.csv", "group"], 1, "no response"),
        (["fit", "trial.csv", "pas ~ group", "--scheme", "nope"], 1, "nope"),
        (["fit", "trial.csv", "pas ~ group", "--model", "binary"], 1, '--scheme "aspiration"'),
        (["fit", "trial.csv", "pas ~ group", "--model", "sequential", "--scheme", "depth"], 1, "no --scheme"),
        (["fit", "trial.csv", "pas ~ group", "--reference", "group=x"], 1, "'control' and 'treated'"),
        (["fit", "trial.csv", "pas ~ group", "--reference", "group"], 1, "COLUMN=LEVEL"),
        (["fit", "trial.csv", "pas ~ group", "--reference", "time=later"], 1, "--reference 'time'"),
        (["fit", "trial.csv", "pas ~ group", "--reference", "pas=8"], 1, "--reference 'pas'"),
        (["fit", "trial.csv", "pas ~ volume", "--reference", "volume=5"], 1, "--factor 'volume'"),
        (["fit", "trial.csv", "pas ~ C(time, contr.sum)", "--reference", "time=later"], 1, "--reference 'time'"),
        (["fit", "trial.csv", "pas ~ group", "--factor", "volume"], 1, "--factor 'volume'"),
        (["fit", "coded.csv", "I(pas >= 6) ~ group", "--model", "binary"], 1, "'99' in row 2"),
        (["report", "coded.csv", "pas ~ group"], 1, "'99' in row 2"),
        (["report", "trial.csv", "pas ~ id", "--model", "binary", "--scheme", "unsafe"], 1, "'id'"),
        (["fit", "trial.csv", "pas ~ group", "--cluster", "none", "--cluster", "id"], 1, "--cluster none"),
        (["fit", "trial.csv", "pas ~ group", "--cluster", ""], 1, "--cluster is empty"),
        (["fit", "trial.csv", "pas ~ group", "--cluster", "who"], 1, "'who'"),
        (["fit", "trial.csv", "pas ~ group", "--numeric", "group"], 1, "'group'"),
        (["fit", "trial.csv", "pas ~ group", "--levels", "group"], 1, "COLUMN=A,B,C"),
        (["fit", "trial.csv", "pas ~ group", "--levels", "group=control,other"], 1, "'treated'"),
        (["fit", "trial.csv", "pas ~ group", "--where", "time=soon"], 1, "'baseline' and 'later'"),
        (
            ["fit", "trial.csv", "pas ~ time", "--where", "id=1", "--where", "age=" + str(SWALLOWS["age"].iloc[-1])],
            1,
            "no row",
        ),
        (["fit", "trial.csv", "pas ~ group", "--wide", "PAS_{time}"], 1, "PAS_{time}"),
        (["fit", "trial.csv", "pas ~ group", "--save", "trial.csv"], 1, "--save"),
        (["fit", "trial.csv", "pas ~ group", "--save", "nowhere/model.json"], 1, "nowhere/model.json"),
        (["fit", "trial.csv", "pas ~ time + (time | id)", "--model", "multinomial"], 1, "| id)"),
        (["fit", "trial.csv", "consistency ~ time"], 1, "--levels"),
        (["predict", "absent.json", "trial.csv"], 1, "'absent.json'"),
        (["predict", "trial.csv", "trial.csv", "-o", "risks.csv"], 1, "'trial.csv'"),
        (["example", "trial.csv"], 1, "already exists"),
        (["example", "trial.sav"], 1, ".csv or .xlsx"),
        (["report", "trial.csv", "pas ~ group", "-o", "trial.csv"], 1, "--output"),
        (["report", "trial.csv", "pas ~ group", "-o", "link.html"], 1, "--output"),
        (["report", "-o", "nowhere/report.html"], 1, "nowhere/report.html"),
        (["report", "-o", "report.pdf"], 1, ".html or .docx"),
        (["report", "--wide", "PAS_{time}"], 2, "need a FILE"),
        (["report", "trial.csv"], 2, "needs a formula"),
        (["fit", "trial.csv", "pas ~ group", "--model", "probit"], 2, "invalid choice"),
    ],
)
def test_invalid_arguments_print_one_error_and_modify_no_file(run_cli, tmp_path, arguments, expected_status, message):
    SWALLOWS.assign(pas=SWALLOWS["pas"].mask(SWALLOWS.index == 0, 99)).to_csv("coded.csv", index=False)
    os.link("trial.csv", "link.html")
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    stdout, stderr = run_cli(*arguments, expected_status=expected_status)
    assert not stdout
    assert stderr.startswith("skpas: error: ")
    assert stderr.count("\n") == 1
    assert message in stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


@pytest.mark.parametrize("command", ["fit", "report"])
def test_hints_name_command_line_options(run_cli, tmp_path, command):
    scores = np.repeat([1, 3, 7, 1, 3, 7], [40, 10, 40, 10, 70, 10])
    pd.DataFrame({"pas": scores, "arm": np.repeat(["a", "b"], 90)}).to_csv("nonproportional.csv", index=False)
    text = run_cli(command, "nonproportional.csv", "pas ~ arm").out
    if command == "report":
        text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(option in text for option in ("--nonproportional", "--cluster"))
    assert not any(keyword in text for keyword in ("nonproportional=", "cluster="))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("options", [["--format", "text"], ["--format", "json"], ["--help"]])
def test_full_output_device_prints_one_error(capsys, monkeypatch, options):
    with open("/dev/full", "w") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert main([*TABLE_8_ARGUMENTS, *options]) == 1
    assert capsys.readouterr().err.endswith("skpas: error: Cannot write the output: No space left on device.\n")


def test_closed_standard_output_prints_one_error(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(TABLE_8_ARGUMENTS) == 1
    assert capsys.readouterr().err.count("\n") == 1


def test_missing_extra_prints_install_command(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[report]"' in run_cli("report", expected_status=1).err
