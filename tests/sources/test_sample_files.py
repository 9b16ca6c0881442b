"""Reading one quantification file per sample."""

import gzip
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_r import run_r

from foldwise.cli import main
from foldwise.core.errors import FoldwiseError
from foldwise.sources.read import read_source

GENES = [f"ENSG{index:011}" for index in range(80)]
SAMPLES = ["S1", "S10", "S1_b", "S2"]
COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.3, 900, 80), (4, 80))
STAR_SUMMARY_ROWS = "".join(f"N_{name}\t9\t9\t9\n" for name in ("unmapped", "multimapping", "noFeature"))


def format_rows(pattern, counts):
    return "".join(
        pattern.format(gene=gene, n=n, half=n // 2, minor_strand=n // 50, tpm=n / 4) + "\n"
        for gene, n in zip(GENES, counts, strict=True)
    )


# Per tool: the file name template, the header, the template of a gene's row, and the footer.
TOOLS = {
    "htseq": ("{}.htseq.counts", "", "{gene}\t{n}", "__no_feature\t99\n__ambiguous\t9\n"),
    "htseq with names": ("{}_L001.txt", "", "{gene}\tA{n}\t{n}", "__no_feature\t\t99\n"),
    "a spreadsheet": ("{}.csv", '\ufeff"gene";"reads"\r\n', '"{gene}";{n}\r', "\r\n"),
    "hand-edited": ("{}.tsv", "Counts of run 5\r\r", "{gene}\t{n:,}.0\t\r\t\t", "Total\t99\t\r"),
    "featureCounts": (
        "{}.txt",
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\n",
        "{gene}\t1\t5\t9\t+\t5\t{n}",
        "",
    ),
    "STAR unstranded": ("{}ReadsPerGene.out.tab", STAR_SUMMARY_ROWS, "{gene}\t{n}\t{half}\t{half}", ""),
    "STAR reverse": ("{}/ReadsPerGene.out.tab", STAR_SUMMARY_ROWS, "{gene}\t{half}\t{minor_strand}\t{n}", ""),
    "GDC": (
        "{}/a.star_gene_counts.tsv",
        "# gene-model\ngene_id\tgene_name\tunstranded\tstranded_first\tstranded_second\ttpm\n"
        "N_unmapped\t\t9\t9\t9\t\n",
        "{gene}\tA\t{half}\t{n}\t{minor_strand}\t0.5",
        "",
    ),
    "Salmon": (
        "{}_quant/quant.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{gene}\t9\t8\t{tpm}\t{n}",
        "",
    ),
    "kallisto": (
        "{}/out/abundance.tsv",
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{gene}\t9\t8\t{n}\t{tpm}",
        "",
    ),
}


def write_sample_files(directory, tool="htseq"):
    name, header, line, footer = TOOLS[tool]
    for sample, counts in zip(SAMPLES, COUNTS, strict=True):
        path = directory / "counts" / name.format(sample)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((header + format_rows(line, counts) + footer).encode())
        path.with_name("Log.out").write_text("Started at 5\nFinished\n")
        path.with_name(f"{path.name}.summary").write_text("Status\tx.bam\nAssigned\t9\nUnassigned_A\t1\n")
    sheet = directory / "counts" / "sheet.csv"
    sheet.write_text("status,name\n" + "".join(f"{name.lower()}!,{name}\n" for name in reversed(SAMPLES)))
    return {"files": str(directory / "counts"), "samples": str(sheet)}


def assert_expected_counts(cohort):
    frame = pd.DataFrame(cohort.values, cohort.samples.index, cohort.features)
    np.testing.assert_array_equal(frame.loc[SAMPLES, GENES], COUNTS)
    assert (cohort.kind, frame.shape) == ("counts", COUNTS.shape)


@pytest.mark.parametrize("tool", TOOLS)
def test_tool_output_is_read_with_sample_sheet_ids(tmp_path, tool):
    cohort = read_source(write_sample_files(tmp_path, tool))
    assert_expected_counts(cohort)
    assert cohort.samples["status"].tolist() == [f"{name.lower()}!" for name in cohort.samples.index]


@pytest.mark.parametrize("tool", ["htseq", "STAR unstranded", "STAR reverse", "GDC", "Salmon", "kallisto"])
def test_sample_names_come_from_paths_without_sheet(tmp_path, tool):
    assert_expected_counts(read_source({"files": write_sample_files(tmp_path, tool)["files"]}))


def test_globs_archives_and_compressed_files_give_same_counts(tmp_path):
    data = write_sample_files(tmp_path)
    assert_expected_counts(read_source(data | {"files": f"{tmp_path}/*/*.counts"}))
    files = sorted(tmp_path.glob("counts/*.counts"))
    with (
        tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar,
        zipfile.ZipFile(tmp_path / "b.zip", "w") as zip_archive,
    ):
        for file in files[:2]:
            file.write_bytes(gzip.compress(file.read_bytes()))
            tar.add(file, f"./{file.name}.gz")
        for file in files[2:]:
            zip_archive.writestr(file.name, "".join(reversed(file.read_text().splitlines(True))))
    assert_expected_counts(
        read_source(data | {"files": [str(tmp_path / "a.tar.gz"), str(tmp_path / "b.zip")]})
    )
    assert read_source({"path": tmp_path / "a.tar.gz"}).values.shape == (2, 80)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("S2.htseq.counts", "", "S2.htseq.counts is empty"),
        ("S2.htseq.counts", format_rows("{gene}\t{n}", COUNTS[0])[:190], "S2.htseq.counts"),
        ("S2.htseq.counts", format_rows("{gene}\t{n}", COUNTS[0]) + "X\tlost\n", "'lost' in row 'X'"),
        ("S2_L002.htseq.counts", format_rows("{gene}\t{n}", COUNTS[0]), "'S2' has several files"),
    ],
    ids=["empty", "truncated", "non-numeric", "two lanes"],
)
def test_invalid_sample_file_raises(tmp_path, name, text, message):
    data = write_sample_files(tmp_path)
    (tmp_path / "counts" / name).write_text(text)
    with pytest.raises(FoldwiseError, match=message):
        read_source(data)


def test_invalid_file_of_listed_sample_raises_without_common_name_pattern(tmp_path):
    for name, counts in zip(["alice", "bob", "carol"], COUNTS, strict=False):
        (tmp_path / f"{name}.txt").write_text(format_rows("{gene}\t{n}", counts))
    (tmp_path / "notes.txt").write_text("Run on Tuesday.")
    (sheet := tmp_path / "sheet.csv").write_text("sample,label\nalice,a\nbob,b\ncarol,a\n")
    data = {"files": str(tmp_path), "samples": str(sheet)}
    assert list(read_source(data).samples.index) == ["alice", "bob", "carol"]
    (tmp_path / "carol.txt").write_text("")
    with pytest.raises(FoldwiseError, match=r"carol\.txt is empty"):
        read_source(data)


def test_glob_without_matches_raises(tmp_path):
    with pytest.raises(FoldwiseError, match=r"No file matches .*\*.txt"):
        read_source({"files": f"{tmp_path}/*.txt"})


@given(fraction=st.floats(0, 0.999))
def test_truncated_archive_raises(tmp_path_factory, fraction):
    directory = tmp_path_factory.mktemp("cut")
    with tarfile.open(archive_path := directory / "all.tar.gz", "w:gz") as tar:
        tar.add(write_sample_files(directory)["files"], "counts")
    archive_path.write_bytes(archive_path.read_bytes()[: int(fraction * archive_path.stat().st_size)])
    with pytest.raises(FoldwiseError):
        read_source({"files": str(archive_path)})


def test_init_accepts_directory(tmp_path, capsys):
    for index in range(24):
        (tmp_path / f"P{index}.txt").write_text(
            format_rows("{gene}\t{n}", np.random.default_rng(index).poisson(COUNTS[0]))
        )
    (sheet := tmp_path / "sheet.csv").write_text(
        "id,status\n" + "".join(f"P{index},{'ab'[index % 2]}\n" for index in range(24))
    )
    assert main(["init", str(tmp_path), "--samples", str(sheet), "-o", str(tmp_path / "c.yaml")]) == 0
    assert "files: " in (tmp_path / "c.yaml").read_text()
    assert "24 samples" in capsys.readouterr().out


def run_tximport(files, table):
    script = """result <- tximport(files$path, "salmon", tx2gene = read.delim(table$path),
                                   ignoreTxVersion = TRUE, dropInfReps = TRUE,
                                   countsFromAbundance = "scaledTPM")$counts
                result <- data.frame(gene = rownames(result), result)"""
    paths = {"files": pd.DataFrame({"path": files}), "table": pd.DataFrame({"path": [table]})}
    return run_r(script, ["tximport"], **paths).set_index("gene")


def test_transcripts_are_summed_as_tximport_does(tmp_path):
    data = write_sample_files(tmp_path, "Salmon")
    for file in (files := sorted(tmp_path.glob("counts/*/quant.sf"))):
        file.write_text(file.read_text().replace("ENSG", "ENST").replace("\t9\t", ".2\t9\t"))
    pairs = "".join(f"{gene.replace('G', 'T')}\tG{index % 7}\n" for index, gene in enumerate(GENES[3:]))
    (table := tmp_path / "tx2gene.tsv").write_text(f"tx\tgene\n{pairs}")
    cohort = read_source(data | {"annotation": table})
    expected = run_tximport(files, table)
    np.testing.assert_allclose(cohort.values, expected.loc[cohort.features].T)
    assert "Left out 3 without a gene" in " ".join(cohort.notes)


def test_real_salmon_files_agree_with_tximport(real_data):
    directory = real_data / "lab" / "salmon_macrophage"
    files = sorted(directory.glob("*/quant.sf.gz"))[:2]
    table = directory / "tx2gene.tsv.gz"
    cohort = read_source(
        {"files": list(map(str, files)), "samples": directory / "coldata.csv", "annotation": table}
    )
    expected = run_tximport(files, table)
    assert sorted(expected.index) == cohort.features
    np.testing.assert_allclose(cohort.values, expected.loc[cohort.features].T)


def test_real_htseq_files_in_two_archives(real_data):
    cohort = read_source({"files": str(real_data / "lab" / "htseq_yeast")})
    assert (cohort.kind, cohort.values.shape) == ("counts", (96, 7126))
    assert cohort.values[cohort.samples.index.str.startswith("WT_rep01"), :3].tolist() == [[2, 20, 3]]
