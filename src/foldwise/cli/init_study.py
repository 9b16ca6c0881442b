"""Prints the `foldwise init` summary of one source, and generates its config."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from foldwise.cli.init_candidates import (
    ColumnCandidate,
    find_ambiguous_labels,
    find_batch_candidates,
    find_categorical_candidates,
    find_group_candidates,
    make_candidate,
    rank_label_candidates,
)
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import normalize_text
from foldwise.data.cleaning import MAX_CLASSES
from foldwise.data.labels import reject_measurement
from foldwise.outcomes.classification import MIN_CLASS_PATIENTS
from foldwise.sources.measurement import infer_scale
from foldwise.sources.read import read_source
from foldwise.sources.rows import RepeatedIdsError

MAX_LABELS_SHOWN = 10
MAX_VALUES_SHOWN = 12
MAX_VALUE_LENGTH = 70
MIN_ROWS_PER_LEAKING_VALUE = 10


def generate_config(name: str, data: Mapping[str, Any], user_settings: Mapping[str, Any]) -> str:
    """Print a summary of the source `data`, and return its config as YAML that includes `user_settings`."""
    cohort, user_settings = read_init_source(data, user_settings)
    missing = user_settings.get("missing", ())
    print(describe_cohort(cohort), *(f"  {note}" for note in cohort.notes), sep="\n")
    candidates = find_categorical_candidates(cohort, missing)
    labels = rank_label_candidates(candidates)
    _print_candidates("Possible labels, the likeliest first", labels[:MAX_LABELS_SHOWN], show_counts=True)
    if len(labels) > MAX_LABELS_SHOWN:
        print(f"  Also {format_names((candidate.column for candidate in labels[MAX_LABELS_SHOWN:]), 40)}.")
    label = (
        make_candidate(cohort, user_settings["label"], missing)
        if "label" in user_settings
        else choose_label(cohort, labels)
    )
    reject_measurement(label.values)
    groups = find_group_candidates(cohort, candidates, label, missing)
    batches = find_batch_candidates(candidates)
    _print_candidates("Likely patients (`group`)", groups)
    _print_candidates("Likely batches (`batch`)", batches)
    group = (
        make_candidate(cohort, user_settings["group"], missing)
        if "group" in user_settings
        else next(iter(groups), None)
    )

    lines = [
        format_config_line("data", dict(data)),
        format_config_line("label", label.spec, format_value_counts(label)),
    ]
    lines += _format_classes_lines(label, group)
    lines.append(format_config_line("kind", cohort.kind, "expression, counts or table"))
    lines += [
        format_config_line(key, user_settings[key]) for key in ("id", "missing") if key in user_settings
    ]
    if group:
        lines.append(
            format_config_line("group", group.spec, "the patient, whose samples never straddle a split")
        )
    else:
        lines.append("# group: COLUMN  # set this if a patient has more than one sample")
    if batches:
        lines.append(
            "# " + format_config_line("batch", batches[0].spec, "removes its effect, learnt inside each fold")
        )
    if cohort.kind == "table" and (leaking_columns := _find_leaking_columns(labels, label, group)):
        lines.append(format_config_line("drop", leaking_columns, "each gives the label away"))
    print(f"\nThe label is {format_inline_yaml(label.spec)}. Name another with --label, or in the config.")
    return format_study_config(name, lines)


def format_study_config(name: str, lines: Sequence[str]) -> str:
    heading = "# Every key left out has a default. Paths start at the working directory."
    return "\n".join(
        [heading, "studies:", f"  {format_inline_yaml(name)}:", *(f"    {line}" for line in lines), ""]
    )


def build_exact_pattern(values: Iterable[str]) -> str:
    return "|".join("^" + re.escape(value).replace("\\ ", " ") + "$" for value in values)


def read_init_source(
    data: Mapping[str, Any], user_settings: Mapping[str, Any]
) -> tuple[Cohort, Mapping[str, Any]]:
    """Return the cohort and `user_settings`. A column of repeated ids is added to them as `group`."""
    settings = {key: user_settings[key] for key in ("kind", "id", "missing") if key in user_settings}
    annotations = [user_settings[key] for key in ("label", "group") if key in user_settings]
    try:
        return read_source(data, annotations=annotations, **settings), user_settings
    except RepeatedIdsError as error:
        if "group" in user_settings:
            raise
        return read_init_source(data, {**user_settings, "group": error.column})


def describe_cohort(cohort: Cohort) -> str:
    prefix = f"{cohort.origin['source']}: {len(cohort.samples):,} samples x "
    if cohort.kind == "table":
        return f"{prefix}{len(cohort.samples.columns):,} columns. Kind: table."
    scale = "raw counts, to be normalised inside each fold"
    if cohort.kind == "expression":
        try:
            scale = "{}, since {}".format(*infer_scale(cohort.values))
        except FoldwiseError as error:
            scale = f"unclear. {error}".rstrip(".")
    return f"{prefix}{len(cohort.features):,} features. Kind: {cohort.kind}. Scale: {scale}."


def _print_candidates(
    title: str, candidates: Sequence[ColumnCandidate], *, show_counts: bool = False
) -> None:
    print(f"\n{title}:{'' if candidates else ' none found.'}")
    for number, candidate in enumerate(candidates, 1):
        description = (
            format_value_counts(candidate)
            if show_counts
            else f"{len(candidate.counts):,} values, {format_names(candidate.counts.index, 3)}"
        )
        print(f"{number:>3}. {format_inline_yaml(candidate.spec)}\n       {description}")


def format_value_counts(candidate: ColumnCandidate) -> str:
    parts = [
        f"{value[:MAX_VALUE_LENGTH]} ({count:,})"
        for value, count in candidate.counts.head(MAX_VALUES_SHOWN).items()
    ]
    if missing_count := len(candidate.values) - candidate.counts.sum():
        parts.append(f"no value ({missing_count:,})")
    return "".join(filter(str.isprintable, ", ".join(parts)))


def choose_label(cohort: Cohort, labels: Sequence[ColumnCandidate]) -> ColumnCandidate:
    if not labels:
        columns = (
            f"Its columns are {format_names(cohort.samples, 20)}." if len(cohort.samples.columns) else ""
        )
        raise FoldwiseError(
            f"Nothing in this source sorts the samples into classes, so no config was written. {columns}\n"
            "Give a sheet that has a row and a class for each sample with --samples."
        )
    choices = {str(number): candidate for number, candidate in enumerate(labels[:MAX_LABELS_SHOWN], 1)}
    while len(choices) > 1 and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        try:
            response = input(f"\nWhich is the label? 1 to {len(choices)} [1]: ").strip() or "1"
        except EOFError:
            break
        if response in choices:
            return choices[response]
    if ambiguous_labels := find_ambiguous_labels(labels):
        specs = (format_inline_yaml(candidate.spec) for candidate in [labels[0], *ambiguous_labels])
        raise FoldwiseError(
            f"The label could be {format_names(specs, MAX_LABELS_SHOWN)}, "
            "so no config was written.\nName it with --label."
        )
    return labels[0]


def _format_classes_lines(label: ColumnCandidate, group: ColumnCandidate | None) -> list[str]:
    """Return the config lines that exclude classes with too few patients to evaluate."""
    ids = label.values.index.to_series()
    patients = ids if group is None else group.values.mask(group.values == "", ids)
    patient_counts = patients.groupby(label.values.to_numpy()).nunique().drop("", errors="ignore")
    kept_classes = list(patient_counts.index[patient_counts >= MIN_CLASS_PATIENTS])
    if len(kept_classes) < 2 or len(kept_classes) > MAX_CLASSES:
        raise FoldwiseError(
            f"{format_inline_yaml(label.spec)} has {len(kept_classes)} class(es) of "
            f"{MIN_CLASS_PATIENTS} patients or more, and a study needs 2 to {MAX_CLASSES}, "
            "so no config was written.\n"
            f"Its values are {format_value_counts(label)}.\n"
            "Name another column with --label, or use a larger cohort."
        )
    if len(kept_classes) == len(patient_counts):
        return []
    dropped_classes = format_names(patient_counts.index.difference(kept_classes))
    print(f"\nThe class(es) {dropped_classes} have under {MIN_CLASS_PATIENTS} patients, and are left out.")
    patterns = {name: build_exact_pattern([name]) for name in kept_classes}
    lines = [f"  {format_config_line(name, pattern)}" for name, pattern in patterns.items()]
    return [f"classes:  # name: regular expression. Too small, and left out: {dropped_classes}", *lines]


def _find_leaking_columns(
    labels: Sequence[ColumnCandidate], label: ColumnCandidate, group: ColumnCandidate | None
) -> list[str]:
    """Find columns that determine the label, such as a subclass, with enough rows to rule out chance."""
    return [
        candidate.column
        for candidate in labels
        if isinstance(candidate.spec, str)
        and normalize_text(candidate.column)
        not in {normalize_text(used.column) for used in (label, group) if used}
        and candidate.counts.sum() >= MIN_ROWS_PER_LEAKING_VALUE * len(candidate.counts)
        and label.values[candidate.values != ""].replace("", None).nunique() > 1
        and candidate.is_nested_in(label)
    ]


def format_inline_yaml(value: object) -> str:
    """Format `value` as one line of YAML, with quotes where needed."""
    yaml_list = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
    )
    return yaml_list.strip()[1:-1]


def format_config_line(key: str, value: object, comment: str = "") -> str:
    return f"{format_inline_yaml(key)}: {format_inline_yaml(value)}" + (f"  # {comment}" if comment else "")
