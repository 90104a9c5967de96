"""A report's figures depend on no matplotlib setting but the font, and change no process-wide state."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from matplotlib import pyplot, style

from skpas import BinaryPAS, frequency_table, plots, report
from skpas.datasets import load_steele_2017
from skpas.reporting.figures import FigureRequest, render_figures

STEELE_DATA = load_steele_2017()
REQUEST = FigureRequest(plots.frequencies, frequency_table(STEELE_DATA, "category", "group"), "Caption.")


def get_process_state():
    return list(warnings.filters), warnings.showwarning, dict(matplotlib.rcParams.copy()), pyplot.get_fignums()


def test_figure_depends_on_font_only_and_style_is_never_modified():
    with matplotlib.rc_context({"font.family": "serif"}):
        expected = render_figures([REQUEST])
        with style.context(["dark_background", {"text.usetex": True, "font.size": 20, "savefig.bbox": "tight"}]):
            colors, done = set(), threading.Event()
            with ThreadPoolExecutor(1) as executor:
                future = executor.submit(render_figures, [REQUEST])
                future.add_done_callback(lambda _: done.set())
                while not done.wait(0.01):
                    colors.add(matplotlib.rcParams["figure.facecolor"])
    assert future.result() == expected
    assert colors == {"black"}
    assert render_figures([REQUEST]) != expected


def test_missing_glyphs_are_replaced_without_warning():
    frame = STEELE_DATA.assign(group=STEELE_DATA["group"].cat.rename_categories(["対照", "$実験$"]))
    table = frequency_table(frame, "category", "group")
    requests = [FigureRequest(plot, table, "") for plot in (plots.frequencies, plots.cumulative_logits)]
    with warnings.catch_warnings(action="error"):
        captions = [figure.caption for figure in render_figures([*requests, REQUEST])]
    assert ["font lacks" in caption for caption in captions] == [True, True, False]


@pytest.mark.usefixtures("skip_rasterization")
def test_concurrent_reports_change_no_process_state():
    frame = STEELE_DATA.assign(pas=STEELE_DATA["category"].cat.codes.map({0: 1, 1: 3, 2: 7, 3: 8}))
    model = BinaryPAS("pas ~ group", scheme="unsafe").fit(frame)
    expected_page = report(model, frame).to_html()
    expected_state, states = get_process_state(), []
    with ThreadPoolExecutor(3) as executor:
        options = {"progress": lambda _: states.append(get_process_state())}
        futures = [executor.submit(report, model, frame, **options) for _ in range(3)]
    assert [future.result().to_html() for future in futures] == [expected_page] * 3
    assert all(state == expected_state for state in [*states, get_process_state()])
