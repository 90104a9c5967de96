"""Rasterization of a report's plots in matplotlib's default style, with the caller's font.

``matplotlib.rc_context`` would change `rcParams` for every thread. If the caller has another style, a child process
draws the figures instead.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from io import BytesIO
from threading import Lock
from typing import Any, NamedTuple

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.exceptions import DataError
from skpas.plots._axes import create_offscreen_axes
from skpas.reporting.document import RenderedFigure
from skpas.table import Table

_DPI = 200
_FONT_PARAMETERS = [f"font.{name}" for name in ("family", "serif", "sans-serif", "cursive", "fantasy", "monospace")]
_NON_STYLE_PARAMETERS = {"backend", "backend_fallback", "interactive", *_FONT_PARAMETERS}
_MATPLOTLIB_LOCK = Lock()  # matplotlib is not thread-safe.


class FigureRequest(NamedTuple):
    """A function of `skpas.plots`, the table that it draws, and the caption."""

    plot: Callable[..., Any]
    table: Table
    caption: str


def render_figures(requests: Sequence[FigureRequest]) -> list[RenderedFigure | str]:
    """Return each figure, or the reason why it cannot be drawn."""
    matplotlib = import_optional_dependency("matplotlib")
    parameters, defaults = matplotlib.rcParams, matplotlib.rcParamsDefault
    if all(parameters[name] == defaults[name] for name in defaults if name not in _NON_STYLE_PARAMETERS):
        with _MATPLOTLIB_LOCK:
            return list(map(render_figure, requests))
    font_entries = import_optional_dependency("matplotlib.font_manager").fontManager.ttflist
    payload = pickle.dumps((requests, {name: parameters[name] for name in _FONT_PARAMETERS}, font_entries))
    command, environment = (
        [sys.executable, "-P", "-m", __name__],
        os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    process = subprocess.run(command, input=payload, stdout=subprocess.PIPE, env=environment, check=True)
    return pickle.loads(process.stdout)


def render_figure(request: FigureRequest) -> RenderedFigure | str:
    """Draw and rasterize one figure under the current `rcParams`. If its fonts lack any glyph, the caption says so."""
    try:
        figure, caption = request.plot(request.table, ax=create_offscreen_axes()).figure, request.caption
    except DataError as error:
        return error.diagnostic.with_changes(message=f"A figure is left out. {error.diagnostic.message}")
    if _replace_missing_glyphs(figure):
        caption += " Question marks stand for characters that the figure's font lacks; the table has them."
    figure.savefig(buffer := BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    return RenderedFigure(caption, buffer.getvalue(), tuple(figure.get_size_inches()))


def _replace_missing_glyphs(figure: Any) -> bool:
    """Replace the characters that no font in ``rcParams["font.family"]`` has, and return whether there were any.

    matplotlib would emit a warning for each, which only a process-wide filter can suppress.
    """
    font_manager = import_optional_dependency("matplotlib.font_manager")
    properties = [font_manager.FontProperties(family=[name]) for name in font_manager.FontProperties().get_family()]
    fonts = [font_manager.get_font(path) for path in map(font_manager.findfont, properties)]
    texts = figure.findobj(import_optional_dependency("matplotlib.text").Text)
    code_points = set(map(ord, "".join(text.get_text() for text in texts).replace("\n", "")))
    translation = {point: "?" for point in code_points if not any(font.get_char_index(point) for font in fonts)}
    if not translation:
        return False
    for axis in figure.axes[0].xaxis, figure.axes[0].yaxis:  # An axis regenerates its tick labels when it is drawn.
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (translated_labels := [label.translate(translation) for label in labels]) != labels:
            axis.set_ticklabels(translated_labels)
    for text in texts:
        text.set_text(text.get_text().translate(translation))
    return True


def _serve_parent_process() -> None:
    """Read the pickled payload of `render_figures` from standard input, and write its result to standard output."""
    requests, font_parameters, font_entries = pickle.load(sys.stdin.buffer)
    matplotlib = import_optional_dependency("matplotlib")
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(font_parameters)
    import_optional_dependency("matplotlib.font_manager").fontManager.ttflist = font_entries
    pickle.dump(list(map(render_figure, requests)), sys.stdout.buffer)


if __name__ == "__main__":
    _serve_parent_process()
