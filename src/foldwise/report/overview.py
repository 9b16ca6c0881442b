"""The summary in the report's header, and the audit section."""

import re
from itertools import takewhile
from typing import Any

import pandas as pd

from foldwise.core.finding import format_warning_lines
from foldwise.metrics.held_out import format_cohort_variant
from foldwise.model_selection.failures import format_failures
from foldwise.report.cohorts import summarize_sites
from foldwise.report.figures.canvas import SectionItems
from foldwise.report.page import Cell, Table
from foldwise.report.results import Results, filter_rows
from foldwise.report.summary import ExternalCohortScores, Summary, format_count, join_words

FEATURE_DESCRIPTIONS = {
    "expression": "the expression of {:,} features",
    "counts": "RNA-seq counts of {:,} genes",
    "table": "{:,} columns",
}
SENTENCE_END_PATTERN = re.compile(r"(?<=[a-z\d%')]\.) (?=[A-Z])")
SAMPLE_IDS_PATTERN = re.compile(r": '[^']*'(, | and \d|\.).*")
MAX_CLASS_LIST_LENGTH = 90


def build_summary(results: Results) -> Summary:
    run_record = results.run_record
    return Summary(
        name=results.name,
        lead=_format_lead(results),
        evaluation_text=_format_evaluation_text(results),
        note=results.config.get("note", ""),
        simulated=results.simulated,
        holds_patient_data=results.manifest["holds_patient_data"],
        warnings=format_warning_lines(results.data.findings),
        failed_models=format_failures(run_record["failed_models"]),
        variant_lines=run_record["variant_scores"],
        biomarker_lines=run_record["test"],
        has_paper="paper" in results.config,
        variant=results.main_experiment["variant"],
        scores=results.get_scores(),
        published=results.get_scores(protocol="published"),
        external_cohorts=[
            _summarize_external_cohort(results, row) for row in results.get_table("cohorts").itertuples()
        ],
        sites=summarize_sites(results),
        permutation_count=results.permutation_count,
        permutation_p=results.get_table("permutations")["p_value"].min(),
        findings=[
            (row.severity, row.subject, _shorten_finding(row.detail))
            for row in results.get_table("audit").itertuples()
        ],
    )


def _summarize_external_cohort(results: Results, row: Any) -> ExternalCohortScores:
    """Summarise the cohort that `row` of cohorts.tsv describes."""
    absent_class_counts = {}
    for label, names in results.classes.items():
        predictions = filter_rows(results.predictions, cohort=row.cohort, label=label)
        absent_class_counts[label] = len(names) - predictions["truth"].nunique()
    return ExternalCohortScores(
        name=results.external_cohorts[row.cohort],
        sample_count=int(row.samples),
        failure=row.detail,
        scores=results.get_scores(row.cohort),
        as_cohort=results.get_scores(row.cohort, variant=format_cohort_variant()),
        absent_class_counts=absent_class_counts,
    )


def _format_lead(results: Results) -> str:
    run_record = results.run_record
    tasks = []
    for label, names in results.classes.items():
        if len(join_words(names)) > MAX_CLASS_LIST_LENGTH:
            tasks.append(f"{len(names)} classes of {label} apart")
        elif len(names) == 2:
            case, other = sorted(names, key=lambda name: name != results.positive_classes.get(label))
            tasks.append(f"{case} from {other} ({label})")
        else:
            tasks.append(f"{join_words(names)} apart ({label})")
    population = format_count(run_record["patients"], "patient")
    population = (
        f"{run_record['samples']:,} samples of {population}"
        if run_record["patients"] < run_record["samples"]
        else population
    )
    class_counts = results.format_class_counts(next(iter(results.classes)))
    if len(tasks) == 1 and len(class_counts) <= MAX_CLASS_LIST_LENGTH:
        population += f" ({class_counts})"
    source = (
        f"{len(cohorts)} cohorts"
        if (cohorts := run_record["origin"].get("cohorts"))
        else run_record["origin"]["source"]
    )
    return (
        f"Tells {', and '.join(tasks)}, by "
        f"{FEATURE_DESCRIPTIONS[run_record['kind']].format(run_record['features'])}. {population}, from "
        f"{source}."
    )


def _format_evaluation_text(results: Results) -> str:
    tested_count = results.tested_patient_count
    patient_count = results.run_record["patients"]
    if results.sites is not None:
        unit_name = "batches" if results.data.sample_cohorts is None else "cohorts"
        return (
            f"Tested on {format_count(tested_count, 'patient')}, as the mean of "
            f"{results.run_record['folds']} {unit_name} left out in turn"
        )
    count_text = (
        f"all {patient_count:,}"
        if tested_count == patient_count
        else f"{tested_count:,} of the {patient_count:,}"
    )
    suffix = f", {results.data.describe_weighting()}" if results.data.is_overlap_weighted else ""
    return f"Tested on {count_text} patients, held out from training{suffix}"


def _shorten_finding(detail: str) -> str:
    """Return the first two sentences of `detail`, without sample lists or config snippets."""
    sentences = SENTENCE_END_PATTERN.split(SAMPLE_IDS_PATTERN.sub(".", detail))[:2]
    shortened = " ".join(takewhile(lambda sentence: "`" not in sentence, sentences))
    return shortened or detail.replace("`", "")


def build_audit_section(results: Results) -> SectionItems:
    findings = results.get_table("audit")
    if len(findings):
        columns = {
            "Severity": [
                Cell(row.severity, row.check.replace("_", " "), tag_class=row.severity)
                for row in findings.itertuples()
            ],
            "Finding": findings["subject"] + ": " + findings["detail"],
        }
        yield Table("What could make the scores mislead, the most severe first.", pd.DataFrame(columns))
