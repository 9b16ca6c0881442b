"""`predict` reads a new file as the model's training file was read."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from studies import as_frame, make_counts_cohort, make_expression_cohort

from foldwise import evaluate, load

SAVED_DIRECTORY = Path(__file__).with_name("saved")
QUICK_CONFIG = {"label": "label", "models": "logistic", "evaluation": {"holdout": 0.2, "inner_folds": 2}}


def read_values(directory):
    return pd.read_csv(directory / "new.csv", index_col=0).filter(regex=r"^g\d+$")


def write_salmon_files(reads, directory):
    """Return the `data` block, and the scaledTPM that the files amount to."""
    lengths = np.resize([400.0, 1500.0, 6000.0], reads.shape[1])
    abundance = (reads / lengths).div((reads / lengths).sum(axis=1), axis=0)
    for sample in reads.index:
        columns = {"Length": lengths, "EffectiveLength": lengths, "TPM": 1e6 * abundance.loc[sample]}
        table = pd.DataFrame(columns | {"NumReads": reads.loc[sample]}).rename_axis("Name")
        (directory / sample).mkdir(parents=True)
        table.to_csv(directory / sample / "quant.sf", sep="\t")
    return {"files": str(directory)}, abundance.mul(reads.sum(axis=1), axis=0)


def write_h5ad(values, path, samples=None):
    with pd.option_context("future.infer_string", False):
        obs = pd.DataFrame(samples, index=pd.Index(list(values.index), dtype=object))
        var = pd.DataFrame(index=pd.Index(list(values.columns), dtype=object))
        anndata.AnnData(values.to_numpy(), obs, var, uns={"log1p": {"base": None}}).write_h5ad(path)
    return str(path)


def assert_same_probabilities(model, first, second):
    expected = model.predict_proba(second).sort_index()
    assert expected.notna().all(axis=None)
    np.testing.assert_allclose(model.predict_proba(first).sort_index(), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["format-1-counts", "format-2-counts"])
def test_older_formats_get_summed_transcript_counts(name, tmp_path):
    reads = read_values(SAVED_DIRECTORY / name)
    assert_same_probabilities(load(SAVED_DIRECTORY / name), write_salmon_files(reads, tmp_path)[0], reads)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["format-1-every-model", "format-2-brightness"])
def test_older_formats_get_unconverted_h5ad_values(name, tmp_path):
    values = read_values(SAVED_DIRECTORY / name)
    assert_same_probabilities(load(SAVED_DIRECTORY / name), write_h5ad(values, tmp_path / "new.h5ad"), values)


@pytest.mark.parametrize("method", ["scaled_tpm", "sum"])
def test_saved_model_repeats_its_transcript_counts(method, tmp_path):
    frame = as_frame(make_counts_cohort())
    reads = frame.drop(columns="label")
    data, scaled = write_salmon_files(reads, tmp_path / "files")
    frame[["label"]].to_csv(tmp_path / "sheet.csv")
    training = data | {"samples": str(tmp_path / "sheet.csv"), "transcript_counts": method}
    evaluate(data=training, **QUICK_CONFIG).model.save(tmp_path / "model")
    assert_same_probabilities(load(tmp_path / "model"), data, reads if method == "sum" else scaled)


@pytest.mark.filterwarnings("ignore")
def test_log1p_base_is_used_in_training_and_in_predict(tmp_path):
    frame = as_frame(make_expression_cohort())
    log2_values = frame.drop(columns="label")
    path = write_h5ad(log2_values * np.log(2), tmp_path / "a.h5ad", {"label": frame["label"].tolist()})
    from_h5ad = evaluate(data=path, **QUICK_CONFIG).model
    from_log2 = evaluate(data=frame, kind="expression", **QUICK_CONFIG).model
    expected = from_log2.predict_proba(log2_values)
    np.testing.assert_allclose(from_h5ad.predict_proba(path), expected, atol=1e-4)
    np.testing.assert_allclose(from_log2.predict_proba(path), expected, atol=1e-5)
