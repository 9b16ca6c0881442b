"""The versions, checksums and config that reproduce a run, and the TRIPOD+AI checklist."""

from collections.abc import Iterator

import pandas as pd
import yaml

from foldwise.report.page import Cell, CodeBlock, Details, Section, Table
from foldwise.report.results import Results

# (item, topic, report section that covers it).
TRIPOD_ITEMS = (
    ("5a", "Sources of data", "Methods"),
    ("7", "Data preparation and quality checks", "Data"),
    ("9a", "Choice of predictors", "Methods"),
    ("11", "Missing data", "Methods"),
    ("12a-c", "Partitions, handling of predictors, model building and internal validation", "Methods"),
    ("12e", "Measures of performance, and comparison of models", "Methods"),
    ("12g", "How predictions were made for evaluation", "Other cohorts"),
    ("13", "Class imbalance and recalibration", "Methods"),
    ("15", "Model output and thresholds", "Methods"),
    ("16", "Differences between training and evaluation data (of the predictors only)", "Other cohorts"),
    ("20a", "Samples kept and left out", "Data"),
    ("21", "Numbers of participants and outcomes", "Data"),
    ("22", "Model specification (in full in the folder `model/`)", "Models"),
    ("23a", "Performance with intervals", "Performance"),
)


def build_provenance_blocks(results: Results) -> Iterator[Details]:
    provenance_table = Table(
        "What it takes to repeat the run.",
        pd.DataFrame(_iter_provenance_rows(results), columns=["Item", "Value"]),
    )
    config = yaml.safe_dump(results.run_record["config"], sort_keys=False, allow_unicode=True)
    yield Details(
        "Versions, checksums and the config", [provenance_table, CodeBlock("The study's config", config)]
    )
    items = [
        (item, topic, Cell(section, href=f"#{Section(section, []).anchor}"))
        for item, topic, section in TRIPOD_ITEMS
        if results.external_cohorts or results.sites is not None or section != "Other cohorts"
    ]
    caption = (
        "The items of the reporting guideline that this run can answer (Collins et al., BMJ "
        "2024;385:e078378)."
    )
    remaining_items_note = (
        "The rest only the authors can give: among them the setting, dates and eligibility, how outcome and "
        "predictors were measured, the reason for the sample size, fairness, ethics, funding and "
        "interpretation."
    )
    yield Details(
        "TRIPOD+AI",
        [Table(caption, pd.DataFrame(items, columns=["Item", "Topic", "Where"])), remaining_items_note],
    )


def _iter_provenance_rows(results: Results) -> Iterator[tuple[str, str]]:
    run_record = results.run_record
    yield "Seed", str(run_record["config"]["seed"])
    yield "Software", ", ".join(f"{name} {version}" for name, version in run_record["versions"].items())
    origins = {
        results.external_cohorts[name]: origin for name, origin in run_record["outside_origins"].items()
    }
    for name, origin in [("Training data", run_record["origin"]), *origins.items()]:
        details = [f"{key} {origin[key]}" for key in ("accession", "platform", "version") if origin.get(key)]
        yield name, ", ".join([origin["source"], *details])
        for file, checksum in origin["checksums"].items():
            yield f"SHA-256 of {file}", checksum
