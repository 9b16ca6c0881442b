import numpy as np
import pandas as pd
import pytest
from studies import make_dataset, make_expression_cohort

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.data.labels import assign_classes, get_column_values


def parse_column(cells, spec="title"):
    cohort = Cohort("table", np.empty((len(cells), 0)), [], pd.DataFrame({"Title": cells}))
    return list(get_column_values(cohort, spec))


def test_spellings_merge_to_modal_spelling_in_any_order():
    assert parse_column(["Old  age", "old age", "old age", "x"]) == ["old age"] * 3 + ["x"]
    assert parse_column(["a", "A"]) == parse_column(["A", "a"]) == ["A", "A"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [(r"^(\w+?)_", ["1038", "B79", ""]), ("ctl|rtt", ["CTL", "RTT", ""]), ("(x)?_", [""] * 3)],
)
def test_pattern_extracts_first_group_or_full_match(pattern, expected):
    assert parse_column(["1038_CTL", "B79_RTT", "?"], {"column": "title", "pattern": pattern}) == expected


def test_none_is_a_class_and_missing_tokens_are_not():
    cells = pd.Series(["None", "NA", "n/a", "null", "-99", "", "a"])
    assert list(assign_classes(cells, None, ["-99"])) == ["None", "", "", "", "", "", "a"]


def test_class_patterns_ignore_case():
    cells = pd.Series(["Healthy joint", "RHEUMATOID", "other"])
    assert list(assign_classes(cells, {"RA": "rheumatoid", "well": "healthy|normal"})) == ["well", "RA", ""]


def test_missing_token_matches_only_a_literal_pattern():
    cells = pd.Series(["NA", "null", ""])
    assert list(assign_classes(cells, {"rest": ".*", "n": "n"})) == ["", "", ""]
    assert list(assign_classes(cells, {"knockout": "^null$"})) == ["", "knockout", ""]


@pytest.mark.parametrize(
    ("classes", "message"),
    [({"a": "smoker", "b": "non-"}, "'non-smoker' .* classes 'a', 'b'"), ({"a": "t(4"}, "not a regular")],
)
def test_ambiguous_or_invalid_patterns_raise(classes, message):
    with pytest.raises(FoldwiseError, match=message):
        assign_classes(pd.Series(["non-smoker"]), classes)


@pytest.mark.parametrize("text", ["adjacent non-tumor", "No tumor", "tumor-free", "nontumor", "tumor free"])
def test_negated_match_raises(text):
    with pytest.raises(FoldwiseError, match="says the opposite"):
        assign_classes(pd.Series(["tumor", text]), {"tumor": "tumor"})


def make_labelled_dataset(cells, **config):
    return make_dataset(
        make_expression_cohort(class_counts=(6,) * len(cells), diagnosis=np.repeat(cells, 6)),
        **{"label": "diagnosis"} | config,
    )


def test_tcga_placeholders_are_not_classes():
    data = make_labelled_dataset(["Luminal A", "Basal", "[Not Available]", "'--", "[Not Evaluated]"])
    assert np.bincount(data.targets[:, 0]).tolist() == [6, 6]


def test_class_names_ignore_case_and_separators():
    data = make_labelled_dataset(["Luminal A", "luminal_a", "Luminal-A", "Basal"])
    assert np.bincount(data.targets[:, 0]).tolist() == [6, 18]


def test_plus_and_minus_suffixes_are_distinct_classes():
    assert make_labelled_dataset(["ER+", "ER-"]).classes == [["ER+", "ER-"]]


def test_notes_list_the_values_of_each_class():
    data = make_labelled_dataset(
        ["primary tumor", "recurrent tumor", "normal"], classes={"ill": "tumor", "well": "normal"}
    )
    assert "The class 'ill' took 'primary tumor (6)', 'recurrent tumor (6)'." in data.cohort.notes


@pytest.mark.parametrize(
    ("disease_class", "control_class"),
    [
        ("non-small cell lung cancer", "healthy"),
        ("triple negative", "normal"),
        ("ckd", "notckd"),
        ("1:DECEASED", "0:LIVING"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("Cancer", "NoCancer"),
        ("With Tumor", "Tumor Free"),
        ("Presence", "Absence"),
        ("M", "B"),
        ("abnormal", "normal"),
    ],
)
def test_disease_class_is_positive_regardless_of_frequency(disease_class, control_class):
    for cells in (
        [disease_class, disease_class, control_class],
        [disease_class, control_class, control_class],
    ):
        data = make_labelled_dataset(cells)
        assert data.classes[0][data.get_positive_codes(None)[0]] == disease_class


def test_continuous_label_requires_cuts():
    cohort = make_expression_cohort(class_counts=(45, 45), age=30 + np.arange(90) % 42)
    with pytest.raises(FoldwiseError, match=r"cuts: \[\d+.*censored"):
        make_dataset(cohort, label="age")
    texts = make_dataset(cohort, label={"column": "age", "cuts": [60]}).decode_labels()["age"]
    assert list(texts == "60 or more") == list(cohort.samples["age"].astype(int) >= 60)
