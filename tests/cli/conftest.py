"""Fixtures that run the command line in a temporary directory, and check that it gives no Python advice."""

import html
import io
import re
from pathlib import Path

import pandas as pd
import pytest

from skpas.cli import main
from skpas.datasets import load_steele_2017
from tests.cli.support import PYTHON_ADVICE, SWALLOWS


@pytest.fixture(autouse=True)
def _write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_steele_2017().to_csv("paper.csv", index=False)
    SWALLOWS.to_csv("trial.csv", index=False)


@pytest.fixture
def run_cli(capsys):
    def run_cli(*arguments, expected_status=0):
        try:
            exit_code = main(arguments)
        except SystemExit as system_exit:
            exit_code = system_exit.code
        captured = capsys.readouterr()
        assert exit_code == expected_status, captured.err
        pages = [path.read_text("utf-8").partition("<body>")[2] for path in Path().glob("*.html")]
        for text in captured.out, captured.err, *(html.unescape(re.sub("<[^>]*>", " ", page)) for page in pages):
            assert not (match := PYTHON_ADVICE.search(text)), text[max(match.start() - 200, 0) : match.end() + 50]
        return captured

    return run_cli


@pytest.fixture
def run_fit_command(run_cli):
    return lambda *arguments: pd.read_csv(io.StringIO(run_cli("fit", *arguments, "--format", "csv").out))
