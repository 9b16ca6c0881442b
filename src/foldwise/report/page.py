"""The block types of a page and the shared layout. All text in a block is HTML-escaped.

>>> scores = pd.DataFrame({"Model": ["a<b"], "Score": [make_score_cell(0.9, 0.8, 0.95)]})
>>> section = Section("Scores", ["A paragraph.", Table("Caption.", scores)])
>>> "a&lt;b" in render_page("Title", "A lead.", [section])
True
"""

import gzip
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isnan
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

PUBLISHED_LABEL = "paper's order (leaks)"
SHOWN_ROWS = 200
PRINTED_ROWS = 60
MAX_ROWS = 200_000  # embedded in a table of strings and numbers
MAX_CELL_OBJECT_ROWS = 3000  # embedded in a table of `Cell` objects
# Columns in which lower is stronger, so that the first click sorts in ascending order.
ASCENDING_HEADING_PATTERN = re.compile(r"(^|\b)p$|brier|loss", re.IGNORECASE)


@dataclass(frozen=True)
class Cell:
    """A table cell.

    Attributes:
        text: The cell's content.
        note: Secondary text, in small type below `text`.
        sort_value: Numeric sort key. A cell that has one is aligned as a number.
        tag_class: CSS class that renders `text` as a tag: good, info, medium, high or leak.
        href: Link target.
    """

    text: str
    note: str = ""
    sort_value: float | None = None
    tag_class: str = ""
    href: str = ""


@dataclass(frozen=True)
class Table:
    """A sortable table, with a filter if it is long.

    Attributes:
        caption: Text above the table.
        frame: Values of type `str`, `int`, `float` or `Cell`.
        collapsed: Whether the table is hidden until the reader expands it.
        no_match_hint: Text to show when the filter matches no row.
    """

    caption: str
    frame: pd.DataFrame
    collapsed: bool = False
    no_match_hint: str = ""  # what to add when a filter finds no row

    @property
    def is_compressed(self) -> bool:
        """Whether rows beyond `SHOWN_ROWS` are embedded compressed, for the page to decode on demand."""
        return len(self.frame) > SHOWN_ROWS and not any(map(pd.api.types.is_object_dtype, self.frame.dtypes))

    @property
    def embedded_row_count(self) -> int:
        """Number of rows that the page contains, rendered or compressed."""
        return min(len(self.frame), MAX_ROWS if self.is_compressed else MAX_CELL_OBJECT_ROWS)

    def iter_rendered_rows(self) -> Iterator[list[Cell]]:
        """Yield the rows that are rendered as HTML."""
        row_count = SHOWN_ROWS if self.is_compressed else self.embedded_row_count
        for row in self.frame.head(row_count).itertuples(index=False, name=None):
            yield [_to_cell(value) for value in row]

    def encode_remaining_rows(self) -> str:
        """Encode the rows beyond `SHOWN_ROWS` as base64 of gzipped, column-major JSON."""
        remaining_rows = self.frame.iloc[SHOWN_ROWS : self.embedded_row_count]
        columns = [
            list(map(format_number if cells.dtype.kind == "f" else str, cells.tolist()))
            for _, cells in remaining_rows.items()
        ]
        return b64encode(
            gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), 6, mtime=0)
        ).decode()


@dataclass(frozen=True)
class Image:
    name: str
    title: str
    caption: str
    svg: bytes
    is_wide: bool

    @property
    def data_url(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class BulletList:
    lines: Sequence[str]


@dataclass(frozen=True)
class CodeBlock:
    caption: str
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Details:
    """A container that is collapsed until the reader expands it."""

    caption: str
    blocks: Iterable[Any]


@dataclass(frozen=True)
class NumberedList:
    lines: Sequence[str]


# A `str` renders as a paragraph, in which backticks delimit inline code.
Block = str | Table | Image | BulletList | NumberedList | CodeBlock | Heading | Details


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower())


def _group_blocks_by_type(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Group consecutive blocks by type name, so that images can share a grid."""
    return [(block_type.__name__, list(group)) for block_type, group in groupby(blocks, type)]


def format_number(value: float) -> str:
    """Format `value` with a precision that suits its magnitude.

    >>> tuple(map(format_number, [0.90169, 2.5e-10, 12625.0, float("nan")]))
    ('0.902', '2.5e-10', '12,625', '-')
    """
    if isnan(value):
        return "-"
    if 0 < abs(value) < 0.01:
        return f"{value:.1e}" if abs(value) < 0.0001 else f"{value:.4f}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def make_score_cell(value: float, low: float, high: float) -> Cell:
    """Make a cell that shows `value` above its confidence interval."""
    if isnan(value):
        return _to_cell(value)
    texts = f"{value:.3f}", "" if isnan(low) else f"{low:.3f} to {high:.3f}"
    estimate, interval = (text.replace("inf", "\N{INFINITY}") for text in texts)
    return Cell(estimate, interval, min(value, 1e300))


def make_protocol_cell(protocol: str) -> Cell:
    return Cell(PUBLISHED_LABEL, tag_class="leak") if protocol == "published" else Cell("leak-free")


def _to_cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    if isinstance(value, str):
        return Cell(value)
    return Cell(f"{value:,}" if isinstance(value, int) else format_number(value), sort_value=value)


def _format_inline_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


TEMPLATES = Environment(
    loader=PackageLoader("foldwise.report", "assets"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "inline_code": _format_inline_code,
    "format_number": format_number,
    "group_by_type": _group_blocks_by_type,
    "sorts_ascending": ASCENDING_HEADING_PATTERN.search,
}
TEMPLATES.globals |= {"SHOWN_ROWS": SHOWN_ROWS, "PRINTED_ROWS": PRINTED_ROWS}


def render_page(
    title: str, lead: str, sections: Sequence[Section], template: str = "layout.html", **context: Any
) -> str:
    """Render a self-contained HTML page.

    A custom `template` must extend layout.html and fill its `top` block.
    """
    return TEMPLATES.get_template(template).render(
        title=title, lead=lead, sections=[section for section in sections if section.blocks], **context
    )
