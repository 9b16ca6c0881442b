import numpy as np
import pandas as pd
import pytest

from foldwise.core.errors import FoldwiseError
from foldwise.sources.read import read_source

GENES = ["ACTB", "GAPDH", "NA", "TP53", *(f"G{index}" for index in range(96))]
IDS = ["01-a", "02-b", "03-c", "04-d"]
MATRIX = pd.DataFrame(np.random.default_rng(0).uniform(1, 14, (100, 4)).round(2), GENES, IDS).rename_axis(
    "gene"
)
COUNTS = (MATRIX**3).astype(int)
SHEET = pd.DataFrame({"age": [40, 30, 20, 10], "name": IDS[::-1], "state": list("DCBA")})


@pytest.fixture
def read_matrix(tmp_path):
    def read_matrix(matrix, sheet=None, **settings):
        data = {"path": tmp_path / "matrix.csv"}
        data["path"].write_text(matrix if isinstance(matrix, str) else matrix.to_csv(), encoding="utf-8")
        if sheet is not None:
            data["samples"] = tmp_path / "sheet.csv"
            sheet.to_csv(data["samples"], index=False)
        return read_source(data, **settings)

    return read_matrix


LAYOUTS = {
    "genes in rows": MATRIX,
    "genes in columns": MATRIX.T,
    "text and lengths beside the ids": MATRIX.assign(about="a gene", Length=7, Chr=["1", "X"] * 50),
    "names as R writes them": MATRIX.rename(columns=lambda name: "X" + name.replace("-", ".")),
    "names of files": MATRIX.rename(columns=lambda name: f"aligned/{name.upper()}.bam"),
    "row numbers first": MATRIX.reset_index(),
    "decimal comma": MATRIX.to_csv(sep=";", decimal=","),
    "unassigned reads": MATRIX.to_csv() + "__no_feature,1,2,3,4\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_matrix_joins_its_sheet_by_id(read_matrix, layout):
    cohort = read_matrix(LAYOUTS[layout], SHEET)
    np.testing.assert_array_equal(cohort.values, MATRIX.T)
    assert (cohort.kind, cohort.features) == ("expression", GENES)
    assert cohort.samples["state"].to_dict() == dict(zip(IDS, "ABCD", strict=True))


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.T])
def test_unmatched_samples_are_named(read_matrix, matrix):
    cohort = read_matrix(matrix, SHEET.replace("02-b", "09-z"))
    np.testing.assert_array_equal(cohort.values, MATRIX.T.drop("02-b"))
    assert list(cohort.samples["state"]) == ["A", "C", "D"]
    assert cohort.notes[-2:] == (
        "Left out 1 sample(s) that sheet.csv lacks: '02-b'.",
        "1 sample(s) of sheet.csv have no values: '09-z'.",
    )


def test_ids_differing_in_case_or_punctuation_stay_distinct(read_matrix):
    ids = ["a+", "a-", "B", "b"]
    cohort = read_matrix(MATRIX.set_axis(ids, axis=1), SHEET.assign(name=ids[::-1]))
    assert list(cohort.samples["state"]) == list("ABCD")


def test_ages_are_not_matched_with_numeric_gene_ids(read_matrix):
    assert list(read_matrix(MATRIX.set_axis(range(1, 101)), SHEET).samples.index) == IDS


def test_gene_stays_a_feature_when_a_sheet_column_has_its_name(read_matrix):
    assert read_matrix(MATRIX, SHEET.assign(TP53="mutant"), annotations=["TP53"]).features == GENES


@pytest.mark.parametrize(
    ("matrix", "sheet", "message"),
    [
        (MATRIX, SHEET.assign(name=list("wxyz")), "share no sample ids"),
        (MATRIX, pd.concat([SHEET, SHEET[:1].assign(state="Z")]), "differ for the same sample: '04-d'"),
        (MATRIX.rename(columns={"02-b": "01-a"}), SHEET, "more than one column for the samples '01-a'"),
        (MATRIX.to_csv().replace("TP53,", "TP53,~"), SHEET, "in row 'TP53', column '01-a' is not a number"),
        ("".join(f"{index}_at,{index}\n" for index in range(99)), None, "Add a header"),
    ],
)
def test_invalid_matrix_error_names_the_cause(read_matrix, matrix, sheet, message):
    with pytest.raises(FoldwiseError, match=message):
        read_matrix(matrix, sheet)


def test_missing_tokens_and_infinities_become_nan(read_matrix):
    text = MATRIX.to_csv() + "X1,,NA,Null,#N/A\nX2,-Inf,ND,-99.0,5\n"
    np.testing.assert_array_equal(
        read_matrix(text, missing=["nd", "-99"]).values[:, -2:].T.ravel(), [np.nan] * 7 + [5]
    )


@pytest.fixture
def cohort_with_date_ids(read_matrix):
    matrix = MATRIX.rename(index={"G0": "1-Mar", "G1": "1-Mar"})
    return read_matrix(matrix.assign(symbol=["Actb", "---", *[""] * 98]), SHEET)


def test_duplicate_feature_ids_get_a_suffix(cohort_with_date_ids):
    assert cohort_with_date_ids.features[4:6] == ["1-Mar", "1-Mar_2"]


def test_symbols_come_from_the_symbol_column_and_renamed_ids(cohort_with_date_ids):
    assert cohort_with_date_ids.symbols == {"ACTB": "Actb", "1-Mar_2": "1-Mar"}


def test_date_like_feature_ids_add_a_note(cohort_with_date_ids):
    assert "turned into dates: '1-Mar', '1-Mar'" in " ".join(cohort_with_date_ids.notes)


@pytest.mark.parametrize("separator", ["", ",", ".", " "])
def test_counts_with_any_thousands_separator(read_matrix, separator):
    cohort = read_matrix(COUNTS.map(lambda count: f"{count:,}".replace(",", separator)).to_csv(sep=";"))
    np.testing.assert_array_equal(cohort.values, COUNTS.T)
    assert cohort.kind == "counts"


def test_three_decimals_are_not_parsed_as_thousands(read_matrix):
    np.testing.assert_array_equal(read_matrix(MATRIX.to_csv(float_format="%.3f")).values, MATRIX.T)


def test_declared_kind_overrides_inferred_kind(read_matrix):
    assert read_matrix(COUNTS + 50).kind == "expression"
    assert read_matrix(COUNTS + 50, kind="counts").kind == "counts"


def test_sample_metadata_columns_are_not_features(read_matrix):
    table = MATRIX.T.assign(Age=[1, 2, 3, 4], ER1=[0, 1, 0, 1], tissue="skin").rename_axis("samples")
    cohort = read_matrix(table.reset_index(), annotations=["er1"])
    assert (cohort.features, list(cohort.samples)) == (GENES, ["Age", "ER1", "tissue"])
    assert list(cohort.samples.index) == IDS


def test_class_row_becomes_sample_metadata(read_matrix):
    cohort = read_matrix(MATRIX.to_csv().replace("ACTB", "state,a,a,b,b\nACTB"))
    assert (cohort.features, list(cohort.samples["state"])) == (GENES, list("aabb"))


def test_wide_clinical_table_has_kind_table(read_matrix):
    assert (
        read_matrix(MATRIX.T.set_axis([f"lab test {index}" for index in range(100)], axis=1)).kind == "table"
    )


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("feature_count", "sample_count"), [(100, 1), (2, 4), (1, 1)])
def test_model_features_determine_orientation(read_matrix, is_transposed, feature_count, sample_count):
    new_matrix = MATRIX.iloc[-feature_count:, :sample_count].rename_axis(None)
    cohort = read_matrix(
        new_matrix.T if is_transposed else new_matrix, kind="expression", features=GENES, id="name"
    )
    np.testing.assert_array_equal(cohort.values, new_matrix.T)
    assert list(cohort.samples.index) == IDS[:sample_count]
