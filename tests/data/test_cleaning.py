from dataclasses import replace

import numpy as np
import pytest
from studies import as_frame, make_dataset, make_expression_cohort, make_table_cohort

from foldwise.core.errors import FoldwiseError
from foldwise.sources.frames import as_source
from foldwise.sources.read import read_source


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"label": "lable"}, "no column 'lable'. Did you mean 'label'"),
        ({"where": {"label": "a"}}, "one class only"),
        ({"where": {"label": "zebra"}}, "keeps no sample.*\n.*'a', 'b', 'c'"),
        ({"classes": {"A": "a", "Z": "z"}}, "matches the pattern of 'Z'"),
        ({"classes": {"Z": "z"}}, "No pattern"),
        ({"classes": {"A": "a", "AB": "a|b"}}, "matches the classes 'A', 'AB'"),
        ({"label": "sample"}, "too many to be classes"),
        ({"drop": ["g1", "gg2"]}, "'gg2'.*Did you mean 'g2'"),
        ({"label": {"column": "label", "pattern": "z"}}, "read by 'z'.\nIts values are 'a', 'b', 'c'"),
        ({"exclude": ["s99"]}, "'s99'"),
        ({"group": {"column": "label", "pattern": r"\d+"}}, "never matches"),
        ({"covariates": "age"}, "numeric but for 'old'"),
    ],
)
def test_invalid_config_error_names_the_cause(config, message):
    with pytest.raises(FoldwiseError, match=message):
        make_dataset(make_expression_cohort(age=["old", *range(29)]), **config)


def test_classes_key_renames_merges_and_excludes_values():
    data = make_dataset(
        make_expression_cohort(class_counts=(5, 5, 5, 5)), label="LABEL", classes={"ill": "B|c", "well": "^a"}
    )
    assert data.build_samples_table()["label"].value_counts().to_dict() == {"ill": 10, "well": 5}
    assert any("5 samples have no class" in note for note in data.cohort.notes)


def test_where_prefers_exact_match_to_regex():
    cohort = make_expression_cohort(sex=["male", "Female"] * 15)
    assert set(make_dataset(cohort, where={"sex": "Male"}).cohort.samples["sex"]) == {"male"}
    assert set(make_dataset(cohort, where={"sex": "^f"}).cohort.samples["sex"]) == {"Female"}
    assert len(make_dataset(cohort, where={"sex": ["male", "female"]}).ids) == 30


def test_drop_removes_features_by_id_or_symbol():
    data = make_dataset(replace(make_expression_cohort(), symbols={"g1": "XIST"}), drop=["G0", "xist"])
    assert data.cohort.features[0] == "g2"


def test_exclude_removes_samples():
    assert "s3" not in make_dataset(make_expression_cohort(), exclude="s3").ids


def test_label_group_and_batch_columns_are_not_features():
    data = make_dataset(make_table_cohort(), label=["Type", "subtype"], batch="site")
    assert data.cohort.features == ["dose", "marker", "age"]
    assert data.label_names == ["type", "subtype"]
    assert len(data.ids) == 120


def test_samples_with_missing_group_get_unique_groups():
    data = make_dataset(make_expression_cohort(donor=["", "NA", "", "x", "X", *range(25)]), group="donor")
    assert list(data.groups[:6]) == [0, 1, 2, 3, 3, 4]


@pytest.mark.parametrize(
    ("names", "positive", "expected"),
    [
        (("MFS", "non-MFS"), None, "MFS"),
        (("1", "0"), None, "1"),
        (("RA", "OA"), None, "OA"),
        (("RA", "OA"), "ra", "RA"),
        (("TRUE", "FALSE"), "no", "FALSE"),
    ],
)
def test_positive_class_is_inferred_or_configured(names, positive, expected):
    cohort = make_expression_cohort(class_counts=(14, 8))
    data = make_dataset(replace(cohort, samples=cohort.samples.replace(dict(zip("ab", names, strict=True)))))
    assert data.classes[0][data.get_positive_codes(positive)[0]] == expected


def test_all_nan_sample_is_excluded():
    cohort = make_expression_cohort()
    cohort.values[4] = np.nan
    assert "s4" not in make_dataset(cohort).ids


def make_labelled_cohort(*spellings):
    cohort = make_expression_cohort(class_counts=(12, 12))
    return replace(cohort, samples=cohort.samples.assign(label=np.resize(spellings, 24)))


@pytest.mark.parametrize(
    ("spellings", "config", "classes"),
    [
        (["1", "1", "1.0", "2", "2", "2.00"], {}, ["1", "2"]),
        (["Yes", "Yes", "TRUE", "y", "no", "no", "FALSE", "0"], {}, ["Yes", "no"]),
        (["Y", "N", "1", "2"], {}, ["1", "2", "N", "Y"]),
        (["1.1", "1.10"], {}, ["1.1", "1.10"]),
        (["1.0", "2.0", "-99.0"], {"missing": -99}, ["1.0", "2.0"]),
        (["TRUE", "FALSE"], {"classes": {"ill": True, "well": False}}, ["ill", "well"]),
    ],
)
def test_equivalent_spellings_merge_into_one_class(spellings, config, classes):
    assert make_dataset(make_labelled_cohort(*spellings), **config).classes == [classes]


def test_positive_class_matches_any_number_format():
    data = make_dataset(make_labelled_cohort("0.0", "1.0", "1.0"))
    assert (data.get_positive_codes(None), data.get_positive_codes("0")) == ([1], [0])


def test_positive_with_three_classes_raises():
    with pytest.raises(FoldwiseError, match="disease class of two"):
        make_dataset(make_expression_cohort()).get_positive_codes("a")


def test_where_matches_any_number_or_boolean_format():
    cohort = make_expression_cohort(
        dose=["1.0", "10.0", "2.0"] * 10, treated=["FALSE", "TRUE", "unknown"] * 10
    )
    for where in ({"dose": 1}, {"treated": False}):
        assert list(make_dataset(cohort, where=where).ids) == list(cohort.samples.index[::3])


@pytest.mark.parametrize("key", ["batch", "covariates"])
def test_batch_or_covariate_with_unique_levels_raises(key):
    with pytest.raises(FoldwiseError, match=f"too many to adjust for.*\nRemove it from `{key}`"):
        make_dataset(make_expression_cohort(), **{key: "sample"})


def test_infinite_covariate_raises():
    with pytest.raises(FoldwiseError, match="numeric but for 'inf'"):
        make_dataset(make_expression_cohort(age=["inf", *range(29)]), covariates="age")


def test_drop_accepts_control_probe_removed_by_reader():
    frame = as_frame(make_expression_cohort()).assign(POS_A=9.0 + np.arange(30) / 7)
    cohort = read_source(as_source(frame), kind="expression")
    assert "POS_A" not in make_dataset(cohort, drop="POS_A").cohort.features
