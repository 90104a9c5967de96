"""The code blocks of the documentation run and print the documented output.

The blocks of a page run in order in one temporary directory. A ``text`` block directly after a code block is its
complete expected output.
"""

import os
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import pytest

import skpas

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

CODE_BLOCK_PATTERN = re.compile(
    r"^```(?P<language>python|bash)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```$)?", re.MULTILINE | re.DOTALL
)
SKIPPED_COMMAND_PATTERN = re.compile(r"\bpip install\b|\bpytest\b|\.ci/run\b|\bsphinx-build\b|\bbenchmarks\b")
"""Commands that install, test, build the site or benchmark."""

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def split_output_lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def run_bash(code):
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code], capture_output=True, encoding="utf-8", timeout=300
    )
    assert process.returncode == 0, f"{code}\n{process.stderr}"
    print(process.stdout, end="")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_code_blocks_run_and_match_documented_output(page, capsys):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(CODE_BLOCK_PATTERN.finditer(text))
    fence_count = len(re.findall(r"^\s*```\s*(?:python|bash)\b", text, re.MULTILINE))
    assert len(blocks) == fence_count, f"{page.name} has a code block that the pattern does not match"
    for block in blocks:
        line_offset = text.count("\n", 0, block.start("code"))
        if block["language"] == "python":
            exec(compile("\n" * line_offset + block["code"], page, "exec"), namespace)
        elif SKIPPED_COMMAND_PATTERN.search(block["code"]):
            continue
        else:
            run_bash(block["code"])
        actual_output = capsys.readouterr().out
        if block["output"] is not None:
            assert split_output_lines(actual_output) == split_output_lines(block["output"]), (
                f"{page.name}, line {line_offset}"
            )


def test_pages_and_examples_are_discovered():
    assert ROOT / "docs" / "tutorials" / "getting-started.md" in PAGES
    assert EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_script_runs_and_prints(example, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_readme_example_documents_its_output():
    (example,) = (
        block for block in CODE_BLOCK_PATTERN.finditer(PAGES[0].read_text("utf-8")) if block["language"] == "python"
    )
    assert example["output"]


def test_readme_links_resolve_and_cover_every_page():
    targets = {ROOT / target for target in re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[0].read_text("utf-8"))}
    assert not [target for target in targets if not target.exists()]
    assert set(PAGES[1:]) <= targets


def test_api_reference_lists_every_public_name():
    assert set(skpas.__all__) <= set(re.findall(r"\w+", (ROOT / "docs/reference/api.rst").read_text("utf-8")))
