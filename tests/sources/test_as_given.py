"""Reading files in the formats that laboratories and data portals export."""

import bz2
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from audit_helpers import audit_cohort, make_clinical_cohort
from geo_mirror import make_series_matrix
from hypothesis import given
from hypothesis import strategies as st
from studies import make_dataset

from foldwise.core.errors import FoldwiseError
from foldwise.sources.read import read_source

RNG = np.random.default_rng(0)
CLINICAL_TABLE = pd.DataFrame(
    {
        "patient": [f"P-{row:03}" for row in range(20)],
        "age": RNG.integers(30, 80, 20),
        "glucose": RNG.normal(100, 9, 20).round(1) + 0.05,
        "bmi": RNG.integers(20, 35, 20),
        "subtype": ["luminal", "basal"] * 10,
    }
).round(2)
CSV = CLINICAL_TABLE.to_csv(index=False)
GENES = [f"ZNF{index}" for index in range(60)]
SAMPLES = [f"S{index:02}" for index in range(6)]
MATRIX = pd.DataFrame(RNG.integers(200, 9000, (60, 6)) + 0.5, pd.Index(GENES, name="gene"), SAMPLES)


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")

    def read_content(content, **settings):
        data = {"path": content} | settings
        for key in {"path", "samples", "annotation"} & set(data):
            (directory / key).write_bytes(data[key].encode() if isinstance(data[key], str) else data[key])
            data[key] = directory / key
        return read_source(data)

    return read_content


def write_to_bytes(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def write_zip(stream, names=("a table.csv", "__MACOSX/._a table.csv")):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CSV)


def write_workbook(stream):
    with pd.ExcelWriter(stream, engine="openpyxl") as book:
        MATRIX.to_excel(book, sheet_name="values")
        CLINICAL_TABLE.to_excel(book, sheet_name="Visit 1", index=False)


CSV_BODY = CSV.partition("\n")[2]
ARFF = (
    f"% a comment, with, commas\n@RELATION r\n@attribute patient {{{','.join(CLINICAL_TABLE['patient'])}}}\n"
    "@attribute age numeric\n@attribute glucose real\n@attribute bmi integer\n@attribute subtype "
    "{luminal,basal}\n@data\n"
)
TABLE_VARIANTS = {
    "comments": ("#Id,Age,Glucose,Mass,Type\n#STRING,NUMBER,NUMBER,NUMBER,STRING\n#1,1,1,1,1\n" + CSV, {}),
    "groups": ("who,who,tests,tests,outcome\n" + CSV, {}),
    "groups with gaps": ("who,,tests,,outcome\n" + CSV, {}),
    "no header": (CSV_BODY, {"columns": list(CLINICAL_TABLE)}),
    "another header": ("a,b,c,d,e\n" + CSV_BODY, {"columns": list(CLINICAL_TABLE)}),
    "a copied column": (CLINICAL_TABLE[[*CLINICAL_TABLE, "bmi"]].to_csv(index=False), {}),
    "full-width digits": (
        CLINICAL_TABLE.assign(
            age=[
                str(age).translate({48 + index: 0xFF10 + index for index in range(10)})
                for age in CLINICAL_TABLE["age"]
            ]
        ).to_csv(index=False),
        {},
    ),
    "bz2": (bz2.compress(CSV.encode()), {}),
    "xz": (lzma.compress(CSV.encode()), {}),
    "zip": (write_to_bytes(write_zip), {}),
    "stata": (write_to_bytes(lambda stream: CLINICAL_TABLE.to_stata(stream, write_index=False)), {}),
    "arff": (ARFF + CSV_BODY, {}),
    "sheet": (write_to_bytes(write_workbook), {"sheet": "visit 1"}),
}


@pytest.mark.parametrize("name", TABLE_VARIANTS)
def test_table_variants_give_equal_samples(read_content, name):
    content, settings = TABLE_VARIANTS[name]
    pd.testing.assert_frame_equal(read_content(content, **settings).samples, read_content(CSV).samples)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CSV_BODY, {}, "has no header.*\n.*5 names as `columns"),
        (CLINICAL_TABLE.iloc[:, 1:4].to_csv(index=False, header=False), {}, "has no header"),
        ("x,s,yes\nb,y,no\n" * 2 + "x,y,no\nb,s,yes\nx,s,no\n", {}, "has no header"),
        (CSV_BODY, {"columns": ["a", "b"]}, "has 2 names, and .* has 5 columns"),
        (write_to_bytes(write_workbook), {"sheet": "absent"}, "Its sheets are 'values', 'Visit 1'"),
        (
            write_to_bytes(lambda stream: write_zip(stream, ["a.csv", "b.csv"])),
            {},
            "an archive of 'a.csv', 'b.csv'",
        ),
        (b"RDX3\nX\n", {}, "cannot be read as R's data"),
    ],
)
def test_unreadable_input_error_names_the_cause(read_content, content, settings, message):
    with pytest.raises(FoldwiseError, match=message):
        read_content(content, **settings)


@given(st.sampled_from(["bz2", "xz", "zip", "stata", "arff"]), st.floats(0, 0.999), st.binary(max_size=3))
def test_corrupt_file_is_read_or_raises_a_short_error(read_content, name, relative_offset, replacement):
    content = TABLE_VARIANTS[name][0]
    content = content.encode() if isinstance(content, str) else content
    offset = int(relative_offset * len(content))
    try:
        assert len(read_content(content[:offset] + replacement + content[offset + 2 :]).samples) > 0
    except FoldwiseError as error:
        assert len(str(error)) < 1000


@pytest.mark.parametrize("headings", [range(1, 7), [9, 4, 11, 2, 7, 5]])
def test_matrix_accepts_numeric_sample_ids(read_content, headings):
    assert list(read_content(MATRIX.set_axis(headings, axis=1).to_csv()).samples.index) == list(
        map(str, headings)
    )


def add_qc_columns(*suffixes):
    columns = {name: MATRIX[name] for name in SAMPLES}
    for name in SAMPLES:
        columns |= {
            f"{name}{suffix}": "P" if "call" in suffix.lower() else RNG.random(60) for suffix in suffixes
        }
    return pd.DataFrame(columns)


def make_maxquant_table():
    flagged = pd.DataFrame(500.0, ["REV__Q1", "CON__P2", "P3"], SAMPLES)
    values = pd.concat([MATRIX, flagged]).rename_axis("Protein IDs")
    extras = {"Peptides": 3, "Intensity": 7, "Intensity S00": 9, "Only identified by site": [""] * 62 + ["+"]}
    return values.add_prefix("LFQ intensity ").assign(**extras)


def add_unassigned_count_rows(*names):
    return pd.concat([MATRIX, pd.DataFrame(10**6, names, SAMPLES)]).rename_axis("gene")


MATRIX_VARIANTS = {
    "detection": add_qc_columns(".Detection Pval", ".BEAD_STDERR"),
    "calls": add_qc_columns("_ABS_CALL", " p-value"),
    "maxquant": make_maxquant_table(),
    "old htseq": add_unassigned_count_rows("no_feature", "ambiguous", "too_low_aQual"),
    "htseq and star": add_unassigned_count_rows("__no_feature", "N_unmapped"),
    "hugo": MATRIX.rename_axis("Hugo_Symbol").assign(Entrez_Gene_Id=range(60)).iloc[:, [6, *range(6)]],
    "descriptions": MATRIX.rename_axis("Gene Accession Number")
    .reset_index()
    .set_axis(pd.Index(["a protein"] * 60, name="Gene Description")),
}


@pytest.mark.parametrize("name", MATRIX_VARIANTS)
def test_matrix_variants_give_equal_features_and_values(read_content, name):
    cohort = read_content(MATRIX_VARIANTS[name].to_csv(sep="\t"))
    assert cohort.features == GENES
    np.testing.assert_array_equal(cohort.values, MATRIX.T)


@pytest.mark.parametrize(
    ("column_template", "sheet_template"),
    [
        ("mapped/S0{}Aligned.sortedByCoord.out.bam", "S0{}"),
        ("S0{}_sorted.markdup.bam", "S0{}"),
        ("LFQ intensity S0{}", "S0{}"),
        ("TCGA-ZZ-900{}-01A-11R-A000-07", "TCGA-ZZ-900{}"),
        ("TCGA.ZZ.900{}.01A.11R", "TCGA-ZZ-900{}-01"),
    ],
)
def test_sample_ids_match_despite_tool_affixes(read_content, column_template, sheet_template):
    sheet = pd.DataFrame({"sample": map(sheet_template.format, range(6)), "letter": list("abcdef")})[::-1]
    cohort = read_content(
        MATRIX.set_axis(list(map(column_template.format, range(6))), axis=1).to_csv(),
        samples=sheet.to_csv(index=False),
    )
    assert list(cohort.samples["letter"]) == list("abcdef")


def test_patient_barcode_matching_several_samples_is_rejected(read_content):
    barcodes = [f"TCGA-ZZ-900{index // 2}-{index % 2}1A" for index in range(6)]
    with pytest.raises(FoldwiseError, match="fits several samples"):
        read_content(
            MATRIX.set_axis(barcodes, axis=1).to_csv(),
            samples="id,x\n" + "".join(f"TCGA-ZZ-900{index},a\n" for index in range(3)),
        )


SERIES = make_series_matrix(
    MATRIX.to_numpy()[:3].T, {"age": [f"4{index}, sex: F; disease: lung, left" for index in range(6)]}
)
SERIES = SERIES if isinstance(SERIES, bytes) else SERIES.encode()


@pytest.mark.parametrize(
    "content",
    [
        SERIES,
        SERIES.replace(b"!Sample_", b"!sample_").replace(b"!Series_", b"!series_"),
        SERIES.replace(b"lung, ", b"lung,\r"),
    ],
)
def test_series_matrix_variants_give_equal_characteristics(read_content, content):
    assert read_content(content).samples.iloc[1][["age", "sex", "disease"]].tolist() == [
        "41",
        "F",
        "lung, left",
    ]


@pytest.mark.parametrize(
    ("header", "cells", "symbol"),
    [
        ("GENE_NAME\tGENE_SYM", "a long name\tTP53", "TP53"),
        ("ORF\tSPOT_ID", "7157\tx", None),
        (
            "SPOT_ID\tSPOT_ID.1",
            "Coding\tNM_1 // RefSeq // Homo sapiens tumor protein (TP53), mRNA. // chr17",
            "TP53",
        ),
        ("UCSC_RefGene_Name\tCHR", "TP53;TP53;WRAP53\t17", "TP53///WRAP53"),
        (
            "gene_assignment\tx",
            "N1 // TP53 // a /// N2 // TP53 // a /// N3 // WRAP53 // b\t",
            "TP53///WRAP53",
        ),
    ],
)
def test_symbols_are_read_from_each_platform_column_format(read_content, header, cells, symbol):
    rows = f"0_AT\t{cells}\n1_at\tan irregular row\t\t\t\n2_at\t{cells}\n"
    platform = f"^platform = GPL1\n!platform_table_begin\nID\t{header}\n{rows}!platform_table_end\n"
    assert read_content(SERIES, annotation=platform).symbols == (
        dict.fromkeys(["0_at", "2_at"], symbol) if symbol else {}
    )


@pytest.fixture(scope="module")
def irregular_cohort():
    cohort = make_clinical_cohort()
    cohort.samples["sex"] = ["f", "Female", "Female.", "Female", "M", "male"] * 50
    cohort.samples["blood"] = ["A", "AB", "B", "O"] * 75
    cohort.samples["Visit date"] = RNG.integers(43000, 45000, 300).astype(str)
    cohort.samples["platelets"] = RNG.integers(20000, 45000, 300).astype(str)
    cohort.samples.loc["R7", "age"] = "450"
    return cohort


@pytest.fixture(scope="module")
def encoded_cohort(irregular_cohort):
    return make_dataset(irregular_cohort).cohort


def test_spellings_of_a_category_are_merged(encoded_cohort):
    assert list(encoded_cohort.values[:6, encoded_cohort.features.index("sex")]) == [0, 0, 0, 0, 1, 1]


def test_categories_with_a_common_prefix_stay_distinct(encoded_cohort):
    assert len(encoded_cohort.levels["blood"]) == 4


def test_serial_dates_are_excluded_from_features(encoded_cohort):
    assert {"Visit date", "platelets"} & set(encoded_cohort.features) == {"platelets"}


def test_audit_reports_an_implausible_age(irregular_cohort):
    assert (
        audit_cohort(irregular_cohort)
        .query("check == 'implausible_value'")["detail"]
        .item()
        .startswith("No patient can have '450'")
    )


def test_rows_with_trimmed_trailing_cells_are_read(read_content):
    text = make_maxquant_table().assign(Reverse="").to_csv(sep="\t")
    np.testing.assert_array_equal(
        read_content("\n".join(map(str.rstrip, text.splitlines()))).values, MATRIX.T
    )
