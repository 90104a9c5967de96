"""Colours, figure sizes, labels and legends for all plots. Labels are literal text and do not overlap."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.exceptions import DataError
from skpas.scale import SCHEMES
from skpas.table.layout import measure_width, to_printable
from skpas.table.text import wrap_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

FIGURE_WIDTH = 6.5  # inches: the text width of a page
LINE_HEIGHT = 0.16  # inches
FONT_SIZE = 9  # points
FOREGROUND_COLOR, REFERENCE_COLOR = "#222222", "#999999"
TEXT_STYLE: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": FONT_SIZE}
"""Text properties under which ``$`` and ``_`` in a label are not parsed as markup."""

MAX_ROWS = 200
_MAX_LABEL_LENGTH = 400
_RESIZABLE_FIGURE_ID = "skpas"


def make_palette(color_count: int, start: float = 0.0) -> list[Any]:
    """Sample reversed viridis from `start` (light) to 1 (dark). Its luminance is monotonic, also in greyscale."""
    positions = np.linspace(start, 1, color_count).tolist() if color_count > 1 else [0.7]
    return list(map(import_optional_dependency("matplotlib").colormaps["viridis_r"], positions))


def get_category_colors(categories: Sequence[str]) -> list[Any]:
    """Return colours that darken with severity. A subset of a named scheme's categories keeps that scheme's colours."""
    for scheme in SCHEMES.values():
        if [name for name in scheme.labels if name in categories] == list(categories):
            return [make_palette(len(scheme))[scheme.labels.index(name)] for name in categories]
    return make_palette(len(categories))


def make_line_styles(line_count: int) -> list[dict[str, Any]]:
    """Return line properties that differ in marker and dash pattern as well as in colour."""
    styles = zip(make_palette(line_count, start=0.25), cycle("osD^vPX"), cycle(["-", "--", "-.", ":"]), strict=False)
    return [{"color": color, "marker": marker, "ls": dashes, "ms": 5, "lw": 1.4} for color, marker, dashes in styles]


def create_offscreen_axes() -> Axes:
    """Return Axes in a figure that is not registered with pyplot, and that `prepare_axes` may resize."""
    figure = import_optional_dependency("matplotlib.figure").Figure(layout="constrained")
    figure.set_gid(_RESIZABLE_FIGURE_ID)
    return figure.add_subplot()


def prepare_axes(ax: Axes | None, height: float) -> Axes:
    """Apply the common style to `ax`, or if it is None to new Axes in a figure of `height` inches."""
    if ax is None:
        pyplot = import_optional_dependency("matplotlib.pyplot")
        ax = pyplot.subplots(figsize=(FIGURE_WIDTH, height), layout="constrained")[1]
    elif ax.figure.get_gid() == _RESIZABLE_FIGURE_ID:
        ax.figure.set_size_inches(FIGURE_WIDTH, height)  # type: ignore[union-attr]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    ax.set_axisbelow(True)
    return ax


def wrap_label(label: object, width: int) -> str:
    """Wrap a label to `width` characters. Above `_MAX_LABEL_LENGTH`, an ellipsis replaces its middle."""
    text = to_printable(label)
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[: _MAX_LABEL_LENGTH // 2]}…{text[-_MAX_LABEL_LENGTH // 2 :]}"
    return "\n".join(wrap_text(text, width))


def measure_height(labels: Iterable[str]) -> float:
    """Return the height in inches of the label with the most lines."""
    return LINE_HEIGHT * max(label.count("\n") + 1 for label in labels)


def prepare_row_axes(ax: Axes | None, names: Sequence[str], min_row_height: float, margin: float) -> Axes:
    """Return Axes with a labelled row at y = 0, 1, 2… from the top. `min_row_height` and `margin` are in inches."""
    if len(names) > MAX_ROWS:
        message = f"The plot would have {len(names)} rows, and the limit is {MAX_ROWS}. Plot a subset of the rows."
        raise DataError(message, "too_many_rows")
    width = 32 if max(map(measure_width, names)) <= 96 else 44
    labels = [wrap_label(name, width).replace("\xa0", " ") for name in names]
    ax = prepare_axes(ax, margin + len(labels) * max(min_row_height, measure_height(labels) + 0.08))
    ax.set_yticks(range(len(labels)), labels, **TEXT_STYLE)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def format_percent_axis(axis: Axis, title: str) -> None:
    """Set the title of an axis of proportions, and format its ticks as percentages."""
    axis.set_major_formatter(lambda proportion, _: f"{100 * proportion:g}%")
    axis.set_label_text(title, **TEXT_STYLE)


class Legend:
    """A legend above the Axes, in as many columns as fit in `width` characters. Its `height` is in inches."""

    def __init__(self, labels: Iterable[object], title: str = "", width: int = 56) -> None:
        self.labels, self.title = [wrap_label(label, width - 6) for label in labels], wrap_label(title, width)
        label_width = max(measure_width(line) for label in self.labels for line in label.split("\n"))
        self.column_count = min(max(width // (label_width + 5), 1), len(self.labels))
        row_count = math.ceil(len(self.labels) / self.column_count)
        title_height = measure_height([self.title]) if title else 0
        self.height = 0.15 + row_count * (measure_height(self.labels) + 0.04) + title_height

    def add_to_axes(self, ax: Axes, handles: Sequence[Any], handle_length: float = 1.0) -> None:
        """Add the legend to `ax`, in row-major order."""
        # matplotlib fills a legend in column-major order, and before 3.10 skips labels that start with an underscore.
        order = sorted(range(len(handles)), key=lambda index: index % self.column_count)
        options: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "alignment": "left"}
        options |= {"columnspacing": 1.0, "handlelength": handle_length, "handletextpad": 0.4, "borderaxespad": 0.1}
        options |= {"ncols": self.column_count, "frameon": False, "fontsize": FONT_SIZE, "title": self.title or None}
        legend = ax.legend([handles[index] for index in order], ["-"] * len(order), **options)
        for text, index in zip(legend.get_texts(), order, strict=True):
            text.set(text=self.labels[index], **TEXT_STYLE)
        legend.get_title().set(**TEXT_STYLE)
