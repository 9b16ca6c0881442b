import numpy as np
import pandas as pd
import pytest
from geo_mirror import make_family_soft, make_platform_table, make_sample_ids, make_series_matrix

from foldwise.core.errors import FoldwiseError
from foldwise.sources.geo_samples import build_sample_metadata
from foldwise.sources.read import read_source

VALUES = np.array([[1.0, 20, np.nan], [0, 50, 600]])
PROBES = ["001", "1", "NA"]
STATE = {"state": ["ill", "wëll"]}


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **other_files):
        for name, text in {"path": content, **other_files}.items():
            (tmp_path / name).write_bytes(text)
        return read_source({name: tmp_path / name for name in ["path", *other_files]})

    return read_content


@pytest.mark.parametrize("make_file", [make_series_matrix, make_family_soft])
@pytest.mark.parametrize(("line_ending", "encoding"), [("\n", "utf-8"), ("\r\n", "cp1252"), ("\r", "utf-16")])
def test_series_round_trips_in_each_format_and_encoding(read_content, make_file, line_ending, encoding):
    text = make_file(VALUES, STATE, probes=PROBES).decode().replace("nan", "NULL").replace("\n", line_ending)
    cohort = read_content(text.encode(encoding), annotation=make_platform_table({"NA": "TP53", "1": ""}))
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert (cohort.kind, cohort.features, cohort.symbols) == ("expression", PROBES, {"NA": "TP53"})
    assert list(cohort.samples["state"]) == STATE["state"]


def test_characteristics_are_matched_by_key():
    lines = {
        "a": ["Age: 3", "time: 12:30", "drug: x", "drug: y", "male", "title: Dr"],
        "b": ["", "time: noon", "age: 4; drug: z"],
    }
    table = build_sample_metadata(
        {name: {"title": [name], "characteristics_ch1": cells} for name, cells in lines.items()}
    )
    assert table.to_dict("list") == {
        "title": ["a", "b"],
        "Age": ["3", "4"],
        "time": ["12:30", "noon"],
        "drug": ["x; y", "z"],
        "characteristics": ["male", ""],
        "title (characteristic)": ["Dr", ""],
    }


def test_sheet_columns_are_joined_to_series_metadata(read_content):
    sheet = pd.DataFrame({"gsm": make_sample_ids(2)[::-1], "outcome": ["second", "first"]}).to_csv(
        index=False
    )
    samples = read_content(make_series_matrix(VALUES, STATE), samples=sheet.encode()).samples
    assert samples[["outcome", "state"]].to_numpy().tolist() == [["first", "ill"], ["second", "wëll"]]


def test_corrupt_annotation_adds_a_note_instead_of_raising(read_content):
    cohort = read_content(
        make_series_matrix(VALUES, STATE), annotation=make_platform_table({"0_at": "TP53"})[:-12]
    )
    assert "no gene symbols" in cohort.notes[-1]


def test_characteristics_with_wrong_cell_count_are_rejected(read_content):
    with pytest.raises(FoldwiseError, match="1 cells for 2 samples"):
        read_content(make_series_matrix(VALUES, STATE).replace(b'\t"state: ill"', b""))
