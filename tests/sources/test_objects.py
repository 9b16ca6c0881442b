"""Reading R, AnnData, SPSS, GCT with CLS, and sparse workbook files."""

import gzip
import sys

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from reference_r import run_r
from scipy import sparse

from foldwise.core.errors import FoldwiseError
from foldwise.sources.read import read_source

IDS = ["a", "b", "é"]
GENES = [f"{index}_at" for index in range(4)]
VALUES = np.arange(1.0, 13).reshape(3, 4)
SAVE_OBJECTS_SCRIPT = """
m <- matrix(1:12, 4, dimnames = list(paste0(0:3, "_at"), c("a", "b", "\\u00e9")))
d <- data.frame(status = factor(c("ill", NA, "well")), age = c(1.5, NA, 2), visits = c(1L, NA, 3L),
                smoker = c(TRUE, NA, FALSE),
                seen = as.Date("2020-01-01") + c(0, NA, 2), row.names = colnames(m))
g <- data.frame(symbol = c("A", "B", NA, "D"), row.names = rownames(m))
ranges <- setNames(GRanges("1", IRanges(1:4, 5), symbol = g$symbol), rownames(m))
exons <- setNames(split(unname(ranges[, 0]), 1:4), rownames(m)); mcols(exons) <- g
objects <- list(
  summarized = SummarizedExperiment(list(counts = m, twice = Matrix::Matrix(2 * m * (m > 8), sparse = TRUE)),
                                    colData = d, rowData = g, metadata = list(lm(age ~ visits, d))),
  ranged = SummarizedExperiment(m, colData = d, rowRanges = ranges),
  exons = SummarizedExperiment(m, colData = d, rowRanges = exons),
  set = ExpressionSet(m, AnnotatedDataFrame(d), AnnotatedDataFrame(g)),
  dge = DGEList(m, samples = d, genes = g),
  frame = d, tibble = data.frame(id = colnames(m), d, row.names = NULL)[3:1, ],
  malformed_dge = list(counts = m, samples = list(a = 1, b = 1:2)), matrix = m, model = lm(age ~ visits, d))
for (name in names(objects)) saveRDS(objects[[name]], file.path(output$directory, name))
with(objects, save(summarized, model, file = file.path(output$directory, "one.rda"), compress = "xz"))
with(objects, save(summarized, set, file = file.path(output$directory, "two.rda")))
result <- 1
"""
EXPECTED_SAMPLES = {
    "status": ["ill", "", "well"],
    "age": ["1.5", "", "2"],
    "visits": ["1", "", "3"],
    "smoker": ["True", "", "False"],
    "seen": ["2020-01-01", "", "2020-01-03"],
}


@pytest.fixture(scope="module")
def r_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("r")
    run_r(
        SAVE_OBJECTS_SCRIPT,
        ["SummarizedExperiment", "edgeR"],
        output=pd.DataFrame({"directory": [directory]}),
    )
    return directory


@pytest.mark.parametrize("name", ["summarized", "ranged", "exons", "set", "dge", "one.rda"])
def test_r_experiment_is_read_with_samples_and_symbols(r_directory, name):
    cohort = read_source({"path": r_directory / name})
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert (list(cohort.samples.index), cohort.features) == (IDS, GENES)
    assert cohort.samples[list(EXPECTED_SAMPLES)].to_dict("list") == EXPECTED_SAMPLES
    assert cohort.symbols == {"0_at": "A", "1_at": "B", "3_at": "D"}


@pytest.mark.parametrize("name", ["frame", "tibble"])
def test_r_data_frame_is_read_as_table(r_directory, name):
    assert read_source({"path": r_directory / name}).samples.loc[IDS].to_dict("list") == EXPECTED_SAMPLES


def test_r_matrix_accepts_data_frame_as_sample_sheet(r_directory):
    cohort = read_source({"path": r_directory / "matrix", "samples": r_directory / "tibble"})
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert cohort.samples.to_dict("list") == EXPECTED_SAMPLES


def test_assay_key_selects_assay_or_object(r_directory):
    for name, assay in (("summarized", "twice"), ("two.rda", "summarized/twice")):
        values = read_source({"path": r_directory / name, "assay": assay}).values
        np.testing.assert_array_equal(values, 2 * VALUES * (VALUES > 8))


def test_unread_assays_are_noted(r_directory):
    assert "and not 'twice'" in read_source({"path": r_directory / "summarized"}).notes[0]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("two.rda", {}, "holds 'summarized', 'set'. Choose one"),
        ("model", {}, "holds no SummarizedExperiment"),
        ("set", {"assay": "tpm"}, "no assay 'tpm'. It has 'exprs'"),
    ],
)
def test_ambiguous_r_file_error_lists_choices(r_directory, name, keys, message):
    with pytest.raises(FoldwiseError, match=message):
        read_source({"path": r_directory / name, **keys})


def test_missing_reader_error_shows_install_command(r_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(FoldwiseError, match=r"(?s)needs rdata.*pip install '\.\[readers\]'"):
        read_source({"path": r_directory / "set"})


@pytest.mark.filterwarnings("ignore")
def test_h5ad_is_read_with_layers_and_sample_sheet(tmp_path):
    with pd.option_context("future.infer_string", False):
        obs = pd.DataFrame({"status": ["ill", None, "well"]}, IDS)
        var = pd.DataFrame({"gene_symbols": list("ABCD")}, GENES)
        layers = {"counts": sparse.csr_matrix(2 * VALUES)}
        anndata.AnnData(VALUES, obs, var, layers=layers).write_h5ad(tmp_path / "a.h5ad")
    (path := tmp_path / "a.h5ad.gz").write_bytes(gzip.compress((tmp_path / "a.h5ad").read_bytes()))
    cohort = read_source({"path": path})
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert (cohort.samples["status"].tolist(), cohort.symbols["3_at"]) == (["ill", "", "well"], "D")
    (tmp_path / "sheet.csv").write_text("id,site\nb,north\na,south\n")
    cohort = read_source({"path": path, "assay": "counts", "samples": tmp_path / "sheet.csv"})
    np.testing.assert_array_equal(cohort.values, 2 * VALUES[:2])
    assert cohort.samples["site"].tolist() == ["south", "north"]


def test_spss_value_labels_and_missing_ranges_are_applied(tmp_path):
    frame = pd.DataFrame({"id": IDS, "status": [1, 2, 1], "age": [50, 999, 61.5]})
    metadata = {"variable_value_labels": {"status": {1: "ill", 2: "well"}}, "missing_ranges": {"age": [999]}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", **metadata)
    expected = {"status": ["ill", "well", "ill"], "age": ["50", "", "61.5"]}
    assert read_source({"path": tmp_path / "a.sav"}).samples.to_dict("list") == expected


def read_gct(directory, labels):
    body = "".join(
        f"{gene}\tna\t" + "\t".join(map(str, row)) + "\n" for gene, row in zip(GENES, VALUES.T, strict=True)
    )
    (directory / "m.gct").write_text("#1.2\n4\t3\nNAME\tDescription\ta\tb\tc\n" + body)
    (directory / "m.cls").write_text(f"3 2 1\r\n# well ill\r\n{labels}\r\n")
    return read_source({"path": directory / "m.gct", "samples": directory / "m.cls"})


@pytest.mark.parametrize("labels", ["0 1 0", "1\t2\t1", "well ill well", "W I W"])
def test_cls_labels_are_assigned_by_position(tmp_path, labels):
    cohort = read_gct(tmp_path, labels)
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert cohort.samples["class"].to_dict() == {"a": "well", "b": "ill", "c": "well"}


@pytest.mark.parametrize(("labels", "message"), [("1 0 1", "unclear which"), ("0 1", "2 labels")])
def test_ambiguous_cls_file_raises(tmp_path, labels, message):
    with pytest.raises(FoldwiseError, match=message):
        read_gct(tmp_path, labels)


@pytest.mark.parametrize("cell_address", ["XFD1048576", "Z1000000", "XFD2"])
def test_distant_workbook_cell_does_not_change_table(tmp_path, cell_address):
    book = openpyxl.Workbook()
    for row in [("id", "status", "age"), ("a", "ill", 5), ("b", None, 6), ("c", "well", 7)]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active[cell_address] = "x"
    book.save(path := tmp_path / "a.xlsx")
    cohort = read_source({"path": path})
    assert cohort.samples.to_dict("list") == {"status": ["ill", "ill", "well"], "age": ["5", "6", "7"]}
    assert "stray cell(s) 'x'" in cohort.notes[0]


def test_real_rda_file_is_read(real_data):
    cohort = read_source({"path": real_data / "lab" / "TB_hiv.rda"})
    assert (cohort.kind, cohort.samples["Disease"].value_counts().to_dict()) == (
        "counts",
        {"tb_hiv": 15, "hiv_only": 16},
    )


def test_real_h5ad_file_is_read(real_data):
    assert read_source({"path": real_data / "lab" / "pbmc68k_reduced.h5ad"}).values.shape == (700, 765)


def test_malformed_dge_list_raises(r_directory):
    with pytest.raises(FoldwiseError, match=r"does not have the structure|a name for each sample"):
        read_source({"path": r_directory / "malformed_dge"})
