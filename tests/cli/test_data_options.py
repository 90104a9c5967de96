"""Participants, coded columns, missing-value codes, row selection and file formats on the command line."""

import re
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

from skpas import MultinomialPAS, OrdinalPAS
from tests.cli.support import SWALLOWS

NUMBERS = ["estimate", "std_error", "p_value"]
RESTARTING_IDS = SWALLOWS.groupby("group")["id"].transform(lambda ids: pd.factorize(ids)[0] + 1)


def assert_matches_model(table, model, frame):
    np.testing.assert_allclose(table[NUMBERS], model.fit(frame).summary().to_frame()[NUMBERS], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("name", ["id", "Paciente", "Study ID"])
def test_detected_participants_become_random_intercept(run_cli, run_fit_command, name):
    SWALLOWS.rename(columns={"id": name}).to_csv("named.csv", index=False)
    arguments = ["named.csv", "pas ~ group", "--scheme", "unsafe"]
    assert f"pas ~ group + (1 | {f'`{name}`' if ' ' in name else name})" in run_cli("fit", *arguments).out
    assert_matches_model(run_fit_command(*arguments), OrdinalPAS("pas ~ group + (1 | id)", scheme="unsafe"), SWALLOWS)


@pytest.mark.parametrize(
    ("formula", "options", "model"),
    [
        ("pas ~ group", "--model multinomial", MultinomialPAS("pas ~ group", cluster="id")),
        ("pas ~ group", "--cluster none", OrdinalPAS("pas ~ group", cluster=False)),
        ("pas ~ group", "--cluster group --cluster number", OrdinalPAS("pas ~ group", cluster="id")),
        ("pas ~ group", "--cluster group,number", OrdinalPAS("pas ~ group", cluster="id")),
        ("pas ~ group + (1 | group:number)", "", OrdinalPAS("pas ~ group + (1 | id)")),
    ],
)
def test_participant_options_match_estimator(run_fit_command, formula, options, model):
    SWALLOWS.assign(number=RESTARTING_IDS).to_csv("sites.csv", index=False)
    table = run_fit_command("sites.csv", formula, "--scheme", "three-level", *options.split())
    assert_matches_model(table, model.set_params(scheme="three-level"), SWALLOWS)


def test_detection_keeps_rows_without_identifier(run_cli):
    SWALLOWS.assign(id=SWALLOWS["id"].astype("Int64").mask(SWALLOWS.index < 3)).to_csv("gaps.csv", index=False)
    stdout = run_cli("fit", "gaps.csv", "pas ~ time", "--scheme", "unsafe").out
    assert stdout.startswith("Warning: Column 'id' is empty for 3 swallows")
    assert re.search(r"Swallows:? +192", stdout)


@pytest.mark.parametrize(("family", "estimator"), [("ordinal", OrdinalPAS), ("multinomial", MultinomialPAS)])
def test_rows_without_identifier_give_estimator_default(run_cli, run_fit_command, family, estimator):
    frame = SWALLOWS.assign(id=SWALLOWS["id"].astype("Int64").mask(SWALLOWS.index % 19 == 0))
    frame.to_csv("gaps.csv", index=False)
    arguments = ["gaps.csv", "pas ~ group + time", "--scheme", "unsafe", "--model", family]
    assert_matches_model(run_fit_command(*arguments), estimator("pas ~ group + time", scheme="unsafe"), frame)
    stdout = run_cli("fit", *arguments).out
    assert re.search(r"Participants:? +16 \(id\)", stdout)
    assert "Shared identifiers" not in stdout


def test_report_counts_only_identified_participants(run_cli, tmp_path):
    SWALLOWS.assign(id=SWALLOWS["id"].astype("Int64").mask(SWALLOWS.index % 19 == 0)).to_csv("gaps.csv", index=False)
    run_cli("report", "gaps.csv", "pas ~ group + time", "--model", "binary", "--scheme", "unsafe")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"included 181 swallows from 16 participants \(group: 8 \w+ and 8 \w+\), and 11 with no", page)
    assert "Shared identifiers" not in page


def test_unscored_rows_without_identifier_keep_random_intercept(run_fit_command):
    frame = SWALLOWS.astype({"id": "Int64", "pas": "Int64"})
    frame.loc[::19, ["id", "pas"]] = None
    frame.to_csv("gaps.csv", index=False)
    table = run_fit_command("gaps.csv", "pas ~ time", "--scheme", "unsafe")
    assert_matches_model(table, OrdinalPAS("pas ~ time + (1 | id)", scheme="unsafe"), frame.dropna(subset="id"))


@pytest.mark.parametrize("formula", ["pas ~ time", "pas ~ time + (1 | id)"])
@pytest.mark.parametrize("command", ["fit", "report"])
def test_zero_padded_duplicate_identifier_is_first_warning(run_cli, command, formula):
    SWALLOWS.assign(id=SWALLOWS["id"].astype(str).mask(SWALLOWS.index < 6, "001")).to_csv("padded.csv", index=False)
    stdout = run_cli(command, "padded.csv", formula, "--model", "binary", "--scheme", "unsafe").out
    assert stdout.startswith("Warning: Column 'id'")
    assert "as 7 and 007 are" in stdout.split("\n\n")[0]


@pytest.mark.parametrize(("name", "values"), [("Surname", "Zz{}owski"), ("Hospital ID", "P47{}")])
def test_dot_formula_and_row_selection_show_no_identifier(run_cli, tmp_path, name, values):
    suffixes = list("abcdefghijklmnop") if name == "Surname" else range(10, 26)
    labels = [values.format(suffix) for suffix in suffixes]
    SWALLOWS[["time", "pas"]].assign(**{name: np.repeat(labels, 12)}).to_csv("names.csv", index=False)
    options = ["--model", "binary", "--scheme", "unsafe", "--where", f"{name}={','.join(labels[1:])}"]
    stdout, stderr = run_cli("report", "names.csv", "pas ~ .", *options)
    page = re.sub("base64,[^>]*", "", (tmp_path / "report.html").read_text("utf-8"))
    error = run_cli("fit", "names.csv", "pas ~ time", "--where", f"{name}=x", expected_status=1).err
    assert "Kept 180 of 192 rows" in page
    assert not [label for label in labels if label in stdout + stderr + page + error]


@pytest.mark.parametrize("codes", [(1, 2, 3), (0, 2, 4)])
def test_coded_column_needs_factor_or_numeric(run_cli, run_fit_command, codes):
    frame = SWALLOWS[["pas"]].assign(bolus=np.take(codes, pd.factorize(SWALLOWS["consistency"])[0]))
    frame.to_csv("coded.csv", index=False)
    for formula in "pas ~ bolus", "pas ~ .":
        error = run_cli("fit", "coded.csv", formula, expected_status=1).err
        assert all(option in error for option in ("--factor bolus", "--numeric bolus"))
    for arguments, expected_formula in [
        (["pas ~ bolus", "--factor", "Bolus"], "pas ~ C(bolus)"),
        (["pas ~ bolus", "--levels", "bolus={},{},{}".format(*codes)], "pas ~ C(bolus)"),
        (["pas ~ C(bolus)"], "pas ~ C(bolus)"),
        (["pas ~ bolus", "--numeric", "bolus"], "pas ~ bolus"),
    ]:
        assert_matches_model(run_fit_command("coded.csv", *arguments), OrdinalPAS(expected_formula), frame)


@pytest.mark.parametrize(("code", "option"), [(999, "age=999"), (-99, "-99"), ("ND", "age=ND,999")])
@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_missing_code_is_refused_until_declared(run_cli, run_fit_command, code, option):
    frame, is_missing = SWALLOWS[["age", "pas"]], SWALLOWS["id"] == 2
    frame.assign(age=frame["age"].astype(object).mask(is_missing, code)).to_csv("codes.csv", index=False)
    assert "--missing" in run_cli("fit", "codes.csv", "pas ~ age", expected_status=1).err
    table = run_fit_command("codes.csv", "pas ~ age", f"--missing={option}")
    assert_matches_model(table, OrdinalPAS("pas ~ age"), frame[~is_missing])


def test_empty_missing_option_keeps_extreme_value(run_cli, run_fit_command):
    frame = SWALLOWS[["pas"]].assign(dose=SWALLOWS["age"].mask(SWALLOWS["id"] == 2, 999))
    frame.to_csv("dose.csv", index=False)
    options = ["--missing", "dose=", "--scheme", "unsafe"]
    expected = OrdinalPAS("pas ~ I(dose)", scheme="unsafe")
    assert_matches_model(run_fit_command("dose.csv", "pas ~ dose", *options), expected, frame)
    assert "999" not in run_cli("report", "dose.csv", "pas ~ dose", *options).out


def test_levels_order_predictor_and_response_of_words(run_fit_command):
    words, times = ["safe", "penetration", "aspiration"], ["pre", "post"]
    outcome = pd.cut(SWALLOWS["pas"], [0, 1, 5, 8], labels=words)
    frame = pd.DataFrame(
        {"outcome": outcome, "time": pd.Categorical.from_codes(pd.factorize(SWALLOWS["time"])[0], times)}
    )
    frame.to_csv("words.csv", index=False)
    options = ["--levels", "outcome=safe,penetration,aspiration", "--levels", "time=pre,post"]
    table = run_fit_command("words.csv", "outcome ~ time", *options)
    assert table["term"].iloc[-1] == "time[T.post]"
    assert_matches_model(table, OrdinalPAS("outcome ~ time"), frame)


@pytest.mark.parametrize("name", ["digest", "residue"])
def test_grades_from_zero_are_refused_with_working_advice(run_cli, run_fit_command, name):
    frame = SWALLOWS[["group"]].assign(**{name: SWALLOWS["pas"].clip(upper=3) - 1})
    frame.to_csv("grades.csv", index=False)
    assert f"C({name})" in run_cli("fit", "grades.csv", f"{name} ~ group", expected_status=1).err
    for arguments in [f"C({name}) ~ group"], [f"{name} ~ group", "--levels", f"{name}=0,1,2"]:
        assert_matches_model(run_fit_command("grades.csv", *arguments), OrdinalPAS(f"C({name}) ~ group"), frame)


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["Consistency=THIN"], "consistency == 'thin'"),
        (["consistency=thin,puree", "volume=5.0"], "consistency != 'mildly thick' and volume == 5"),
        (["consistency=thin", "consistency=mildly thick"], "consistency != 'puree'"),
    ],
)
def test_where_keeps_matching_rows(run_fit_command, conditions, query):
    options = [f"--where={condition}" for condition in conditions]
    table = run_fit_command("trial.csv", "pas ~ time", "--scheme", "unsafe", *options)
    assert_matches_model(table, OrdinalPAS("pas ~ time + (1 | id)", scheme="unsafe"), SWALLOWS.query(query))


def write_xls(frame, path):
    sheet = (workbook := xlwt.Workbook()).add_sheet("Data")
    for row_index, row in enumerate([list(frame), *frame.to_numpy(dtype=object).tolist()]):
        for column_index, cell in enumerate(row):
            sheet.write(row_index, column_index, None if pd.isna(cell) else cell)
    workbook.save(path)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "xls": write_xls,
    "ods": lambda frame, path: frame.to_excel(path, index=False, engine="odf"),
    "sav": pyreadstat.write_sav,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
}
LONG_TRIAL = SWALLOWS.query("volume == 5 and not (id == 3 and time == 'later')").drop(columns="volume")
LONG_TRIAL = LONG_TRIAL.replace("mildly thick", "mild").reset_index(drop=True)
WIDE_TRIAL = LONG_TRIAL.pivot(index=["id", "group", "age"], columns=["consistency", "time"], values="pas")
WIDE_TRIAL = WIDE_TRIAL.set_axis([f"PAS_{name}_{time}" for name, time in WIDE_TRIAL], axis=1).reset_index()


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("layout", ["long", "wide"])
def test_every_format_and_layout_gives_same_estimates(run_fit_command, layout, extension):
    path, formula = f"saved.{extension}", "pas ~ group * time + consistency + age"
    WRITERS[extension](LONG_TRIAL if layout == "long" else WIDE_TRIAL, path)
    options = ["--wide", "PAS_{consistency}_{time}"] if layout == "wide" else []
    table = run_fit_command(path, formula, "--scheme", "unsafe", "--levels", "consistency=mild,puree,thin", *options)
    assert_matches_model(table, OrdinalPAS(f"{formula} + (1 | id)", scheme="unsafe"), LONG_TRIAL)


@pytest.mark.parametrize("path", ["wide.csv", "wide.xlsx"])
def test_absent_response_proposes_working_wide_pattern(run_cli, run_fit_command, path):
    run_cli("example", path, "--wide")
    error = run_cli("fit", path, "pas ~ group", expected_status=1).err
    (pattern,) = shlex.split(re.search(r"""--wide ("[^"]*"|'[^']*')""", error)[1])
    stdout = run_cli("fit", path, "pas ~ group", "--scheme", "unsafe", "--wide", pattern).out
    assert re.search(r"Swallows:? +462", stdout)


def test_dot_formula_does_not_print_names(run_cli):
    names = [f"Zz{chr(97 + code)}owski" for code in SWALLOWS["id"].factorize()[0]]  # invented
    SWALLOWS[["id", "time", "pas"]].assign(Sukunimi=names).to_csv("names.csv", index=False)
    stdout, stderr = run_cli("fit", "names.csv", "pas ~ .", "--scheme", "unsafe", expected_status=1)
    assert "'Sukunimi'" in stderr
    assert "owski" not in stdout + stderr


@pytest.mark.parametrize(("first", "second"), [("pre", "post"), ("Before", "After"), ("placebo", "active")])
def test_untreated_level_is_default_reference(run_cli, first, second):
    SWALLOWS.assign(time=SWALLOWS["time"].map({"baseline": first, "later": second})).to_csv("levels.csv", index=False)
    arguments = "fit", "levels.csv", "pas ~ time", "--scheme", "unsafe"
    assert f"{second} vs {first}" in run_cli(*arguments).out
    assert f"{first} vs {second}" in run_cli(*arguments, "--reference", f"time={second}").out
