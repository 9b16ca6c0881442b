"""Value labels, R's row names and AnnData's log base."""

import anndata
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reference_r import run_r
from scipy import sparse

from foldwise.core.errors import FoldwiseError
from foldwise.core.reader_options import ReaderOptions
from foldwise.sources.read import read_source

# Each variable's codes, value labels and expected cells.
VARIABLES = {
    "dx": ([1, 2, 1, 2], {1: "control", 2: "case"}, ["control", "case", "control", "case"]),
    "sex": ([1, 2, 8, 9], {1: "f", 2: "m", 8: "unknown", 9: "unknown"}, ["f", "m", "unknown", "unknown"]),
    "pain": ([0, 4, 10, 7], {0: "No pain", 10: "Worst pain"}, ["0", "4", "10", "7"]),
    "cigs": ([0, 20, 9, 5], {0: "Non-smoker", 9: "Don't know"}, ["0", "20", "", "5"]),
    "age": ([99, 50, 999, 61], {99: "99 or older", 999: "keine Angabe"}, ["99", "50", "", "61"]),
    "bmi": ([-9, 20.5, np.nan, 31], {-9: "Refused"}, ["", "20.5", "", "31"]),
    "grade": ([1, 2, 3, 1], {1: "low", 2: "low", 3: "high"}, ["1", "2", "3", "1"]),
    # Only the training data shows that these are a count and a category.
    "births": ([0, 1, 2, 5], {0: "none", 1: "one"}, ["0", "1", "2", "5"]),
    "arm": ([0, 10, 0, 10], {0: "placebo", 10: "drug"}, ["placebo", "drug", "placebo", "drug"]),
}
EXPECTED = pd.DataFrame({name: cells for name, (_, _, cells) in VARIABLES.items()})


@pytest.fixture(params=["sav", "dta"])
def write_table(request, tmp_path):
    def write_rows(rows):
        frame = pd.DataFrame(
            {"id": list("abcd")} | {name: codes for name, (codes, _, _) in VARIABLES.items()}
        )
        writer = pyreadstat.write_sav if request.param == "sav" else pyreadstat.write_dta
        path = tmp_path / f"table.{request.param}"
        writer(
            frame[rows],
            path,
            variable_value_labels={name: labels for name, (_, labels, _) in VARIABLES.items()},
        )
        return {"path": path}

    return write_rows


def test_only_fully_labelled_variables_are_read_as_labels(write_table):
    cohort = read_source(write_table(slice(None)))
    assert cohort.samples.to_dict("list") == EXPECTED.to_dict("list")
    assert "bmi = -9 (Refused)" in " ".join(cohort.notes)


@pytest.mark.parametrize("row", range(4))
def test_single_new_row_is_read_as_in_training(write_table, row):
    data = write_table(slice(None))
    options = ReaderOptions(uses_labels=read_source(data).origin["uses_labels"])
    data = write_table(slice(row, row + 1))
    cohort = read_source(data, kind="table", features=set(VARIABLES), options=options)
    assert cohort.samples.iloc[0].to_dict() == EXPECTED.iloc[row].to_dict()
    inferable = list(VARIABLES)[:-2]
    cohort = read_source(data, kind="table", features=set(VARIABLES))
    assert cohort.samples[inferable].iloc[0].to_dict() == EXPECTED[inferable].iloc[row].to_dict()


def test_labelled_sample_sheet_is_read_and_recorded(write_table, tmp_path):
    (tmp_path / "matrix.csv").write_text("gene,a,b,c,d\nA,1,2,3,4\nB,5,6,7,8\n")
    cohort = read_source({"path": tmp_path / "matrix.csv", "samples": write_table(slice(None))["path"]})
    assert cohort.samples.to_dict("list") == EXPECTED.to_dict("list")
    assert ReaderOptions(uses_labels=cohort.origin["uses_labels"]).get_label_use("PAIN") is False


SAVE_FRAMES_SCRIPT = """
counts <- data.frame(a = 11:14, b = 21:24, c = 31:34)
name_rows <- function(frame, names) { attr(frame, "row.names") <- names; frame }
objects <- list(
  entrez = name_rows(counts, c(7157L, 1L, 672L, 60L)),
  consecutive = name_rows(counts, 101:104),
  with_symbols = name_rows(cbind(symbol = paste0("AK", 1:4), counts), c(7157L, 1L, 672L, 100287102L)),
  filtered = cbind(name = LETTERS[1:4], counts)[c(1, 3, 4), ],
  filtered_entrez = cbind(gene_id = c(7157L, 1L, 672L, 60L), counts)[c(1, 3, 4), ],
  patients = name_rows(counts, c(1007L, 1002L, 1003L, 1009L)),
  automatic = counts,
  dge = list(counts = matrix(1:4, 2, dimnames = list(c("A", "B"), c("205", "107"))),
             samples = name_rows(data.frame(group = c("x", "y")), c(205L, 107L))))
for (name in names(objects)) saveRDS(objects[[name]], file.path(output$directory, name))
result <- 1
"""


@pytest.fixture(scope="module")
def r_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("r")
    run_r(SAVE_FRAMES_SCRIPT, output=pd.DataFrame({"directory": [directory]}))
    (directory / "sheet.csv").write_text("id,status\nb,x\nc,y\n")
    return directory


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("entrez", ["7157", "1", "672", "60"]),
        ("consecutive", ["101", "102", "103", "104"]),
        ("with_symbols", ["7157", "1", "672", "100287102"]),
        ("filtered", ["A", "C", "D"]),
        ("filtered_entrez", ["7157", "672", "60"]),
    ],
)
def test_integer_row_names_are_feature_ids_unless_left_by_subsetting(r_directory, name, expected):
    cohort = read_source({"path": r_directory / name, "samples": r_directory / "sheet.csv"})
    assert (cohort.features, cohort.values[:, 0].tolist()) == (expected, [21, 31])


@pytest.mark.parametrize(
    ("name", "ids", "columns"),
    [
        ("patients", ["1007", "1002", "1003", "1009"], ["a", "b", "c"]),
        ("automatic", ["1", "2", "3", "4"], ["a", "b", "c"]),
        ("dge", ["205", "107"], ["group"]),
    ],
)
def test_integer_row_names_are_sample_ids(r_directory, name, ids, columns):
    samples = read_source({"path": r_directory / name}).samples
    assert (list(samples.index), list(samples)) == (ids, columns)


COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.5, 900, 60), (30, 60)).astype(float)
LOGS = np.log1p(COUNTS)


def write_h5ad(directory, values, log1p, layers=None, raw=None, is_scaled=False):
    with pd.option_context("future.infer_string", False):
        data = anndata.AnnData(values, layers=layers, uns={} if log1p is None else {"log1p": log1p})
        if raw is not None:
            data.raw = anndata.AnnData(raw)
        if is_scaled:
            data.var["std"] = LOGS.std(axis=0)
        data.write_h5ad(directory / "a.h5ad")
    return {"path": directory / "a.h5ad"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("log1p", "scale"),
    [
        ({"base": None}, "ln"),
        ({}, "ln"),
        ({"base": 2}, "log2"),
        ({"base": 10.0}, "log10"),
        ({"base": 3}, "log2"),
    ],
)
def test_log1p_base_is_declared_scale(tmp_path, container, log1p, scale):
    stored = LOGS / np.log(log1p.get("base") or np.e)
    data = write_h5ad(tmp_path, container(stored), log1p)
    cohort = read_source(data)
    assert (cohort.kind, cohort.declared_scale) == ("expression", scale)
    np.testing.assert_allclose({"ln": np.e, "log2": 2, "log10": 10}[scale] ** cohort.values, COUNTS + 1)
    cohort = read_source(data, options=ReaderOptions(use_declared_scale=False))
    assert cohort.declared_scale is None
    np.testing.assert_array_equal(cohort.values, stored)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("values", "assay", "expected"),
    [
        (LOGS, "counts", None),
        (LOGS, "vst", None),
        (LOGS, "copy", "ln"),
        (COUNTS, "X", None),
        (COUNTS * 1.37, "X", None),
        (COUNTS, "copy", "ln"),
        ((LOGS - LOGS.mean(axis=0)) / LOGS.std(axis=0), "X", None),
        ((LOGS - LOGS.mean(axis=0)) / LOGS.std(axis=0), "raw", "ln"),
    ],
)
def test_log1p_base_applies_only_to_log_transformed_matrices(tmp_path, values, assay, expected):
    layers = {"counts": COUNTS, "copy": LOGS, "vst": np.log2(COUNTS + 8)}
    data = write_h5ad(tmp_path, values, {"base": None}, layers, raw=LOGS)
    assert read_source(data | {"assay": assay}).declared_scale == expected


@pytest.mark.filterwarnings("ignore")
def test_uncentred_scaled_values_declare_no_scale(tmp_path):
    scaled = np.minimum(LOGS / LOGS.std(axis=0), 30)[:, :20]
    assert read_source(write_h5ad(tmp_path, np.tile(scaled, 3), {}, is_scaled=True)).declared_scale is None


@pytest.mark.filterwarnings("ignore")
def test_file_without_log1p_declares_no_scale(tmp_path):
    assert read_source(write_h5ad(tmp_path, LOGS, None)).declared_scale is None


@pytest.mark.filterwarnings("ignore")
def test_invalid_log1p_base_raises(tmp_path):
    with pytest.raises(FoldwiseError, match="number above 1"):
        read_source(write_h5ad(tmp_path, LOGS, {"base": 1}))
