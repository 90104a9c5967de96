import pickle
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import raises_error

from skpas import Table
from skpas._utils.files import write_atomically
from skpas.exceptions import DataError, MissingExtraError
from skpas.table import build_layout, format_interval, format_number, format_p, format_percent, format_ratio
from skpas.table.docx import add_table
from skpas.table.layout import measure_width, to_printable

SPECIAL_LABELS = [
    *("<b>x</b>", "a & b", "&amp;", "a|b", "_a_b_", "$5 or $6", "50%", "*a*", "a\\b\\", r"\(x\)", "=1+1", "[a](b)"),
    *("`a`", "~~a~~", "# a", "- a", "1. a", "> a", "---", "===", "{a}^b", "<0.001", "a\\|b", "''a,,", "<!-- a"),
]
SYMBOLS = "PAS ≥ 6, ≤, χ², R², ½, ε², ρ, θⱼ − xβ, ‖β‖, ×, ±, ∞, –, …, é, Α, ά, ϕ, ∆, ΐ, x̄, β̂, ⅓, ↑, ⩾"


def make_labeled_table(*labels):
    """Return a table with the labels in every text field, and the expected texts in document order."""
    first = labels[0]
    table = Table({}, title=first, facts=[(first, first)], notes=labels, display={first: list(labels)})
    return table, [to_printable(text) for text in (first, first, first, first, *labels, *labels)]


def extract_html_texts(html):
    root = ElementTree.fromstring(f"<root>{html}</root>")
    leaves = (element for element in root.iter() if element.tag in ("p", "dt", "dd", "th", "td", "li"))
    return ["".join(element.itertext()) for element in leaves]


def check_markdown(*labels):
    table, (title, label, text, *rest) = make_labeled_table(*labels)
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    html = parser.render(table.to_markdown())
    assert extract_html_texts(html) == [title, f"{label}: {text}", *rest]


@pytest.fixture
def table():
    return Table(
        {
            "term": ["thin", "puree"],
            "estimate": np.array([1.3465, -0.001]),
            "df": [np.inf, 11],
            "p_value": [0.0002, np.nan],
            "conf_low": [0.2, np.nan],
            "conf_high": [2.5, np.nan],
        },
        title="Effects",
        facts=[("Swallows", "40")],
        notes=["Wald tests."],
    )


@pytest.mark.parametrize(
    ("formatter", "expected"),
    [
        (format_number, {1.005e3: "1005.00", -0.004: "0.00", -0.0: "0.00", np.nan: "–", np.inf: "∞", 3: "3.00"}),
        (format_p, {0: "<0.001", 0.00099: "<0.001", 0.001: "0.001", 1: "1.000", np.nan: "–"}),
        (format_ratio, {0.0001: "0.00010", 0.004: "0.0040", 0.27: "0.27", 3047.8: "3048", 1e30: "1.0e+30"}),
        (format_ratio, {0: "0.00", 1e-300: "1.0e-300", np.inf: "∞", np.nan: "–"}),
        (format_percent, {0: "0.0%", 1e-5: "<0.1%", 0.5: "50.0%", 0.99999: ">99.9%", 1: "100.0%", np.nan: "–"}),
    ],
)
def test_number_formatters_return_expected_text(formatter, expected):
    assert {x: formatter(x) for x in expected} == expected


def test_format_interval_handles_infinite_and_nan_limits():
    assert format_interval(0.27, 0.074, 0.986) == "0.27 (0.07 to 0.99)"
    assert format_interval(2, 0.0001, np.inf, format_ratio) == "2.00 (0.00010 to ∞)"
    assert format_interval(0.27, np.nan, np.nan) == "0.27"


def test_text_format_has_expected_layout(table):
    assert str(table).splitlines() == [
        "Effects",
        "",
        "Swallows: 40",
        "",
        "Term         Estimate (CI)  df       p",
        "-----  -------------------  --  ------",
        "thin   1.35 (0.20 to 2.50)   ∞  <0.001",
        "puree                 0.00  11       –",
        "",
        "Wald tests.",
    ]


def test_numeric_columns_align_right_in_every_format(table):
    assert re.findall(r"(:?)-+(:?) \|", table.to_markdown()) == [(":", ""), *[("", ":")] * 3]
    assert re.findall(r'<th class="skpas-(\w+)"', table.to_html()) == ["text", "number", "number", "number"]
    assert "{@{}lrrr@{}}" in table.to_latex()


def test_default_display_keeps_all_columns_and_small_values():
    data = {"n": pd.array([1, None]), "N": [0.0004, 0.00012], "ok": [True, False], 5: ["a", None]}
    assert list(Table(data).display.values()) == [["1", "–"], ["0.00040", "0.00012"], ["True", "False"], ["a", "–"]]


def test_text_format_aligns_wide_characters_and_wraps():
    labels = ["とろみ", "pure\u0301e", "long " * 60, "x" * 300, "嚥" * 120]
    lines = str(Table({"level": labels, "n": range(5)}, title=labels[2], notes=labels)).splitlines()
    assert max(map(measure_width, lines)) == 100
    assert [measure_width(line) for line in lines if line[-1:].isdigit()] == [100] * 5
    assert "".join(lines).count("嚥") == 240


def test_table_copies_frames_and_is_picklable(table):
    frame = table.to_frame()
    copied_table = Table(frame)
    frame.loc[0, "estimate"] = 0
    assert table.to_frame().estimate[0] == copied_table.to_frame().estimate[0] == 1.3465
    assert str(pickle.loads(pickle.dumps(table))) == str(table)


def test_metadata_is_copied_and_not_rendered():
    metadata = {"confidence_level": 0.9}
    table = Table({"n": [1]}, metadata=metadata)
    metadata.clear()
    assert table.metadata == {"confidence_level": 0.9}
    assert str(table) == str(Table({"n": [1]}))


@pytest.mark.parametrize("data", [{}, {"term": [], "estimate": []}])
def test_empty_table_renders_notes(data, tmp_path):
    table = Table(data, notes=["No zero cells."])
    for text in (str(table), table.to_markdown(), table.to_html(), table.to_latex()):
        assert "No zero cells." in text
    table.to_docx(tmp_path / "empty.docx")
    assert docx.Document(tmp_path / "empty.docx").paragraphs[-1].text == "No zero cells."


def test_unequal_display_column_lengths_raise():
    with raises_error(DataError, "invalid_parameter", "'a' has 1", "'b' has 0"):
        str(Table({}, display={"a": ["1"], "b": []}))


def test_special_labels_are_escaped_in_html_and_markdown():
    for label in SPECIAL_LABELS:
        table, expected = make_labeled_table(label)
        assert extract_html_texts(table.to_html()) == extract_html_texts(table._repr_html_()) == expected
        check_markdown(label)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*SPECIAL_LABELS, *"<>1 \n\t\0\x1b\\*_.)!@:/"]) | st.characters(), min_size=1, max_size=6)
)
def test_arbitrary_labels_are_escaped(parts):
    label = "".join(parts) + "z"
    table, expected = make_labeled_table(label)
    assert extract_html_texts(table.to_html()) == expected
    check_markdown(label)


def test_html_has_no_mathjax_delimiter_pair():
    html = make_labeled_table(r"$5 or $6 \(x\)")[0]._repr_html_()
    assert "tex2jax_ignore mathjax_ignore" in html
    assert not re.search(r"[$\\][^<]", html)


def test_control_characters_are_escaped():
    table, _ = make_labeled_table("a\r\nb\x1b[31m\0\u202e")
    assert r"a b\x1b[31m\x00\u202e" in str(table)
    for text in (str(table), table.to_markdown(), table.to_html(), table.to_latex()):
        assert text.replace("\n", "").isprintable()


def test_latex_is_escaped():
    latex = make_labeled_table(r"[a_b] & 5% $x$ \input -- <", SYMBOLS.replace("é", ""))[0].to_latex()
    assert r"{[}a\_b{]} \& 5\% \$x\$ \textbackslash{}input -{}- \textless{} " in latex
    assert latex.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("font_size", [10, 11, 12])
def test_pdflatex_fits_short_long_and_wide_tables(table, tmp_path, font_size):
    numbers = {name: ["-10.687"] for name in ("Estimate", "SE", "df", "p")} | {"OR": ["13.99 (1.93 to 101.31)"]}
    row = {"Logit": ["1|2"], "Term": ["randomised_allocation_group: treated vs control × time: post"], **numbers}
    summaries = [
        Table({}, display={name: cells * count for name, cells in row.items()}, notes=["A long note. " * 12] * 6)
        for count in (2, 9, 12, 40)
    ]
    wide_table = Table({}, display={"Term": ["x" * 60]} | {f"Score {n}": ["12 (10.5% to 22.1%)"] for n in range(8)})
    long_table = Table({"level": ["a long label " * 12] * 60, "n": range(60)}, title="Long", notes=[SYMBOLS])
    tables = [table, make_labeled_table(*SPECIAL_LABELS, SYMBOLS)[0], long_table, wide_table, *summaries]
    body = "\n".join(map(Table.to_latex, tables))
    preamble = rf"\documentclass[{font_size}pt]{{article}}\usepackage{{booktabs,longtable}}\begin{{document}}"
    (tmp_path / "t.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout
    assert "Float too large" not in result.stdout


@pytest.mark.parametrize("url", ["https://example.org/a_b~c?d=1&e=2#f", "www.example.org/a_b"])
def test_url_is_intact_and_not_a_link_in_markdown(url):
    assert f"(see `{url}`)." in Table({}, notes=[f"(see {url})."]).to_markdown()
    check_markdown(url, f"`{url}`", f"{url}|a", f"*{url}*", f"\\{url}")


def test_docx_is_dated_today_and_not_in_compatibility_mode(table, tmp_path):
    table.to_docx(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    for date in (document.core_properties.created, document.core_properties.modified):
        assert abs(datetime.now(UTC) - date.replace(tzinfo=UTC)) < timedelta(hours=1)
    assert document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']/@w:val") == ["15"]


def test_callable_display_is_evaluated_once_on_first_use():
    calls = []
    table = Table({"n": [1]}, display=lambda: calls.append(1) or {"Count": ["one"]})
    assert not calls
    assert "one" in str(table)
    assert table.display == {"Count": ["one"]}
    assert calls == [1]


def test_docx_contains_native_table_with_literal_text(tmp_path):
    labels = [*SPECIAL_LABELS, SYMBOLS, "a\0\n\ud800"]
    make_labeled_table(*labels)[0].to_docx(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    assert [row.cells[0].text for row in document.tables[0].rows[1:]] == list(map(to_printable, labels))
    assert [paragraph.text for paragraph in document.paragraphs[2:]] == list(map(to_printable, labels))


def test_add_table_appends_to_existing_document(table):
    document = docx.Document()
    add_table(document, build_layout(table))
    add_table(document, build_layout(table))
    cells = document.tables[1].rows[1].cells
    assert [cell.text for cell in cells] == ["thin", "1.35 (0.20 to 2.50)", "∞", "<0.001"]
    assert cells[1].paragraphs[0].alignment == docx.enum.text.WD_ALIGN_PARAGRAPH.RIGHT


def test_docx_without_extra_raises_with_install_command(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    with raises_error(MissingExtraError, "missing_extra", 'pip install ".[report]"'):
        table.to_docx(tmp_path / "t.docx")


def test_failed_write_preserves_existing_file(table, tmp_path, monkeypatch):
    def raise_disk_full(self, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "t.docx"
    path.write_bytes(b"old")
    monkeypatch.setattr(docx.document.Document, "save", raise_disk_full)
    for target, code, cause in [
        (path, "write_failed", "No space"),
        (tmp_path / "absent" / "t.docx", "write_failed", "absent"),
        (tmp_path, "invalid_path", tmp_path.name),
    ]:
        with raises_error(DataError, code, cause):
            table.to_docx(target)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_atomic_write_preserves_file_permissions(tmp_path):
    path = tmp_path / "report.html"
    path.touch(mode=0o600)
    with write_atomically(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
