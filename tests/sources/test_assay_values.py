"""Detection limits, qPCR cycles, MaxQuant's zeros, and rows and columns that are not features."""

import numpy as np
import pandas as pd
import pytest

from foldwise.core.errors import FoldwiseError
from foldwise.core.reader_options import ReaderOptions
from foldwise.sources.measurement import infer_scale
from foldwise.sources.read import read_source

SAMPLE_IDS = [f"S{number:02}" for number in range(12)]
GENES = ["ACTB", "GAPDH", "ERCC1", *(f"GEN{number}" for number in range(197))]
SHEET = pd.DataFrame({"sample": SAMPLE_IDS, "diagnosis": ["case", "control"] * 6, "score": np.arange(12) / 4})


def build_matrix(features=GENES, low=4, high=12):
    values = np.random.default_rng(0).uniform(low, high, (len(features), len(SAMPLE_IDS))).round(2)
    return pd.DataFrame(values, features, SAMPLE_IDS).rename_axis("gene").astype(object)


@pytest.fixture
def read_frame(tmp_path):
    def read_frame(frame, sheet=SHEET, *, separator=",", **settings):
        data = {"path": tmp_path / "data.csv"}
        frame.to_csv(data["path"], sep=separator)
        if sheet is not None:
            data["samples"] = tmp_path / "sheet.csv"
            sheet.to_csv(data["samples"], index=False)
        return read_source(data, **settings)

    return read_frame


@pytest.fixture(params=["column per sample", "row per sample"])
def read_matrix(request, read_frame):
    def read_matrix(matrix, **settings):
        is_transposed = request.param == "row per sample"
        return read_frame(matrix.T.rename_axis("sample") if is_transposed else matrix, **settings)

    return read_matrix


def build_protein_groups(headings):
    values = np.random.default_rng(0).integers(0, 40, (60, len(headings))) ** 3
    index = pd.Index([f"P{number:05}" for number in range(60)], name="Protein IDs")
    return pd.DataFrame(values, index, headings)


@pytest.mark.parametrize("id_heading", ["Protein IDs", "Gene names"])
@pytest.mark.parametrize(
    ("templates", "expected_templates"),
    [
        (["corrected {}", "{}", "count {}"], ["corrected {}"]),
        (["count {}", "{}"], ["{}"]),
        (["{}", "count {}", "{} A", "{} 2", "count {} A"], ["{} A", "{} 2"]),
        (["corrected {}", "corrected {} A", "{} A"], ["corrected {} A"]),
    ],
)
def test_maxquant_reporter_intensities_declare_zeros_missing(
    read_frame, id_heading, templates, expected_templates
):
    def expand_templates(templates):
        return [f"Reporter intensity {text.format(channel)}" for text in templates for channel in range(4)]

    frame = build_protein_groups(["Intensity", "Intensity A", *expand_templates(templates)])
    cohort = read_frame(frame.rename_axis(id_heading), None)
    expected = frame[expand_templates(expected_templates)]
    assert (cohort.kind, cohort.zero_is_missing) == ("expression", True)
    assert list(cohort.samples.index) == list(expected)
    np.testing.assert_array_equal(cohort.values, expected.T)


def test_transposed_maxquant_intensities_declare_zeros_missing(read_frame):
    frame = build_protein_groups([f"LFQ intensity {name}" for name in SAMPLE_IDS])
    cohort = read_frame(frame.T.rename_axis("sample"))
    assert (cohort.kind, cohort.zero_is_missing, cohort.values.shape) == ("expression", True, (12, 60))


@pytest.mark.parametrize("feature_count", [4, 200])
@pytest.mark.parametrize("is_listed_as_missing", [False, True])
@pytest.mark.parametrize("word", ["Undetermined", "UNDET.", "No Ct"])
def test_undetermined_wells_declare_cycles(read_matrix, word, is_listed_as_missing, feature_count):
    matrix = build_matrix(GENES[:feature_count], 20, 35)
    matrix.iloc[0, 0] = matrix.iloc[1, :] = matrix.iloc[2, 2:] = word
    cohort = read_matrix(matrix, missing=[word] if is_listed_as_missing else [])
    assert (cohort.kind, cohort.declared_scale, infer_scale(cohort.values)[0]) == (
        "expression",
        "ct",
        "ct",
    )
    np.testing.assert_array_equal(cohort.values.T, matrix.mask(matrix == word, np.inf).astype(float))


def test_an_older_model_still_reads_listed_limit_words_as_missing(read_matrix):
    matrix = build_matrix(GENES, 20, 35)
    matrix.iloc[:2, 0] = ["Undetermined", "<LOD"]
    options = ReaderOptions(use_declared_scale=False)
    cohort = read_matrix(matrix, missing=["Undetermined", "<LOD"], features=GENES, options=options)
    assert np.isnan(cohort.values[0, :2]).all()


@pytest.mark.parametrize(("heading", "expected"), [("Cq", "ct"), ("delta Ct", None), ("gene", None)])
def test_a_heading_can_declare_cycles(read_frame, heading, expected):
    assert read_frame(build_matrix(GENES, 20, 35).rename_axis(heading)).declared_scale == expected


def test_ambiguous_cycle_range_error_lists_scale_options():
    cycles = build_matrix(GENES, 20, 35).to_numpy(float).T
    delta_cycles = cycles - 22
    delta_cycles[0, 0] = np.inf
    for values in (cycles, delta_cycles):
        with pytest.raises(FoldwiseError, match=r"`scale: ct`.*`scale: log2`"):
            infer_scale(values)


def test_a_clinical_table_with_an_undetermined_cell_stays_a_table(read_frame):
    table = pd.DataFrame({"virus": ["Undetermined", *range(20, 31)], "sodium": 140.5}, SAMPLE_IDS)
    assert read_frame(table).kind == "table"


@pytest.mark.parametrize("decimal_separator", ".,")
def test_limits_in_a_matrix_are_values(read_matrix, decimal_separator):
    expected = {"<0.01": 0.01, "≤ 0.5": 0.5, ">1000.5": 1000.5}
    expected |= dict.fromkeys(["<LOD", "< LLOQ", "BDL", "below detection"], -np.inf)
    matrix = build_matrix()
    for row, text in enumerate(expected):
        matrix.iloc[row, 1:] = text
    cohort = read_matrix(matrix.map(lambda cell: str(cell).replace(".", decimal_separator)), separator=";")
    assert (cohort.features, cohort.declared_scale) == (GENES, None)
    assert cohort.values[1, : len(expected)].tolist() == list(expected.values())
    assert infer_scale(cohort.values[:, 3:])[0] == "log2"


def test_upper_limit_without_a_number_is_rejected(read_matrix):
    matrix = build_matrix()
    matrix.iloc[5, 5] = ">ULOQ"
    with pytest.raises(FoldwiseError, match="Write the limit"):
        read_matrix(matrix)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<0,01", "<0,01", "<0,01", "2"], ["<0.01", "<0.01", "<0.01", "2"]),
        (["> 1.000,5", "≤0,5", "<LOD", "1,5"], ["> 1000.5", "≤0.5", "<LOD", "1.5"]),
        (["4,5 mg", "<0,5 mg", "12 mg", "3,25mg"], ["4.5 mg", "<0.5 mg", "12 mg", "3.25mg"]),
        ([">1,000", "2.5", "3.25", "4"], [">1000", "2.5", "3.25", "4"]),
        (["<50,000", ">50,000"] * 2, ["<50,000", ">50,000"] * 2),
        (["1,2-diol", "a,b", "none", "none"], ["1,2-diol", "a,b", "none", "none"]),
    ],
)
def test_bounds_and_units_in_a_table_get_a_decimal_point(read_frame, cells, expected):
    table = pd.DataFrame({"sex": list("fmfm"), "result": cells}, SAMPLE_IDS[:4])
    assert read_frame(table, None, separator=";").samples["result"].tolist() == expected


NON_FEATURES = [
    *("POS_A", "NEG_H(0)", "ERCC-00002", "AFFX-BioB-5_at", "cel-miR-39-3p", "Inc Ctrl 1"),
    *("SlideId", "TubeUniqueID", "NormScale_0_5", "sizeFactor", "Label", "age"),
]


@pytest.mark.parametrize("name", NON_FEATURES)
def test_controls_and_technical_values_are_features_only_if_kept_or_trained_on(read_matrix, name):
    matrix = build_matrix([*GENES, name])
    cohort = read_matrix(matrix)
    assert cohort.features == GENES
    np.testing.assert_array_equal(cohort.values.T, matrix.iloc[:-1])
    assert sum(repr(name) in note for note in cohort.notes) == 1
    assert read_matrix(matrix, keep=[name]).features == [*GENES, name]
    assert read_matrix(matrix, features=[*GENES, name]).features == [*GENES, name]


def test_names_that_resemble_controls_stay_features(read_matrix):
    features = [*GENES, "POS_12", "Affx-123", "RUNX1", "PLAT", "NEGR1", "BID"]
    assert read_matrix(build_matrix(features)).features == features


@pytest.mark.parametrize(
    ("classes", "control_count"),
    [
        (["Positive", "Negative", "Housekeeping", *["Endogenous"] * 197], 2),
        (["positive", "negative"] * 100, 0),
    ],
)
def test_a_class_column_declares_controls(read_frame, classes, control_count):
    assert read_frame(build_matrix().assign(CodeClass=classes)).features == GENES[control_count:]


@pytest.mark.parametrize("name", ["Label", "Responder"])
def test_coded_row_becomes_sample_metadata(read_matrix, name):
    matrix = build_matrix(GENES, 100, 9000).map(round).astype(object)
    matrix.loc[name] = [1, 2] * 6
    cohort = read_matrix(matrix)
    assert (cohort.kind, cohort.features) == ("expression", GENES)
    assert cohort.samples[name].tolist() == ["1", "2"] * 6


@pytest.mark.parametrize("classes", [["1", "2"], ["case", "control"]])
def test_label_row_implies_a_column_per_sample(read_frame, classes):
    peaks = [f"{80 + number}.5__30" for number in range(20)]
    matrix = build_matrix(["Label", *peaks]).rename_axis("Sample")
    matrix.loc["Label"] = classes * 6
    cohort = read_frame(matrix, None)
    assert (cohort.features, cohort.samples["Label"].tolist()) == (peaks, classes * 6)


def test_sheet_and_technical_columns_of_a_small_assay_are_annotations(read_frame):
    table = build_matrix([*(f"Taxon {letter}" for letter in "abcdef"), "PlateId", "POS_A"]).T
    cohort = read_frame(table)
    assert (cohort.kind, cohort.annotation_columns) == ("table", ("PlateId", "POS_A", "diagnosis", "score"))
    assert read_frame(table, keep=["score", "POS_A"]).annotation_columns == ("PlateId", "diagnosis")


def test_a_sheet_extends_a_clinical_table(read_frame):
    table = build_matrix(["age", "glucose", "platelets"]).T.assign(smoker=["yes", "no"] * 6)
    cohort = read_frame(table)
    assert cohort.annotation_columns == ()
    assert any("adds the column(s) 'diagnosis', 'score'" in note for note in cohort.notes)


def test_gene_symbols_with_a_space_are_features(read_matrix):
    features = ["Septin 1", "Selenoprotein 15", "Cyclin D1", "Y RNA", *GENES]
    assert read_matrix(build_matrix(features)).features == features


def test_numbered_visit_is_not_a_gene_symbol(read_frame):
    assert read_frame(build_matrix([*GENES, "Week 12"]).T).features == GENES


def test_symbols_with_a_space_are_not_treated_as_descriptions(read_frame):
    features = [f"Septin {number}" for number in range(1, 15)]
    matrix = build_matrix(features).assign(accession=[f"Z{number}" for number in range(14)])
    assert read_frame(matrix).features == features
