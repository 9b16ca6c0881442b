"""Score tables, with one row per model and one column per metric."""

import pandas as pd

from foldwise.metrics.held_out import KEY_COLUMNS
from foldwise.metrics.registry import list_report_metrics
from foldwise.report.page import Table, make_protocol_cell, make_score_cell
from foldwise.report.results import SCORE_COLUMNS
from foldwise.report.summary import capitalize_first, get_metric_name, join_words

MAX_ROWS = 1000  # a row holds about a dozen intervals


def add_score_cells(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        cell=[make_score_cell(*score) for score in rows[list(SCORE_COLUMNS)].itertuples(index=False)]
    )


def build_key_columns(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the `keys` columns that distinguish `rows`.

    The `published` protocol is marked even if every row has it.
    """
    columns = {}
    for key in keys:
        if key == "protocol" and (rows[key] == "published").any():
            columns["Protocol"] = rows[key].map(make_protocol_cell)
        elif key == "model" or (key != "protocol" and rows[key].nunique() > 1):
            columns[capitalize_first(key)] = rows[key]
    if "Resampling" in columns:
        columns["Resampling"] = rows["resampling"].replace("selected", "")
        if rows["resampling"].isin(["none", "selected"]).all():
            del columns["Resampling"]
    return pd.DataFrame(columns)


def build_score_table(caption: str, metrics: pd.DataFrame, collapsed: bool = True) -> Table:
    keys = [*KEY_COLUMNS, "label"]
    row_numbers = metrics.groupby(keys, sort=False).ngroup()
    row_count = row_numbers.max() + 1
    metrics = add_score_cells(metrics.assign(row=row_numbers)[row_numbers < MAX_ROWS])
    cells = metrics.pivot(index="row", columns="metric", values="cell").fillna("")
    cells = cells[
        [metric.name for metric in list_report_metrics(is_diagnostic=False) if metric.name in cells]
    ].rename(columns=lambda name: capitalize_first(get_metric_name(name)))
    if positives := [name for name in metrics["positive"].unique() if name]:
        caption += f" Sensitivity, specificity, precision and F1 refer to {join_words(positives)}."
    if row_count > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS:,} of {row_count:,} rows; metrics.tsv has all."
    return Table(
        caption,
        build_key_columns(metrics.drop_duplicates("row").set_index("row"), keys).join(cells),
        collapsed,
    )
