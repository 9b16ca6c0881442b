"""Transcript estimates and tx2gene tables."""

import tarfile
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from reference_r import run_r
from scipy import stats

from foldwise.core.errors import FoldwiseError
from foldwise.core.reader_options import ReaderOptions
from foldwise.sources.formats.tx2gene import read_tx2gene
from foldwise.sources.read import read_source

GENE_COUNT, SWITCH_COUNT, SAMPLE_COUNT = 200, 30, 12
TRANSCRIPTS = [f"ENST{index:011}" for index in range(2 * GENE_COUNT)]
GENES = [f"ENSG{index // 2:011}" for index in range(2 * GENE_COUNT)]
SYMBOLS = [f"{'ABCDE'[index // 2 % 5]}K{index // 2}" for index in range(2 * GENE_COUNT)]
LENGTHS = np.tile([500.0, 4000.0], GENE_COUNT)
# Each tool's file name, and its headings for the id, length, effective length, reads and TPM.
FORMATS = {
    "salmon": ("quant.sf", ["Name", "Length", "EffectiveLength", "NumReads", "TPM"]),
    "kallisto": ("abundance.tsv", ["target_id", "length", "eff_length", "est_counts", "tpm"]),
    "rsem": ("x.isoforms.results", ["transcript_id", "length", "effective_length", "expected_count", "TPM"]),
}
COLUMNS = {
    "TXNAME": TRANSCRIPTS,
    "GENEID": GENES,
    "gene_name": SYMBOLS,
    "gene_biotype": ["protein_coding", "protein_coding", "lncRNA", "lncRNA"] * (GENE_COUNT // 2),
}


def write_quantifications(directory, tool="salmon"):
    """In odd samples, the first SWITCH_COUNT genes switch to their long isoform at equal abundance."""
    rng = np.random.default_rng(0)
    name, headings = FORMATS[tool]
    paths, counts = [], []
    for sample in range(SAMPLE_COUNT):
        long_isoform_fraction = np.where(
            np.arange(GENE_COUNT) < SWITCH_COUNT, 0.9 if sample % 2 else 0.1, 0.5
        )
        abundance = np.c_[1 - long_isoform_fraction, long_isoform_fraction] * rng.lognormal(
            0, 0.1, (GENE_COUNT, 1)
        )
        reads = rng.poisson(abundance.ravel() * LENGTHS).astype(float)
        tpm = 1e6 * reads / LENGTHS / (reads / LENGTHS).sum()
        frame = pd.DataFrame(dict(zip(headings, [TRANSCRIPTS, LENGTHS, LENGTHS, reads, tpm], strict=True)))
        paths.append(directory / "files" / f"S{sample:02}" / name)
        paths[-1].parent.mkdir(parents=True)
        frame.to_csv(paths[-1], sep="\t", index=False)
        counts.append(reads.reshape(-1, 2).sum(axis=1))
    pd.DataFrame({"tx": TRANSCRIPTS, "gene": GENES}).to_csv(directory / "tx2gene.csv", index=False)
    data = {"files": str(directory / "files"), "annotation": str(directory / "tx2gene.csv")}
    return data, paths, np.array(counts)


def count_differential_genes(cohort):
    logs = np.log2(cohort.values / np.median(cohort.values, axis=1, keepdims=True))
    p_values = stats.false_discovery_control(stats.ttest_ind(logs[::2], logs[1::2]).pvalue)
    return (p_values[:SWITCH_COUNT] < 0.05).sum()


@pytest.mark.parametrize("tool", FORMATS)
def test_isoform_switch_is_not_differential(tmp_path, tool):
    data, _, _ = write_quantifications(tmp_path, tool)
    assert count_differential_genes(read_source(data)) == 0
    assert count_differential_genes(read_source(data | {"transcript_counts": "sum"})) == SWITCH_COUNT


@pytest.mark.parametrize("tool", FORMATS)
def test_scaled_tpm_equals_tximport(tmp_path, tool):
    data, paths, _ = write_quantifications(tmp_path, tool)
    table = pd.read_csv(data["annotation"])[7:]  # tximport scales after it drops the unmapped transcripts
    table.to_csv(data["annotation"], index=False)
    identifier, _, length, reads, tpm = FORMATS[tool][1]
    script = f"""result <- tximport(files$path, "none", tx2gene = table, countsFromAbundance = "scaledTPM",
        txIdCol = "{identifier}", lengthCol = "{length}", countsCol = "{reads}", abundanceCol = "{tpm}",
        importer = read.delim)$counts"""
    expected = run_r(script, ["tximport"], files=pd.DataFrame({"path": paths}), table=table)
    np.testing.assert_allclose(read_source(data).values, expected.T)


@pytest.mark.parametrize("name", ["quant.genes.sf", "x.genes.results", "quant.sf"])
def test_files_without_a_tx2gene_table_are_scaled(tmp_path, name):
    header = "gene_id\tTPM\texpected_count" if "results" in name else "Name\tTPM\tNumReads"
    (tmp_path / name).write_text(f"{header}\nA\t750000\t10\nB\t250000\t30\n")
    assert read_source({"files": str(tmp_path)}).values.tolist() == [pytest.approx([30, 10])]
    assert read_source({"files": str(tmp_path), "transcript_counts": "sum"}).values.tolist() == [[10, 30]]


@pytest.fixture(scope="module")
def salmon_values(tmp_path_factory):
    data, _, _ = write_quantifications(tmp_path_factory.mktemp("salmon"))
    return read_source(data).values


def test_values_do_not_depend_on_other_samples(tmp_path, salmon_values):
    data, paths, _ = write_quantifications(tmp_path)
    np.testing.assert_array_equal(read_source(data | {"files": str(paths[3])}).values, salmon_values[[3]])


def test_values_do_not_depend_on_row_order_or_archiving(tmp_path, salmon_values):
    data, paths, _ = write_quantifications(tmp_path)
    pd.read_csv(paths[3], sep="\t")[::-1].to_csv(paths[3], sep="\t", index=False)
    with tarfile.open(tmp_path / "RAW.tar", "w") as archive:
        archive.add(data["files"], "files")
    cohort = read_source({"path": tmp_path / "RAW.tar", "annotation": data["annotation"]})
    np.testing.assert_allclose(cohort.values, salmon_values)


def test_model_options_apply_unless_data_overrides_them(tmp_path):
    data, _, counts = write_quantifications(tmp_path)
    options = ReaderOptions(transcript_counts="sum")
    np.testing.assert_array_equal(read_source(data, options=options).values, counts)
    overridden = read_source(data | {"transcript_counts": "sum"}, options=ReaderOptions())
    np.testing.assert_array_equal(overridden.values, counts)


def test_summing_without_tpm_needs_an_explicit_choice(tmp_path):
    data, paths, counts = write_quantifications(tmp_path)
    for path in paths:
        pd.read_csv(path, sep="\t").drop(columns="TPM").to_csv(path, sep="\t", index=False)
    with pytest.raises(FoldwiseError, match=r"(?s)no TPM column.*transcript_counts: sum"):
        read_source(data)
    np.testing.assert_array_equal(read_source(data | {"transcript_counts": "sum"}).values, counts)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row_numbers", [True, False])
@pytest.mark.parametrize("id_format", ["ENSG{:011}", "MSTRG.{}", "70{}"])
def test_tx2gene_columns_are_found_in_any_order(tmp_path, header, row_numbers, id_format):
    genes = [id_format.format(index // 2) for index in range(len(TRANSCRIPTS))]
    frame = pd.DataFrame(COLUMNS | {"GENEID": genes})
    for order in permutations(COLUMNS):
        frame[list(order)].to_csv(tmp_path / "t.csv", header=header, index=row_numbers)
        assert read_tx2gene(tmp_path / "t.csv", TRANSCRIPTS) == list(zip(genes, SYMBOLS, strict=True)), order


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"kind": COLUMNS["gene_biotype"]}, "no column beside the transcripts"),
        ({"n": range(400)}, "no column beside the transcripts"),
        ({"a": SYMBOLS, "b": [f"F{index % 97}" for index in range(400)]}, "could each be the genes"),
    ],
)
def test_tx2gene_table_without_identifiable_gene_column_raises(tmp_path, header, columns, message):
    pd.DataFrame({"tx": TRANSCRIPTS} | columns).to_csv(tmp_path / "t.csv", header=header, index=False)
    with pytest.raises(FoldwiseError, match=message):
        read_tx2gene(tmp_path / "t.csv", TRANSCRIPTS)


def test_na_is_not_a_gene(tmp_path):
    pd.DataFrame({"tx": TRANSCRIPTS, "gene": ["NA", *GENES[1:]]}).to_csv(tmp_path / "t.csv", index=False)
    assert read_tx2gene(tmp_path / "t.csv", TRANSCRIPTS)[:2] == [None, (GENES[1], "")]


def test_model_trained_on_symbols_uses_symbol_column(tmp_path):
    pd.DataFrame(COLUMNS)[["TXNAME", "gene_name", "GENEID"]].to_csv(tmp_path / "t.csv", index=False)
    assert [gene for gene, _ in read_tx2gene(tmp_path / "t.csv", TRANSCRIPTS, set(SYMBOLS))] == SYMBOLS
