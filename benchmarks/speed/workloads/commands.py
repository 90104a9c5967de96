"""Import and command-line workloads. Only these include interpreter start-up time, for both Python and R."""

import io
import subprocess
import sys
from contextlib import redirect_stdout

from benchmarks.speed import r_runner
from benchmarks.speed.data import DataSpec
from benchmarks.speed.workload import PythonImplementation, Workload
from skpas.cli import main

TERMS = "f1 + f2"  # A million rows of these stay within the command's limit on a file's size.
IMPORTS = {
    "statsmodels": ("statsmodels", "import statsmodels.formula.api"),
    "sklearn + formulaic": ("sklearn", "import formulaic, sklearn.linear_model"),
    "glum": ("glum", "import glum"),
    "mord + formulaic": ("mord", "import formulaic, mord"),
    "firthmodels + formulaic": ("firthmodels", "import formulaic, firthmodels"),
}
STATSMODELS_SCRIPT = f"""
import sys, pandas
from statsmodels.miscmodels.ordinal_model import OrderedModel
model = OrderedModel.from_formula("pas ~ {TERMS}", pandas.read_csv(sys.argv[1]), distr="logit")
print(model.fit(method="lbfgs", disp=False).summary())
"""
CLM_SCRIPT = f"print(summary(ordinal::clm(factor(pas) ~ {TERMS}, data = read.csv(commandArgs(TRUE)))))"


class RscriptImplementation(PythonImplementation):
    """An Rscript subprocess. `requires` names R packages."""

    def set_up(self, frame):
        r_runner.get_session(self.requires)


def iter_workloads():
    peers = [
        PythonImplementation(name, _make_command_call(sys.executable, "-c", code), requires=requires)
        for name, (requires, code) in IMPORTS.items()
    ]
    skpas_implementation = PythonImplementation(
        "skpas", _make_command_call(sys.executable, "-c", "from skpas import OrdinalPAS")
    )
    yield Workload("import an estimator", DataSpec(240), skpas_implementation, peers)
    yield Workload(
        "skpas --help",
        DataSpec(240),
        PythonImplementation("skpas", _make_command_call(sys.executable, "-m", "skpas", "--help")),
    )

    def make_implementation(implementation_class, name, build_command, requires=None):
        return implementation_class(
            name, lambda path: _run_command(*build_command(path)), _parse_first_slope, _write_csv, requires
        )

    skpas_implementation = make_implementation(
        PythonImplementation, "skpas", lambda path: [sys.executable, "-m", "skpas", *_build_fit_arguments(path)]
    )
    peers = [
        make_implementation(
            RscriptImplementation,
            "Rscript + clm",
            lambda path: [r_runner.RSCRIPT, "--vanilla", "-e", CLM_SCRIPT, path],
            "ordinal",
        ),
        make_implementation(
            PythonImplementation, "python + statsmodels", lambda path: [sys.executable, "-c", STATSMODELS_SCRIPT, path]
        ),
    ]
    yield Workload("skpas fit, as a process", DataSpec(4_800), skpas_implementation, peers, tolerance=0.01)
    for row_count in (100_000, 1_000_000):
        yield Workload(
            "skpas fit, without start-up",
            DataSpec(row_count),
            PythonImplementation("skpas", _run_in_process, prepare=_write_csv),
        )


def _run_command(*command):
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout


def _make_command_call(*command):
    return lambda frame: _run_command(*command)


def _write_csv(frame):
    path = r_runner.get_temporary_directory() / "swallows.csv"
    frame[["pas", *TERMS.split(" + ")]].to_csv(path, index=False)
    return str(path)


def _build_fit_arguments(path):
    return ["fit", path, f"pas ~ {TERMS}"]


def _run_in_process(path):
    with redirect_stdout(io.StringIO()):
        if exit_code := main(_build_fit_arguments(path)):
            raise RuntimeError(f"skpas fit exited with code {exit_code} for {path}.")


def _parse_first_slope(stdout):
    """Read the first number printed in the row of f1."""
    row = next(line for line in stdout.splitlines() if line.removeprefix("all").lstrip().startswith("f1"))
    return next(float(token) for token in row.replace("−", "-").split() if token.lstrip("-")[:1].isdigit())
