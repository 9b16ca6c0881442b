"""Property tests: a corrupted file gives either a correct cohort or a `FoldwiseError`."""

import gzip
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from geo_mirror import make_family_soft, make_series_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.core.errors import FoldwiseError
from foldwise.sources import text_table
from foldwise.sources.read import read_source

VALUES = np.arange(1, 19).reshape(3, 6) + 0.25
STATE = {"state": ["a", "b", "a"]}
MATRIX = pd.DataFrame(VALUES.T, [f"{index}_at" for index in range(6)], ["s1", "s2", "s3"])
SHEET = b"sample,state,age\ns1,a,30\ns2,b,41\ns3,a,52\n"
DATASET_SOFT = (
    b"^DATASET = GDS1\n!dataset_platform = GPL1\n^SUBSET = GDS1_1\n!subset_description = a\n"
    b"!subset_sample_id = GSM1,GSM3\n!subset_type = state\n^DATASET = GDS1\n"
    b"#GSM1 = Value for GSM1: x; src: y\n!dataset_table_begin\n%s!dataset_table_end\n"
) % MATRIX.to_csv(sep="\t", header=["GSM1", "GSM2", "GSM3"], index_label="ID_REF").encode()
FILES_WITH_END_MARKER = {
    "series matrix": make_series_matrix(VALUES, STATE),
    "family": make_family_soft(VALUES, STATE),
    "data set": DATASET_SOFT,
    "gzip": gzip.compress(MATRIX.to_csv().encode(), mtime=0),
}
FILES = {**FILES_WITH_END_MARKER, "matrix": MATRIX.to_csv().encode(), "table": SHEET}
REPLACEMENTS = st.sampled_from(
    [b"", *(bytes([byte]) for byte in b'\t\n\r",;^!#= .\0\xff'), b"NA", b"\n\n", b"1e999"]
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), REPLACEMENTS), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def read_contents(tmp_path_factory):
    directory = tmp_path_factory.mktemp("damaged")

    def read_contents(**contents):
        for name, content in contents.items():
            (directory / name).write_bytes(content)
        return read_source({name: directory / name for name in contents})

    return read_contents


def apply_edits(content, edits):
    for relative_offset, deleted_count, replacement in edits:
        offset = int(relative_offset * len(content))
        content = content[:offset] + replacement + content[offset + deleted_count :]
    return content


@pytest.mark.parametrize("name", FILES_WITH_END_MARKER)
@given(fraction=st.floats(0, 1))
def test_truncated_file_never_gives_partial_values(read_contents, name, fraction):
    content = FILES_WITH_END_MARKER[name]
    np.testing.assert_array_equal(read_contents(path=content).values, VALUES)
    with suppress(FoldwiseError):
        np.testing.assert_array_equal(
            read_contents(path=content[: int(fraction * len(content))]).values, VALUES
        )


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=80)
@given(edits=EDITS)
def test_corrupt_file_gives_a_valid_cohort_or_foldwise_error(read_contents, name, edits):
    with suppress(FoldwiseError):
        cohort = read_contents(path=apply_edits(FILES[name], edits))
        assert cohort.values.shape == (len(set(cohort.samples.index)), len(set(cohort.features)))
        assert not np.isinf(cohort.values).any()
        assert all(isinstance(cell, str) for cell in cohort.samples.to_numpy().ravel())


@settings(max_examples=80)
@given(edits=EDITS)
def test_corrupt_sheet_never_mismatches_samples_and_values(read_contents, edits):
    with suppress(FoldwiseError):
        cohort = read_contents(path=FILES["matrix"], samples=apply_edits(SHEET, edits))
        for name, values in zip(cohort.samples.index, cohort.values, strict=True):
            np.testing.assert_array_equal(values, MATRIX[name])


@given(
    numbers=st.lists(st.floats(allow_infinity=False), min_size=18, max_size=18),
    separators=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ",")]),
    order=st.permutations(range(3)),
)
def test_floats_round_trip_exactly(read_contents, numbers, separators, order):
    matrix = pd.DataFrame(np.reshape(numbers, (6, 3)), MATRIX.index, MATRIX.columns).iloc[:, order]
    matrix.loc["6_at"] = 0.5
    cohort = read_contents(
        path=matrix.to_csv(sep=separators[0], decimal=separators[1]).encode(), samples=SHEET
    )
    np.testing.assert_array_equal(cohort.values, matrix.T)
    assert list(cohort.samples["age"]) == [["30", "41", "52"][index] for index in order]


@given(
    st.lists(
        st.lists(
            st.text('a1 ",\n#', max_size=4) | st.sampled_from(['"a"', '""', "2.5"]), min_size=3, max_size=3
        ),
        min_size=1,
        max_size=3,
    )
)
@settings(max_examples=400)
def test_fast_path_matches_csv_parser(rows):
    body = "\r\n".join(map(",".join, rows)).encode()
    results = []
    for min_column_count in (3, 4):
        with patch.object(text_table, "MIN_FAST_PATH_COLUMNS", min_column_count):
            try:
                table = text_table.parse_rows(Path("t"), body, list("abc"), ",")
                results.append([column.to_pylist() for column in table.columns])
            except FoldwiseError as error:
                results.append(str(error))
    assert results[0] == results[1]
