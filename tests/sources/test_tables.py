import gzip
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from foldwise.core.errors import FoldwiseError
from foldwise.sources import files
from foldwise.sources.read import guess_kind, read_source

CLINICAL_TABLE = pd.DataFrame(
    {
        "Patient Id": ["001", "002", "NA", "010"],
        "drug": ["None", "aspirin, daily", "NA", ""],
        "crp": ["0.5", "12.25", "", "3"],
        "site": ["Zürich", "São Paulo", "Zürich", 'the "Old" ward\nfloor 2'],
    }
)
CSV = CLINICAL_TABLE.to_csv(index=False)


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, name="data.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_source({"path": tmp_path / name}, **settings)

    return read_content


def get_columns(cohort):
    return cohort.samples.reset_index().to_dict("list")


TABLE_VARIANTS = {
    "plain": CSV,
    "tabs": CLINICAL_TABLE.to_csv(index=False, sep="\t"),
    "bars": CLINICAL_TABLE.to_csv(index=False, sep="|"),
    "decimal comma": CLINICAL_TABLE.replace(r"(\d)\.", r"\1,", regex=True).to_csv(index=False, sep=";"),
    "quoted decimal comma": CLINICAL_TABLE.replace(r"(\d)\.", r"\1,", regex=True).to_csv(index=False),
    "gzip": gzip.compress(CSV.encode()),
    "windows": CLINICAL_TABLE.to_csv(index=False, lineterminator="\r\n").encode("cp1252"),
    "old mac": CLINICAL_TABLE.to_csv(index=False, lineterminator="\r"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "combining accents": CSV.replace("ü", "u\N{COMBINING DIAERESIS}", 1),
    "title": "Ward study, 2021\n\nExported:,today\n" + CSV,
    "padded title": "Ward study,,,\n,,,\n" + CSV,
    "blank rows": CSV.replace("\n002", "\n\n,,,\n  \n002") + ",,,\n" * 3,
    "spaces": CSV.replace(",crp,", ", crp ,").replace("None", " None\N{NO-BREAK SPACE}"),
    "units": CSV.replace("\n001", "\n,,mg/l,\n001"),
    "totals and footnote": CSV + "Total,,15.75,\nSource: the ward's own book,,,\n# end\n",
    "repeated header": CSV.replace("\n002", "\nPatient Id,drug,crp,site\n002"),
    "trailing separators": CLINICAL_TABLE.assign(_="").to_csv(index=False).replace(",_", ""),
    "row numbers": CLINICAL_TABLE.to_csv(),
    "parquet": CLINICAL_TABLE.set_index("Patient Id").to_parquet(),
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_give_equal_columns(read_content, variant):
    cohort = read_content(TABLE_VARIANTS[variant])
    assert (cohort.kind, cohort.features) == ("table", [])
    assert get_columns(cohort) == CLINICAL_TABLE.to_dict("list")


def test_workbook_with_cover_sheet_title_and_merged_cells_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "About this study"
    sheet = workbook.create_sheet("data")
    for row in (
        ["Title"],
        [],
        ["id", "class", "crp"],
        [17, "case", 0.5],
        ["018", None, 3],
        [19, "control", None],
    ):
        sheet.append([None, *row])
    sheet.merge_cells("C4:C5")
    workbook.save(tmp_path / "a.xlsx")
    cohort = read_source({"path": tmp_path / "a.xlsx"})
    expected = {"id": ["17", "018", "19"], "class": ["case", "case", "control"], "crp": ["0.5", "3", ""]}
    assert get_columns(cohort) == expected
    assert "sheet 'data'" in " ".join(cohort.notes)


def test_r_write_table_output_is_read(read_content):
    cohort = read_content('"age" "state"\n"p1" 30 "quite well"\n"p2" 41 "ill"\n')
    assert get_columns(cohort) == {
        "sample": ["p1", "p2"],
        "age": ["30", "41"],
        "state": ["quite well", "ill"],
    }


def test_repeated_average_is_not_a_summary_row(read_content):
    assert len(read_content("diet,age\naverage,30\npoor,41\naverage,52\n").samples) == 3


def test_header_with_empty_cells_is_not_a_title(read_content):
    assert get_columns(read_content("id,y,,\na,u,1.5,2\nb,v,2.5,3\n"))["id"] == ["a", "b"]


@pytest.mark.parametrize(
    ("raw_cells", "expected"),
    [
        (["1,234", "0,5"], ["1.234", "0.5"]),
        (["1,234", "1,234.5"], ["1234", "1234.5"]),
        (["1.234", "1.234,5"], ["1234", "1234.5"]),
        (["1 234,5", "\N{MINUS SIGN}2"], ["1234.5", "-2"]),
        (["1.234", "7"], ["1.234", "7"]),
        (["1,5", "2,5", "pending"], ["1.5", "2.5", "pending"]),
    ],
)
def test_localized_numbers_are_normalized(read_content, raw_cells, expected):
    rows = "".join(f"p{index};{cell}\n" for index, cell in enumerate(raw_cells))
    assert list(read_content("id;x\n" + rows).samples["x"]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("a,b\n", "no rows"),
        ("word\nword\n", "two columns or more"),
        ("<!DOCTYPE html><p>a,b</p>", "not a table"),
        (b"PK\x03\x04 broken", "spreadsheet"),
        (b"PAR1 broken", "Parquet"),
        (gzip.compress(CSV.encode())[:-9], "cut off"),
        (gzip.compress(b"")[:10] + b"\xff" * 40, "damaged"),
        ("id,a,b\nx,1,2\ny,1\nz,1,2\n", "row 2 under the header has 2 cells, not 3"),
        ('id,a,b\nx,1,"2\ny,1,2\nz,1,2\n', "runs over whole rows"),
        ("id,a,a\nx,1,2\n", "more than one column 'a'"),
        ("id;a\nx;1,234\ny;7\n", "'1,234' could be 1234 or 1.234"),
    ],
)
def test_malformed_table_error_names_the_cause(read_content, content, message):
    with pytest.raises(FoldwiseError, match=message):
        read_content(content)


def test_missing_file_error_suggests_the_closest_name(read_content, tmp_path):
    read_content(CSV, "clinic.csv")
    with pytest.raises(FoldwiseError, match=r"Did you mean 'clinic\.csv'"):
        read_source({"path": tmp_path / "clinik.csv"})


class TestIds:
    VISITS = "patient,crp\nA,1\nA,2\nB,3\nC,4\n"

    def test_duplicate_ids_error_suggests_group(self, read_content):
        with pytest.raises(FoldwiseError, match=r"(?s)more than one row for 'A'.*`group: patient`"):
            read_content(self.VISITS)

    def test_duplicate_group_ids_get_a_suffix(self, read_content):
        cohort = read_content(self.VISITS, annotations=["Patient"])
        assert list(cohort.samples.index) == ["A", "A_2", "B", "C"]
        assert list(cohort.get_column("patient")) == ["A", "A", "B", "C"]

    def test_row_numbers_do_not_hide_repeated_patients(self, read_content):
        with pytest.raises(FoldwiseError, match="`group: patient`"):
            read_content(",patient,crp\n0,A,1\n1,A,2\n2,B,3\n3,C,4\n")

    def test_numeric_column_is_not_the_id(self, read_content):
        assert get_columns(read_content("age,y\n31,a\n47,b\n")) == {
            "row": ["1", "2"],
            "age": ["31", "47"],
            "y": ["a", "b"],
        }

    def test_label_column_is_not_the_id(self, read_content):
        assert get_columns(read_content("y,age\na,31\nb,47\n", annotations=["y"]))["y"] == ["a", "b"]

    def test_id_setting_is_case_insensitive(self, read_content):
        assert list(read_content("age,Key\n31,7\n47,8\n", id="key").samples.index) == ["7", "8"]

    def test_unknown_id_error_suggests_the_closest_column(self, read_content):
        with pytest.raises(FoldwiseError, match="Did you mean 'Key'"):
            read_content("age,Key\n31,7\n", id="kee")


class TestSizeLimit:
    @pytest.fixture(autouse=True)
    def low_limit(self, monkeypatch):
        monkeypatch.setattr(files, "MAX_BYTES", 40 * 2**20)
        monkeypatch.setattr(files, "MAX_UNCHECKED_BYTES", 2**10)

    def test_oversized_gzip_is_rejected_without_loading(self, read_content):
        compressed = gzip.compress(b"1,2\n" * 2**18) * 500
        tracemalloc.start()
        with pytest.raises(FoldwiseError, match="past the limit"):
            read_content(compressed)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 * 2**20

    def test_file_below_limit_is_read_completely(self, read_content):
        assert len(read_content(gzip.compress(b"a,b\n" + b"1,2\n" * 999)).samples) == 999

    def test_oversized_workbook_is_rejected(self, tmp_path):
        with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", bytes(41 * 2**20))
        with pytest.raises(FoldwiseError, match="past the limit"):
            read_source({"path": tmp_path / "a.xlsx"})

    def test_too_many_cells_are_rejected(self, read_content, monkeypatch):
        monkeypatch.setattr(files, "MAX_CELLS", 99)
        for content in (
            "a,b\n" + "1,2\n" * 100,
            pd.DataFrame(np.eye(10), columns=list("abcdefghij")).to_parquet(),
        ):
            with pytest.raises(FoldwiseError, match="past the limit"):
                read_content(content)


def test_guess_kind_needs_no_download(read_content, tmp_path):
    read_content(CSV)
    assert guess_kind({"path": tmp_path / "data.csv"}) == "table"
    assert guess_kind({"geo": "GSE1"}) == "expression"
    assert guess_kind({"path": tmp_path / "absent.csv"}) is guess_kind({"kaggle": "a/b"}) is None
