import gzip

import numpy as np
import pandas as pd
import pytest
from geo_mirror import GeoMirror
from platforms import QUICK_CONFIG, DiseaseSimulator, make_joined_dataset

from foldwise import evaluate, load
from foldwise.core.settings import SourceConfig
from foldwise.data.gene_names import read_hgnc
from foldwise.data.reading import read_cohorts
from foldwise.sources.downloads.hgnc import HGNC_FILE, fetch_hgnc

SYMBOLS = DiseaseSimulator(0).genes
GENES = pd.DataFrame(
    {
        "symbol": SYMBOLS,
        "prev_symbol": [f"OLD{index}|SHARED|{SYMBOLS[index - 1]}" for index in range(600)],
        "entrez_id": (1000 + 7 * np.arange(600)).astype(str),
        "ensembl_gene_id": [f"ENSG{index:011}" for index in range(600)],
    }
)
TABLE = GENES.to_csv(sep="\t", index=False).encode()
NAMES = {
    "symbols": SYMBOLS,
    "ensembl": GENES["ensembl_gene_id"] + ".12",
    "entrez": GENES["entrez_id"],
    "former": [*SYMBOLS[:2], *(f"OLD{index}" for index in range(2, 600))],
}


@pytest.fixture
def hgnc_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "resources").mkdir()
    (path := tmp_path / "resources" / f"{HGNC_FILE}.gz").write_bytes(gzip.compress(TABLE))
    return path


def rename_genes(frame, style):
    return frame.set_axis([*NAMES[style], "label"], axis=1)


@pytest.mark.parametrize("training", NAMES)
def test_saved_model_matches_aliases_without_hgnc_table(hgnc_path, training):
    disease = DiseaseSimulator(0)
    frame = rename_genes(disease.simulate_cohort(offset_std=0), training)
    new = disease.simulate_cohort("linear array")
    evaluate(data=frame, **QUICK_CONFIG).model.save("model")
    hgnc_path.unlink()
    expected = load("model").predict(rename_genes(new, training))
    assert (expected["predicted"] == new["label"]).mean() > 0.8
    for style in NAMES:
        pd.testing.assert_frame_equal(load("model").predict(rename_genes(new, style)), expected)


def test_cohorts_join_across_gene_id_types(hgnc_path):
    disease = DiseaseSimulator(0)
    data = make_joined_dataset(
        {style: {"data": rename_genes(disease.simulate_cohort(), style)} for style in NAMES}
    )
    assert data.cohort.features == SYMBOLS
    assert not np.isnan(data.cohort.values).any()


def test_ambiguous_previous_symbols_are_ignored(hgnc_path):
    genes = read_hgnc(hgnc_path, "")
    assert genes["gapdh"] == ["GAPDH", "ENSG00000000000", "1000", "OLD0"]
    assert "shared" not in genes


def test_hgnc_fetch_caches_both_not_found_and_success(tmp_path, monkeypatch):
    with GeoMirror() as mirror:
        monkeypatch.setenv("FOLDWISE_HGNC_URL", f"{mirror.url}/{HGNC_FILE}")
        assert "delete" in fetch_hgnc(tmp_path, True)["notes"][0]
        mirror.files[f"/{HGNC_FILE}"] = TABLE
        assert not fetch_hgnc(tmp_path, True)["files"]
        (tmp_path / "genes" / f"{HGNC_FILE}.failed").unlink()
        record = fetch_hgnc(tmp_path, True)
    assert fetch_hgnc(tmp_path, True) == record
    assert (tmp_path / "genes" / HGNC_FILE).read_bytes() == TABLE


def test_real_hgnc_table_maps_aliases_to_symbols(real_data):
    genes = read_hgnc(real_data / "genes" / f"{HGNC_FILE}.gz", "")
    assert genes["ensg00000141510"][:3] == ["TP53", "ENSG00000141510", "7157"]
    assert genes["il8"][0] == "CXCL8"


def test_transient_hgnc_failure_is_not_cached(tmp_path, monkeypatch):
    with GeoMirror() as mirror:
        monkeypatch.setenv("FOLDWISE_HGNC_URL", f"{mirror.url}/{HGNC_FILE}")
        mirror.files[f"/{HGNC_FILE}"] = TABLE
        mirror.failures[f"/{HGNC_FILE}"] = [503]
        assert "--forcerun" in fetch_hgnc(tmp_path, True)["notes"][0]
        assert fetch_hgnc(tmp_path, True)["files"]


def test_brainarray_entrez_ids_map_to_symbols(hgnc_path, tmp_path):
    (tmp_path / "m.tsv").write_text("probe\ta\tb\n1000_at\t1.5\t2.5\n9_at\t3.5\t4.5\n")
    (tmp_path / "p.tsv").write_text("ID\tORF\n1000_at\t1000\n9_at\t9\n")
    data = {"path": tmp_path / "m.tsv", "annotation": tmp_path / "p.tsv"}
    assert read_cohorts({"": SourceConfig(data)}, False)[0][""].symbols == {"1000_at": "GAPDH"}
