"""Output of the ledger of paper claims, as reproduction.tsv and reproduction.html."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from foldwise.config.papers import load_papers
from foldwise.config.study import Study
from foldwise.core.files import write_text
from foldwise.metrics.registry import METRICS
from foldwise.papers.ledger import (
    FAILS,
    HOLDS,
    HOLDS_ONLY_WITH_LEAK,
    NO_VERDICT,
    NOT_REFUTED,
    UNFINISHED_REASON,
    UNTESTABLE,
    build_ledger,
)
from foldwise.report.page import (
    Block,
    BulletList,
    Cell,
    Heading,
    Section,
    Table,
    make_score_cell,
    render_page,
)
from foldwise.report.summary import capitalize_first, format_count, get_metric_name
from foldwise.tsv import write_tsv

VERDICT_TAG_CLASSES = {
    HOLDS: "good",
    NOT_REFUTED: "info",
    HOLDS_ONLY_WITH_LEAK: "leak",
    FAILS: "high",
    UNTESTABLE: "medium",
    NO_VERDICT: "info",
}
COMPARISON_DESCRIPTION = (
    "each figure that a paper claims, beside two runs of its method here: one with the steps in the "
    "paper's order, which lets the test patients help to build the model, and one leak-free."
)
EXAMPLES_NOTE = (
    "These examples test no claim: they run the papers' methods on other or simulated data. To test the "
    "claims on the papers' own data, run `foldwise run --configfile config/papers.yaml`."
)
CLAIM_HEADING = "The paper claims"
VERDICT_DEFINITIONS = BulletList(
    [
        f"{capitalize_first(HOLDS)}: the leak-free score is as good as the claim, allowing for the paper's "
        "rounding.",
        f"{capitalize_first(NOT_REFUTED)}: it is worse, but its 95% interval reaches the claim. That is "
        "easy on few patients.",
        f"{capitalize_first(HOLDS_ONLY_WITH_LEAK)}: the leak-free interval falls short, and the paper's "
        "order of steps scores clearly better, at about the claimed figure.",
        f"{capitalize_first(FAILS)}: any other result, also where the leak scores far above the claim.",
        f"{capitalize_first(UNTESTABLE)}: no run can confirm or refute it, for the reason given.",
        f"{capitalize_first(NO_VERDICT)}: the study ran on other or simulated data, did not finish, or is "
        "not in the config.",
    ]
)


def write_ledger(studies: Sequence[Study], results_directory: Path, unfinished: Collection[str] = ()) -> None:
    """Write both files to `results_directory`, ignoring the results of `unfinished` studies."""
    table = build_ledger(studies, results_directory, unfinished)
    write_tsv(table, results_directory / "reproduction.tsv")
    write_text(render_ledger_page(table), results_directory / "reproduction.html")


def render_ledger_page(table: pd.DataFrame) -> str:
    sections = [
        Section(load_papers()[name]["title"], list(_build_paper_blocks(name, rows)))
        for name, rows in table.groupby("paper", sort=False)
    ]
    tested = table[table["verdict"] != NO_VERDICT]
    main_claims = pd.DataFrame(
        {"Paper": load_papers()[row.paper]["title"]} | _build_claim_row(row, has_verdict=True)
        for row in table.itertuples()
        if [row.table, row.row, row.metric] == load_papers()[row.paper]["main_claim"]
    )
    displayed_claims = (
        main_claims
        if len(tested)
        else main_claims[["Paper", "Where", "Row", "Metric", CLAIM_HEADING]].drop_duplicates("Paper")
    )
    blocks: list[Block] = [Table("The papers' main claims.", displayed_claims)]
    if len(tested):
        verdict_counts = pd.DataFrame(
            _count_verdicts(rows) for _, rows in tested.groupby("study", sort=False)
        )
        config_note = "A verdict is on the study as it was configured. `reproduction.tsv` has the same rows."
        blocks += [
            Table("The number of claims with each verdict.", verdict_counts),
            VERDICT_DEFINITIONS,
            config_note,
        ]
    is_examples_run = tested.empty and not (table["reason"] == UNFINISHED_REASON).any()
    if is_examples_run:
        lead = f"{EXAMPLES_NOTE} Below stands {COMPARISON_DESCRIPTION}"
    else:
        lead = capitalize_first(COMPARISON_DESCRIPTION)
    return render_page(
        "The papers' claims", lead, [Section("Verdicts" if len(tested) else "Main claims", blocks), *sections]
    )


def _count_verdicts(rows: pd.DataFrame) -> dict[str, Cell | str | int]:
    paper, study = rows[["paper", "study"]].iloc[0]
    report_url = f"{quote(study)}/report.html" if rows["leak_free"].notna().any() else ""
    counts = {
        capitalize_first(verdict): int((rows["verdict"] == verdict).sum())
        for verdict in VERDICT_TAG_CLASSES
        if verdict != NO_VERDICT
    }
    return {"Paper": load_papers()[paper]["title"], "Study": Cell(study, href=report_url), **counts}


def _build_paper_blocks(name: str, rows: pd.DataFrame) -> Iterator[Block]:
    paper = load_papers()[name]
    yield f"{paper['citation']} As we read it, it {paper['leak']}."
    if omitted_count := int((rows["study"] == "").sum()):
        yield (
            f"This config leaves out {format_count(omitted_count, 'figure')}; "
            "`config/papers.yaml` runs them all."
        )
    for study, study_rows in rows[rows["study"] != ""].groupby("study", sort=False):
        yield Heading(f"Study {study}")
        has_verdict = (study_rows["verdict"] != NO_VERDICT).any()
        if not has_verdict:
            yield f"No verdict. {' '.join(study_rows['reason'].unique())}"
        if study_rows["leak_free"].notna().any():
            caption = "Scores with their 95% intervals" + (
                "." if has_verdict else ". They do not test the claims."
            )
            yield Table(
                caption, pd.DataFrame(_build_claim_row(row, has_verdict) for row in study_rows.itertuples())
            )


def _build_claim_row(row: Any, has_verdict: bool) -> dict[str, Cell | str]:
    metric = get_metric_name(row.metric) if row.metric in METRICS else row.metric.replace("_", " ")
    metric_note = f"leak-free: {get_metric_name(row.leak_free_metric)}" if row.leak_free_metric else ""
    cells: dict[str, Cell | str] = {
        "Where": row.table,
        "Row": row.row,
        "Metric": Cell(metric, metric_note),
        CLAIM_HEADING: Cell(row.claimed or "-", sort_value=float(row.claimed or "nan")),
        "Our run, in its order (leaks)": make_score_cell(
            row.published, row.published_ci_low, row.published_ci_high
        ),
        "Our run, leak-free": make_score_cell(row.leak_free, row.leak_free_ci_low, row.leak_free_ci_high),
    }
    return cells | (
        {"Verdict": Cell(row.verdict, tag_class=VERDICT_TAG_CLASSES[row.verdict]), "Why": row.reason}
        if has_verdict
        else {}
    )
