import re

import numpy as np
import pandas as pd
import pytest
from reference_r import run_r

from foldwise.core.errors import FoldwiseError
from foldwise.data.labels import assign_classes, get_column_values
from foldwise.sources.files import read_bytes
from foldwise.sources.geo_files import read_series
from foldwise.sources.read import guess_kind, read_source

format_matrix_path = "geo/GSE{}_series_matrix.txt.gz".format
RETT = "tables/rawExpr_GSE128380.csv tables/sampleInfo_GSE128380.csv"
MARFAN = "tables/marfan_GDS2960_expr.tsv tables/marfan_GDS2960_labels.tsv"
ENDOMETRIUM = f"geo/GSE201926_raw_counts.tsv.gz {format_matrix_path(201926)}"
MCF7 = "geo/GSE152749_raw_counts_GRCh38.p13_NCBI.tsv.gz geo/GSE152749_family.soft.gz"
COPD = {"column": "title", "pattern": "^small airways, (non-smoker|smoker|COPD) "}


def make_source(directory, names):
    return dict(zip(("path", "samples"), (directory / name for name in names.split()), strict=False))


@pytest.mark.parametrize(
    ("names", "kind", "shape", "label", "class_counts"),
    [
        (format_matrix_path(55235), "expression", (30, 22215), "source_name", [10, 10, 10]),
        (format_matrix_path(55457), "expression", (33, 22215), "clinical status", [13, 10, 10]),
        (format_matrix_path(7621), "expression", (25, 54277), "characteristics", [16, 9]),
        (
            format_matrix_path(6955),
            "expression",
            (6, 12558),
            {"column": "title", "pattern": "RTT|normal"},
            [3, 3],
        ),
        (format_matrix_path(83521), "expression", (12, 3071), "tissue", [6, 6]),
        ("geo/GSE25302_series_matrix.txt", "expression", (3, 39429), "source_name", [3]),
        ("geo/GDS507.soft.gz", "expression", (17, 22577), "disease state", [9, 8]),
        (ENDOMETRIUM, "counts", (12, 39376), "phenotype", [6, 6]),
        (MCF7, "counts", (41, 39376), "library_strategy", [41]),
        (MARFAN, "expression", (101, 4132), "label", [60, 41]),
        (RETT, "counts", (16, 39376), {"column": "title", "pattern": "^([^_]+)"}, [2] * 8),
        ("tables/GSE20257_samples.tsv", "table", (135, 0), COPD, [59, 53, 23]),
    ],
)
def test_kind_shape_and_class_counts(real_data, names, kind, shape, label, class_counts):
    cohort = read_source(make_source(real_data, names))
    assert (cohort.kind, cohort.values.shape) == (kind, shape)
    assert list(get_column_values(cohort, label).value_counts()) == class_counts
    assert guess_kind(make_source(real_data, names)) == kind


@pytest.mark.parametrize(
    "name",
    [
        *map(format_matrix_path, (55235, 55457, 7621, 6955, 83521)),
        "geo/GSE25302_series_matrix.txt",
        "geo/GDS507.soft.gz",
    ],
)
def test_values_match_geoquery(real_data, geoquery_directory, name):
    directory = geoquery_directory / name.removeprefix("geo/")
    features = (directory / "features").read_text().splitlines()
    cohort = read_source({"path": real_data / name}, features=features)  # with the control probes
    assert cohort.features == features
    assert list(cohort.samples.index) == (directory / "samples").read_text().splitlines()
    np.testing.assert_allclose(cohort.values.ravel(), np.fromfile(directory / "values"), rtol=1e-15)


@pytest.fixture(scope="module")
def geoquery_directory(real_data, tmp_path_factory):
    """A directory of GEOquery's output for every file with values, from one R run as R is slow to load."""
    directory = tmp_path_factory.mktemp("geoquery")
    paths = [path for path in (real_data / "geo").iterdir() if re.search("GDS|matrix", path.name)]
    script = """
    for (i in seq_len(nrow(files))) {
      read <- suppressMessages(getGEO(filename = files$path[i], getGPL = FALSE))
      values <- if (is(read, "GDS")) as.matrix(data.frame(Table(read)[-2], row.names = 1)) else exprs(read)
      dir.create(files$out[i])
      writeBin(as.double(values), file.path(files$out[i], "values"))
      writeLines(as.character(rownames(values)), file.path(files$out[i], "features"))
      writeLines(colnames(values), file.path(files$out[i], "samples"))
    }
    result <- files"""
    paths = [path for path in paths if not re.search("64810|68086|201926", path.name)]
    run_r(
        script,
        ["GEOquery"],
        files=pd.DataFrame({"path": paths, "out": [directory / path.name for path in paths]}),
    )
    return directory


def test_series_matrix_and_soft_file_give_equal_cohorts(real_data):
    matrix, soft = (
        read_source(make_source(real_data, name))
        for name in (format_matrix_path(83521), "geo/GSE83521_family.soft")
    )
    np.testing.assert_array_equal(matrix.values, soft.values)
    pd.testing.assert_frame_equal(matrix.samples, soft.samples)
    assert matrix.features == soft.features


def test_null_and_negative_cells_are_kept(real_data):
    features = ["1007_s_at"]  # in prediction, the control probes are read too
    assert (
        np.isnan(
            read_source(make_source(real_data, format_matrix_path(7621)), features=features).values
        ).sum()
        == 525
    )
    assert (
        read_source(make_source(real_data, format_matrix_path(6955)), features=features).values < 0
    ).sum() == 15207


@pytest.mark.parametrize(
    "name", ["GSE64810_series_matrix.txt", "GSE68086_series_matrix.txt", "GSE152749_family.soft.gz"]
)
def test_series_without_values_is_rejected(real_data, name):
    with pytest.raises(FoldwiseError, match="table of values is empty"):
        read_source({"path": real_data / "geo" / name})


def test_reordered_characteristics_are_matched_by_key(real_data):
    path = real_data / "geo/GSE68086_series_matrix.txt"
    class_counts = read_series(path, read_bytes(path)).samples["cancer type"].value_counts().to_dict()
    assert class_counts == {
        "Breast": 39,
        "CRC": 42,
        "GBM": 40,
        "HC": 55,
        "Hepatobiliary": 14,
        "Lung": 60,
        "Pancreas": 35,
    }


def test_symbols_are_read_from_annot_and_platform_files(real_data):
    pairs = [
        ("geo/GDS507.soft.gz", "GPL97.annot.gz", "200000_s_at"),
        (format_matrix_path(55235), "GPL96.txt.gz", "1007_s_at"),
    ]
    symbols = [
        read_source({"path": real_data / name, "annotation": real_data / "geo" / platform}).symbols[probe]
        for name, platform, probe in pairs
    ]
    assert symbols == ["PRPF8", "DDR1"]


@pytest.mark.parametrize("name", ["train_genetic_disorders.csv", "test.csv", "sample_submission.csv"])
def test_genomes_tables_match_pandas(real_data, name):
    path = real_data / "genomes" / name
    expected = pd.read_csv(path, dtype=str, keep_default_na=False).apply(lambda cells: cells.str.strip())
    expected = expected[expected["Patient Id"] != ""].set_index("Patient Id")
    assert read_source({"path": path}).samples.equals(expected)


def test_genomes_labelled_row_count(real_data):
    cohort = read_source({"path": real_data / "genomes/train_genetic_disorders.csv"})
    label_masks = [
        assign_classes(cohort.get_column(name), None) != ""
        for name in ("genetic disorder", "disorder subclass")
    ]
    assert (len(cohort.samples), (label_masks[0] & label_masks[1]).sum()) == (21011, 17160)
