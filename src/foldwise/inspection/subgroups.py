"""Patient characteristics (Table 1), subgroup metrics, and the samples that `selected` misclassifies."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from foldwise.audit.context import DEMOGRAPHIC_COLUMN_PATTERN, is_name_in
from foldwise.core.arrays import MISSING_CLASS
from foldwise.core.errors import FoldwiseError
from foldwise.core.privacy import MIN_PATIENTS, count_patients_by_code
from foldwise.core.settings import ScoringConfig
from foldwise.core.text import get_missing_tokens, to_lowercase_words
from foldwise.data.dataset import Dataset
from foldwise.data.labels import clear_missing_values, get_column_values
from foldwise.data.rare_values import POOLED_LEVEL
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.metrics.metrics_table import Scorer
from foldwise.sources.names import make_unique

MIN_SUBGROUP_PATIENTS = 10
MAX_CATEGORICAL_VALUES = 6
MAX_SUBGROUPS = 30
MAX_DESCRIBED_COLUMNS = 12
MIN_NUMERIC_FRACTION = 0.9
SUBGROUP_COLUMNS = ["column", "subgroup", "patients", "label", "metric", "value", "ci_low", "ci_high", "note"]
HARD_CASE_COLUMNS = ["sample", "label", "truth", "predicted", "share_wrong", "p_truth"]
SUBGROUP_METRICS = ("balanced_accuracy", "sensitivity", "specificity", "auc")


def _parse_column(data: Dataset, name: str) -> tuple[pd.Series, pd.Series | None]:
    """Return a column's strings with rare values pooled, and its numbers if it is numeric."""
    texts = clear_missing_values(
        get_column_values(data.cohort, name), get_missing_tokens(data.cleaning.missing)
    )
    numbers = pd.to_numeric(texts.str.extract(r"^(-?\d*\.?\d+) ?[^\W\d]*$", expand=False))
    is_numeric = (
        numbers.nunique() > MAX_CATEGORICAL_VALUES
        and numbers.count() > MIN_NUMERIC_FRACTION * (texts != "").sum()
    )
    if is_numeric:
        return texts, numbers
    codes, values = pd.factorize(texts)
    is_rare = count_patients_by_code(codes, data.groups, len(values)) < MIN_PATIENTS
    if len(values) > MAX_SUBGROUPS:  # the callers refuse or skip it
        return texts, None
    return texts.mask(is_rare[codes] & (texts != ""), POOLED_LEVEL), None


def assign_subgroups(data: Dataset, name: str) -> pd.Series:
    """Return each sample's subgroup, or "" if missing. A numeric column is split at its median."""
    texts, numbers = _parse_column(data, name)
    if numbers is not None:
        median = numbers.median()
        return (
            texts.mask(numbers < median, f"under {median:g}")
            .mask(numbers >= median, f"{median:g} or more")
            .mask(numbers.isna(), "")
        )
    if texts.nunique() > MAX_SUBGROUPS:
        raise FoldwiseError(
            f"{name!r} has {texts.nunique():,} values, and `subgroups` takes {MAX_SUBGROUPS}. Remove it."
        )
    return texts


def build_subgroup_table(data: Dataset, selected: HeldOutPredictions, scoring: ScoringConfig) -> pd.DataFrame:
    """Score each subgroup. A metric is NaN if a class has under `MIN_SUBGROUP_PATIENTS` patients."""
    rows = []
    for column in scoring.subgroups:
        names = assign_subgroups(data, column)[selected.samples].replace("", "not recorded").to_numpy()
        for name in sorted(set(names)):
            subgroup = selected.take(np.flatnonzero(names == name))
            scores = Scorer(data, [subgroup], scoring).compute_metrics()
            for score in scores[scores["metric"].isin(SUBGROUP_METRICS)].itertuples():
                label_index = data.label_names.index(score.label)
                patient_counts = {
                    class_name: len(np.unique(subgroup.groups[subgroup.truth[:, label_index] == code]))
                    for code, class_name in enumerate(data.classes[label_index])
                }
                if score.positive:  # sensitivity and specificity each rest on one class
                    patient_counts = {
                        class_name: count
                        for class_name, count in patient_counts.items()
                        if (class_name == score.positive) == (score.metric == "sensitivity")
                    }
                rarest = min(patient_counts, key=patient_counts.__getitem__)
                is_too_small = patient_counts[rarest] < MIN_SUBGROUP_PATIENTS
                estimates = (np.nan,) * 3 if is_too_small else (score.value, score.ci_low, score.ci_high)
                note = f"too few to conclude: {patient_counts[rarest]} of {rarest}" if is_too_small else ""
                rows.append(
                    (
                        column,
                        name,
                        len(np.unique(subgroup.groups)),
                        score.label,
                        score.metric,
                        *estimates,
                        note,
                    )
                )
    return pd.DataFrame(rows, columns=SUBGROUP_COLUMNS)


def find_hard_cases(data: Dataset, selected: HeldOutPredictions) -> pd.DataFrame:
    """The samples that were misclassified in most repeats, the most confidently wrong first."""
    tables = []
    for label_index, (label, classes) in enumerate(zip(data.label_names, data.classes, strict=True)):
        truth = selected.truth[:, label_index]
        predicted = selected.predicted[:, label_index]
        true_class_probabilities = selected.probabilities[label_index][np.arange(len(truth)), truth]
        rows = pd.DataFrame(
            {
                "truth": truth,
                "predicted": predicted,
                "share_wrong": truth != predicted,
                "p_truth": true_class_probabilities,
            },
            selected.samples,
        )
        rows = rows[truth != MISSING_CLASS].rename_axis("sample")
        table = rows.drop(columns="predicted").groupby("sample").mean().query("share_wrong > 0.5")
        error_counts = (
            rows[rows["share_wrong"]].groupby(["sample", "predicted"]).size().sort_values(kind="stable")
        )
        most_frequent_errors = (
            error_counts.reset_index().drop_duplicates("sample", keep="last").set_index("sample")["predicted"]
        )
        names = np.array(classes)
        table = table.assign(
            label=label,
            truth=names[table["truth"].astype(int)],
            predicted=names[most_frequent_errors[table.index]],
        )
        tables.append(table.sort_values("p_truth", kind="stable").reset_index()[HARD_CASE_COLUMNS].round(6))
    return pd.concat(tables, ignore_index=True)


def build_table_one(data: Dataset, column_names: Sequence[str]) -> pd.DataFrame:
    """Summarize patients by class in `column_names`, the covariates and the demographic columns."""
    demographic_columns = [
        name for name in data.cohort.samples if DEMOGRAPHIC_COLUMN_PATTERN.search(to_lowercase_words(name))
    ][:MAX_DESCRIBED_COLUMNS]
    columns = dict.fromkeys(
        str(data.cohort.get_column(name).name)
        for name in [*column_names, *data.cleaning.covariates, *demographic_columns]
    )
    classes = data.decode_labels().iloc[:, 0]
    is_first_row = ~pd.DataFrame({"class": classes, "patient": data.groups}).duplicated() & (classes != "")
    class_masks = {name: is_first_row & (classes == name) for name in data.classes[0]}
    rows = [("patients", "n", *(f"{class_mask.sum():,}" for class_mask in class_masks.values()))]
    for name in columns:
        if not is_name_in(name, data.label_names):
            rows += _iter_summary_rows(name, *_parse_column(data, name), list(class_masks.values()))
    return pd.DataFrame(rows, columns=make_unique(["characteristic", "shown_as", *class_masks]))


def _iter_summary_rows(
    name: str, texts: pd.Series, numbers: pd.Series | None, class_masks: list[pd.Series]
) -> Iterator[tuple[str, ...]]:
    def format_counts(mask: pd.Series) -> list[str]:
        return [f"{mask[class_mask].sum():,} ({mask[class_mask].mean():.0%})" for class_mask in class_masks]

    if numbers is not None:
        quartiles = (numbers[mask].quantile([0.5, 0.25, 0.75]) for mask in class_masks)
        cells = [
            "{:.4g} ({:.4g} to {:.4g})".format(*values) if values.count() else "" for values in quartiles
        ]
        yield name, "median (quartiles)", *cells
    elif texts.nunique() <= MAX_SUBGROUPS:
        yield from (
            (f"{name}: {value}", "n (%)", *format_counts(texts == value))
            for value in sorted(set(texts) - {""})
        )
    is_missing = texts == "" if numbers is None else numbers.isna()
    if is_missing.any():
        yield f"{name}: not recorded", "n (%)", *format_counts(is_missing)
