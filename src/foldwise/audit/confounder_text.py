"""Puts a confounder into words: who differs and by how much, what that does to the score, and the remedy."""

import numpy as np
import pandas as pd

from foldwise.audit.context import EncodedLabel, format_config_list
from foldwise.core.arrays import MISSING_CLASS
from foldwise.core.text import to_lowercase_words
from foldwise.data.confounders import ConfounderColumn

MAX_OTHER_CLASSES = 2  # whose medians are listed beside the two extremes


def describe_adjusted_confounder(column: ConfounderColumn, label: EncodedLabel) -> str:
    scope = "within batches" if column.numbers is None else "at equal values of it"
    return (
        f"{describe_difference(column, label)} It is corrected inside each fold, and the score is taken "
        f"{scope}, where it tells nothing."
    )


def describe_demographic(column: ConfounderColumn, label: EncodedLabel) -> str:
    return (
        f"{describe_difference(column, label)} The main score includes that. The variant `adjusted` is the "
        "score among patients who are alike in it."
    )


def describe_unadjusted_confounder(
    column: ConfounderColumn, label: EncodedLabel, can_adjust: bool, is_feature: bool
) -> str:
    sentences = [
        describe_difference(column, label),
        f"So part of the score may come from {column.name} and not from the disease, and would be lost "
        "where the classes do not differ in it.",
    ]
    if can_adjust:
        sentences.append(
            "To take the score at equal values of it, add "
            f"{format_config_list('confounders', [column.name])}. That is wrong if it is part of the disease."
        )
    else:
        sentences.append(
            "The classes hardly overlap in it, so no correction can part the two. Test the model on an "
            "outside cohort, under `validate`."
        )
    if is_feature:
        sentences.append(f"It is a feature, which {format_config_list('drop', [column.name])} would remove.")
    return " ".join(sentences)


def describe_difference(column: ConfounderColumn, label: EncodedLabel) -> str:
    """Describe `column` in the two classes that differ most in it."""
    rows = label.patient_rows[column.codes[label.patient_rows] != MISSING_CLASS]
    classes = np.array(label.classes)[label.codes[rows]]
    if column.numbers is None:
        fractions = pd.crosstab(classes, column.codes[rows], normalize="index")
        code = (fractions.max() - fractions.min()).idxmax()
        by_class = fractions[code]
        return (
            f"It is {column.levels[code]!r} in {by_class.max():.0%} of the {by_class.idxmax()} patients, "
            f"and in {by_class.min():.0%} of the {by_class.idxmin()} patients."
        )
    medians = pd.Series(column.numbers[rows]).groupby(classes).median()
    highest_class = medians.idxmax()
    lowest_class = medians.idxmin()
    if column.value_type != "number":
        return f"The {highest_class} samples were mostly measured later than the {lowest_class} samples."
    comparison = "are older" if "age" in to_lowercase_words(column.name).split() else "have higher values"
    others = medians.drop([highest_class, lowest_class], errors="ignore")
    suffix = ""
    if 0 < len(others) <= MAX_OTHER_CLASSES:
        suffix = f" ({', '.join(f'{name} {value:.4g}' for name, value in others.items())})"
    return (
        f"The {highest_class} patients {comparison} than the {lowest_class} patients: a median of "
        f"{medians.max():.4g} against {medians.min():.4g}{suffix}."
    )


def spells_out_classes(column: ConfounderColumn, label: EncodedLabel) -> bool:
    """Whether each value holds its class's name, as `COPD smoker` does. Such a column is the diagnosis."""
    rows = label.patient_rows[column.codes[label.patient_rows] != MISSING_CLASS]
    return all(
        f" {to_lowercase_words(label.classes[class_code])} " in f" {to_lowercase_words(column.levels[code])} "
        for code, class_code in set(zip(column.codes[rows], label.codes[rows], strict=True))
    )
