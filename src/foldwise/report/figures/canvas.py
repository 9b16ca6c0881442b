"""The shared style and layout of figures, and their export to SVG."""

import io
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from foldwise.report.page import Block

TEXT_COLOR = "#1c2530"
GREY = "#7d8793"
LIGHT_GREY = "#c9d0d8"
ACCENT_COLOR = "#0b5c94"
LEAK_COLOR = "#aa3377"
# Okabe and Ito's colours, then Paul Tol's. Markers also distinguish classes where colours repeat.
CLASS_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#999933", "#882255", "#000000", "#44aa99", "#8c6d46"),
)
MODEL_COLORS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#a0622d", "#ee7733", "#9988dd")
MARKERS = "os^DvPX"
NARROW_WIDTH = 4.8  # inches
FULL_WIDTH = 8.4  # inches
LINE_HEIGHT = 0.155  # inches per line of text
TITLE_CHARS_PER_INCH = 11
RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",  # emit text, not paths, so that the viewer's fonts cover any script
    "pdf.fonttype": 42,  # journals reject the default, Type 3
    "svg.hashsalt": "foldwise",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # similar glyph widths
    "font.size": 8.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), TEXT_COLOR),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), GREY),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 8),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 8.5,
    "grid.color": "#e8ebef",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}

Style = dict[str, Any]  # matplotlib keyword arguments for one series
SELECTED_STYLE: Style = {"color": TEXT_COLOR, "marker": "o", "linestyle": "-"}
BASELINE_STYLE: Style = {"color": GREY, "marker": "|", "linestyle": ":"}
PUBLISHED_STYLE: Style = {"color": LEAK_COLOR, "marker": "D", "markerfacecolor": "white", "linestyle": "--"}


@dataclass(frozen=True)
class Chart:
    """A figure with its caption and the data that it plots."""

    name: str  # file stem; never user input
    caption: str
    figure: Figure
    data: pd.DataFrame


SectionItems = Iterator[Block | Chart]


@contextmanager
def use_report_style() -> Iterator[None]:
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        # Glyphs are only measured here; the viewer renders them.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def get_class_styles(classes: Mapping[str, Sequence[str]], label: str) -> dict[str, Style]:
    """Return the style of each class of `label`, which is the same in every figure.

    A second label continues the colour cycle of the first.
    """
    all_classes = [(class_label, name) for class_label, names in classes.items() for name in names]
    return {
        name: _make_style(CLASS_COLORS, index)
        for index, (class_label, name) in enumerate(all_classes)
        if class_label == label
    }


def get_series_styles(names: Iterable[str]) -> dict[str, Style]:
    """Return a style for each series that is not a class, such as a model."""
    reserved_styles = {"selected": SELECTED_STYLE, "baseline": BASELINE_STYLE}
    names = list(dict.fromkeys(names))
    others = [name for name in names if name not in reserved_styles]
    return {
        name: reserved_styles.get(name) or _make_style(MODEL_COLORS, others.index(name)) for name in names
    }


def _make_style(colors: Sequence[str], index: int) -> Style:
    return {"color": colors[index % len(colors)], "marker": MARKERS[index % len(MARKERS)], "linestyle": "-"}


def to_marker_style(style: Style) -> Style:
    return style | {"linestyle": ""}


def to_line_style(style: Style) -> Style:
    return style | {"marker": ""}


def to_swatch_style(style: Style) -> Style:
    return {"color": style["color"], "linewidth": 5, "solid_capstyle": "butt"}


def estimate_text_width(text: str) -> float:
    """Estimate the width in lowercase characters: 1.25 per capital, 2 per East Asian wide character."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1.25 if character.isupper() else 1
        for character in text
    )


def wrap_text(text: str, width: int, max_lines: int = 2) -> str:
    """Wrap `text` to at most `max_lines` lines of `width` characters.

    Longer text is elided in the middle, since names often differ only at the end.

    >>> wrap_text("acute lymphoblastic leukaemia type 2", 20, 1)
    'acute lymph…a type 2'
    """
    text = "".join(character if character.isprintable() else " " for character in text)
    width = max(round(width * len(text) / max(estimate_text_width(text), 1)), 4)
    wrapped = textwrap.wrap(text, width)
    max_length = width * max_lines
    while len(wrapped) > max_lines:
        max_length = min(max_length, len(text)) - 1
        wrapped = textwrap.wrap(
            f"{text[: max_length - max_length * 4 // 9]}…{text[len(text) - max_length * 4 // 9 :]}", width
        )
    return "\n".join(wrapped)


def create_figure(title: str, height: float, width: float = NARROW_WIDTH) -> Figure:
    heading = wrap_text(title, int(width * TITLE_CHARS_PER_INCH))
    figure = Figure((width, height + LINE_HEIGHT * heading.count("\n")), layout="constrained")
    figure.suptitle(heading, x=0.01, ha="left", size=9.5, weight="bold")
    return figure


def create_axes(
    title: str, x_label: str, y_label: str, height: float = 3.3, width: float = NARROW_WIDTH
) -> tuple[Figure, Axes]:
    figure = create_figure(title, height, width)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=5)
    return figure, axes


def create_row_axes(
    title: str,
    x_label: str,
    names: Sequence[str],
    row_height: float = 0.21,
    width: float = NARROW_WIDTH,
    label_width: int = 31,
) -> tuple[Figure, Axes]:
    """Create axes with one row per name, at y = 0, 1, 2, ... from the top. `row_height` is in inches."""
    labels = [wrap_text(name, label_width) for name in names]
    if any("\n" in label for label in labels):
        row_height = max(row_height, 2 * LINE_HEIGHT)
    figure, axes = create_axes(title, x_label, "", 0.95 + row_height * max(len(names), 2), width)
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure, axes


def add_legend(figure: Figure, styles: Mapping[str, Style]) -> None:
    """Add a legend below the axes, where it covers no data, and increase the figure's height to fit."""
    max_width = int(figure.get_figwidth() * 14)
    names = [wrap_text(name, max_width - 14) for name in styles]
    entry_widths = np.array([estimate_text_width(name) + 7 for name in names])
    column_count = max(
        count
        for count in range(1, len(names) + 1)
        if count == 1 or sum(column.max() for column in np.array_split(entry_widths, count)) <= max_width
    )
    line_count = math.ceil(sum(name.count("\n") + 1 for name in names) / column_count)
    figure.set_figheight(figure.get_figheight() + 0.1 + 1.1 * LINE_HEIGHT * line_count)
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(
        handles, names, loc="outside lower center", ncols=column_count, columnspacing=1.2, handletextpad=0.5
    )


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """Use a log scale with decimal tick labels. The default labels need mathtext, which is disabled."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high < 100 * low:
        axis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def to_svg(figure: Figure, simulated: bool) -> bytes:
    layout: Any = figure.get_layout_engine()
    if simulated:
        title = figure.texts[0]
        suffix = " (simulated)"
        if (
            estimate_text_width(title.get_text().rpartition("\n")[2] + suffix)
            > figure.get_figwidth() * TITLE_CHARS_PER_INCH
        ):
            figure.set_figheight(figure.get_figheight() + LINE_HEIGHT)
            suffix = f"\n{suffix.strip()}"
        title.set_text(title.get_text() + suffix)
    # Run the layout once here; otherwise `savefig` draws the figure twice.
    layout.execute(figure)
    figure.set_layout_engine(None)
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return stream.getvalue()
