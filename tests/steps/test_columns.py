import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reloading import reload_component

from foldwise.core import storage
from foldwise.core.errors import FoldwiseError
from foldwise.sources.simulated import simulate
from foldwise.steps.columns import TableSchema

nan = np.nan
LABELS = ["Genetic Disorder", "Disorder Subclass"]
SHUFFLED = np.random.default_rng(0).permutation(40).tolist()


def make_table(cells, name="x"):
    """Return a table with the column under test after one that is always usable."""
    return pd.DataFrame({"filler": np.arange(len(cells)) + 0.5, name: cells}).astype("str")


def fit_schema(cells, name="x", **options):
    return TableSchema(**options).fit(make_table(cells, name))


def parse_cells(schema, cells):
    return schema.transform(make_table(cells))[:, 1]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("age", [30 + index % 17 for index in SHUFFLED], "numeric"),
        ("platelets", [150 + 7 * index for index in SHUFFLED], "numeric"),
        ("copy number", [index % 6 for index in SHUFFLED], "numeric"),
        ("x", SHUFFLED, "id"),
        ("x", [1000 + index**2 for index in range(40)], "id"),
        ("PatientID", [1000 + 37 * (index // 2) for index in SHUFFLED], "id"),
        ("Record no.", [1000 + 37 * index for index in SHUFFLED], "id"),
        ("x", [f"P{index}" for index in SHUFFLED], "id"),
        ("site_id", [index % 3 + 1 for index in SHUFFLED], "categorical"),
        ("zip", ["02120", "10001", "94110", "02139"] * 10, "categorical"),
        ("Surname", ["Ba", "Dre"] * 20, "name"),
        ("Drug name", ["aspirin", "none"] * 20, "categorical"),
        ("notes", [f"seen by team {index % 30}" for index in SHUFFLED], "text"),
        ("address", ["1 High St\nTown", "2 Low St\nTown"] * 20, "text"),
        ("x", ["2021-03-04", "2021-03-05 10:00:00"] * 20, "date"),
        ("x", ["4/3/21", "31.12.2020", "4-Mar-21", "March 4, 2021"] * 10, "date"),
        ("x", ["20210304", "19991231"] * 20, "date"),
        ("x", ["Yes", "YES", ""] * 10, "constant"),
        ("x", ["0", "0.0", "-99"] * 10, "constant"),
        ("x", ["", "NA"] * 10, "empty"),
        ("stage", ["1a", "1b", "2a", "2b"] * 10, "categorical"),
        ("band", ["<40", "40-60", ">60"] * 10, "categorical"),
        ("x", ["not done"] * 30 + [f"{index}.5" for index in range(10)], "numeric"),
    ],
)
def test_infers_column_type_and_reports_excluded_columns(name, cells, expected):
    schema = fit_schema(cells, name)
    is_used = expected in ("numeric", "categorical")
    assert (schema.columns_[1]["type"], schema.columns_[1]["used"]) == (expected, is_used)
    assert (name in schema.features_) == is_used
    assert any(note.startswith("Left out") and repr(name) in note for note in schema.notes_) != is_used


@pytest.mark.parametrize(
    "training_cells", [["Yes", "No"], ["1", "0"], ["TRUE", "false"], ["y", "N", "1.0", "no"]]
)
def test_boolean_spellings_parse_to_the_same_values(training_cells):
    cells = ["yes", "Y", "True", "1", "1.0", "NO", "n", "False", "0"]
    assert parse_cells(fit_schema(training_cells * 5), cells).tolist() == [1] * 5 + [0] * 4


def test_boolean_tokens_among_other_categories_stay_distinct():
    assert fit_schema(["1", "0", "X", "Y", "N"] * 4).levels_["x"] == ["0", "1", "N", "X", "Y"]


def test_categories_ignore_case_and_spacing_and_include_none():
    cells = ["None", "Low  dose", "low dose", "Low dose", "n/a", "High", "high", "-", "None", "High"]
    schema = fit_schema(cells)
    assert schema.levels_ == fit_schema(cells[::-1]).levels_ == {"x": ["High", "Low dose", "None"]}
    assert_array_equal(parse_cells(schema, [" LOW DOSE", "none", "medium", "?"]), [1, 2, nan, nan])
    assert schema.unreadable(make_table(["medium", "medium", "?", "-99", "999", "high"])) == {"x": 2}
    assert schema.columns_[1]["missing_share"] == 0.2


@pytest.mark.parametrize("numbers", [["1.5", "2.5", "4"], ["0", "1", "1"]])
def test_text_in_numeric_column_is_missing_and_reported(numbers):
    cells = [*numbers * 3, "see notes"]
    schema = fit_schema(cells)
    assert_array_equal(parse_cells(schema, cells), [*map(float, numbers * 3), nan])
    assert "'see notes' is read as missing (1 of 10 cells)" in schema.notes_[0]
    assert schema.unreadable(make_table(cells)) == {"x": 1}


def test_numbers_in_categorical_column_are_reported():
    assert "holds numbers such as '3'" in fit_schema(["low", "high", "low", "3"] * 5).notes_[0]


def test_parses_inequality_bounds_and_a_single_unit():
    schema = fit_schema(["70 kg", "81.5kg", "<40 kg", "66 KG", "90"])
    assert_array_equal(
        parse_cells(schema, ["70 kg", "<40", "150 lb", "\N{MINUS SIGN}1e1"]), [70, 40, nan, -10]
    )
    assert "1 with < or > read as the bound" in schema.columns_[1]["detail"]


@pytest.mark.parametrize(
    ("training_cells", "expected"),
    [
        (["3.5", "12"], [nan, nan, nan, -5, 500]),
        (["18", "51"], [nan, 99, nan, -5, 500]),
        (["-120", "450"], [-99, 99, 999, -5, 500]),
    ],
)
def test_sentinel_is_missing_only_far_from_the_training_range(training_cells, expected):
    cells = ["-99.0", "99", "999", "-5", "500"]
    assert_array_equal(parse_cells(fit_schema(training_cells), cells), expected)
    assert fit_schema(training_cells).unreadable(make_table(cells)) == {}


@pytest.mark.parametrize("cells", [["2", "3", "-99"], ["a", "b", "-99"]])
def test_sentinel_in_training_data_is_missing_and_reported(cells):
    schema = fit_schema(cells)
    assert np.isnan(parse_cells(schema, cells)).tolist() == [False, False, True]
    assert "'-99' is read as a code for missing" in schema.notes_[0]


def test_sentinel_encoded_as_itself_is_a_value():
    assert parse_cells(fit_schema(["2", "3", "99"], encode={"x": {99: 99}}), ["99", "4"]).tolist() == [99, 4]


def test_missing_option_accepts_text_and_numbers():
    schema = fit_schema(["1.5", "2", "-1.0", "Refused"], missing=[-1, "refused"])
    assert_array_equal(parse_cells(schema, ["-1", "REFUSED", "3"]), [nan, nan, 3])
    assert schema.notes_ == []


def test_encode_option_overrides_missing_tokens_and_accepts_yaml_booleans():
    mapping = {True: 1, False: 0, "not available": 0, "No record": None, "Not applicable": -1}
    cells = ["Yes", "No", "Not available", "No record", "not applicable", "", "-99"]
    schema = fit_schema(cells, encode={" X": mapping})
    assert_array_equal(parse_cells(schema, cells), [1, 0, 0, nan, -1, nan, nan])
    assert schema.levels_ == {}


def test_unmapped_values_of_encoded_column_are_unreadable():
    schema = fit_schema(["male", "female"], encode={"x": {"male": 0, "female": 1}})
    assert schema.unreadable(make_table(["1", "2", "Male"])) == {"x": 2}


def test_types_option_overrides_inference():
    assert fit_schema(["1", "2", "3.0", "3"], types={"x": "categorical"}).levels_ == {"x": ["1", "2", "3"]}
    assert parse_cells(fit_schema(SHUFFLED, types={"x": "numeric"}), SHUFFLED).tolist() == SHUFFLED
    assert parse_cells(fit_schema(["Yes", "No"], types={"x": "numeric"}), ["0", "true"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encode": {"gendre": {"a": 1}}}, "Did you mean 'gender'"),
        ({"exclude": ["gendre"]}, "Did you mean 'gender'"),
        ({"types": {"gender": "numerical"}}, "Did you mean 'numeric'"),
        ({"types": {"gender": "numeric"}}, "but it holds 'v0'"),
        ({"types": {"gender": "categorical"}}, "the limit is 500"),
        ({"encode": {"gender": {"v0": 1}}}, "no number for 'v1'"),
        ({"encode": {"gender": {}}, "types": {"gender": "categorical"}}, "Keep one"),
        ({"exclude": ["FILLER"]}, "(?s)No column .* identifiers: 'gender'"),
    ],
)
def test_invalid_option_raises_with_explanation(options, message):
    with pytest.raises(FoldwiseError, match=message):
        fit_schema([f"v{index}" for index in range(501)], "gender", **options)


def test_matches_columns_in_any_order_case_and_spacing():
    schema = TableSchema().fit(pd.DataFrame({"Body mass": ["1", "2"], "age": ["3", "4"], "Age": ["5", "6"]}))
    new_data = pd.DataFrame({"other": ["7"], "Age": ["8"], "BODY_MASS ": ["9"]})
    assert_array_equal(schema.transform(new_data), [[9, nan, 8]])
    assert schema.absent(new_data) == ["age"]
    assert schema.transform(new_data[:0]).shape == (0, 3)
    with pytest.raises(FoldwiseError, match="could be any of"):
        schema.transform(new_data.assign(bodymass="1"))


def test_accepts_typed_dataframe():
    frame = pd.DataFrame({"age": [61, nan, 47], "smoker": [True, False, None]})
    assert_array_equal(TableSchema().fit(frame).transform(frame), [[61, 1], [nan, 0], [47, nan]])


CELLS = st.one_of(
    st.text(max_size=4),
    st.floats().map(str),
    st.sampled_from(
        ["", "yes", "N", "0", "1", "-99", "99", "1e999", "<3", "4 mg", "007", "2020-01-01", "None"]
    ),
)


@given(st.lists(CELLS, min_size=2, max_size=12), st.lists(CELLS, max_size=6))
def test_arbitrary_text_parses_to_numbers_or_codes_independently_per_row(cells, new_data):
    schema = fit_schema(cells * 2)
    matrix = schema.transform(make_table(new_data))
    assert not np.isinf(matrix).any()
    assert_array_equal(schema.transform(make_table(new_data)[-1:]), matrix[-1:])
    if "x" in schema.levels_:
        codes = parse_cells(schema, cells)
        assert set(codes[~np.isnan(codes)]) == set(range(len(schema.levels_["x"])))


@pytest.fixture(scope="module")
def genomes_schema():
    samples = simulate("genomes", rows=300).samples
    return samples, TableSchema(LABELS).fit(samples)


def test_reloaded_schema_gives_the_same_values(genomes_schema):
    samples, schema = genomes_schema
    assert_array_equal(reload_component(schema.reader_).read(samples), schema.transform(samples))


def test_serialized_schema_contains_no_patient_names(genomes_schema):
    samples, schema = genomes_schema
    assert (
        f'"{samples["Patient First Name"].iloc[0]}"'
        not in storage.serialize_state(schema.reader_)[0].decode()
    )


def test_genomes_test_file_parses_with_the_training_schema(real_data):
    train, test = (
        pd.read_csv(real_data / "genomes" / name, dtype=str, keep_default_na=False)
        for name in ("train_genetic_disorders.csv", "test.csv")
    )
    schema = TableSchema(LABELS).fit(train)
    assert (len(schema.features_), schema.absent(test), schema.unreadable(test)) == (32, [], {})
    parsed = pd.DataFrame(schema.transform(test), columns=schema.features_)
    missing_mask = test[schema.features_].isin(["", "-", "Not available", "-99", "-99.0"])
    assert_array_equal(parsed.isna(), missing_mask)
    assert_array_equal(parsed["Symptom 3"], test["Symptom 3"] == "True")
    assert "None" in schema.levels_["Autopsy shows birth defect (if applicable)"]
