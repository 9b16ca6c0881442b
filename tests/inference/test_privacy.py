"""A saved model and a report hold no text, and no recoverable value, of fewer than five patients."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.studies import write_results

from foldwise import evaluate
from foldwise.core.privacy import MIN_PATIENTS, find_disclosive_columns
from foldwise.inference.ranges import fit_ranges
from foldwise.steps.encoding import Encoding

MARKER = "zqxmarker"
RARE_VALUES = [7391.25, 8642.75]
QUICK_CONFIG = {"evaluation": {"holdout": 0.25, "inner_folds": 2}}
PATIENT_COUNT = 40


def make_frame(kind, seed):
    """Simulated patients with two rows each. Every text with `MARKER` belongs to under five of them."""
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(PATIENT_COUNT), 2)
    is_case = patients % 2 == 1
    feature_count = 4 if kind == "table" else 150
    values = rng.normal(8, 1, feature_count) + rng.normal(0, 0.5, (len(patients), feature_count))
    values[:, :3] += 0.6 * is_case[:, None]
    values = rng.poisson(2**values) if kind == "counts" else values.round(3)
    frame = pd.DataFrame(values, columns=[f"GENE{index}" for index in range(feature_count)])
    rare_patients = rng.permutation(PATIENT_COUNT)[:12]

    def insert_rare_values(background, texts, patients_per_text):
        column = np.array(background, dtype=object)
        for index, text in enumerate(texts):
            start = index * patients_per_text
            column[np.isin(patients, rare_patients[start : start + patients_per_text])] = text
        return column

    frame["GENE900"] = insert_rare_values(np.full(len(patients), np.nan), RARE_VALUES, 1)
    if kind == "table":
        frame["dose"] = insert_rare_values(np.zeros(len(patients)), RARE_VALUES, 1)
    return frame.assign(
        sample=[f"{MARKER}-id-{number}" for number in rng.choice(10**6, len(patients), replace=False)],
        patient=[f"{MARKER}-patient-{number}" for number in patients],
        label=np.where(is_case, "case", "control"),
        comments=insert_rare_values(
            np.where(patients % 3, "none", "seen"), [f"{MARKER} note {x}" for x in "abc"], 4
        ),
        remark=insert_rare_values(np.full(len(patients), ""), [f"{MARKER}'s only remark"], 1),
        age=insert_rare_values(rng.integers(30, 80, len(patients)), [f"{MARKER} refused"], 2),
        smoker=insert_rare_values(np.where(patients % 4 < 2, "never", "former"), [f"{MARKER} pipe"], 3),
        ward=insert_rare_values(np.where(patients % 8 < 4, "north", "south"), [f"{MARKER} ward"], 4),
    )


def write_study(directory, kind, seed):
    frame = make_frame(kind, seed)
    path = directory / f"{MARKER}-directory" / f"{MARKER}-file.csv"
    path.parent.mkdir()
    frame.to_csv(path, index=False)
    return QUICK_CONFIG | {
        "data": {"path": str(path)},
        "kind": kind,
        "label": "label",
        "id": "sample",
        "group": "patient",
        "batch": "ward",
        "clinical": ["age", "smoker", "comments"],
        "subgroups": "smoker",
        "exclude": [frame["sample"].iloc[0]],
        "where": {"sample": f"{MARKER}-id"},
    }


def read_saved_model(directory):
    text = " ".join(path.read_text() for path in directory.glob("*.json"))
    with np.load(directory / "arrays.npz") as arrays:
        numbers = np.concatenate([array.ravel().astype(float) for array in arrays.values()])
    return text, numbers


@pytest.mark.parametrize("kind", ["table", "expression", "counts"])
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10**6),
    models=st.permutations(["logistic", "elastic_net", "random_forest", "booster"]),
)
def test_saved_files_hold_no_planted_marker(kind, seed, models):
    if kind != "table":
        pytest.importorskip("rpy2", reason="limma needs R")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        study = write_study(directory, kind, seed) | {"models": models[:2], "features": {"method": "none"}}
        evaluate(**study).model.save(directory / "model")
        text, numbers = read_saved_model(directory / "model")
    assert MARKER not in text.casefold()
    assert name not in text
    assert '"holds_patient_data": false' in text
    recoverable = np.array([*RARE_VALUES, np.mean(RARE_VALUES), np.ptp(RARE_VALUES) / 2])
    assert not np.isclose(numbers[:, None], recoverable, rtol=1e-7).any()


@pytest.mark.parametrize("model", ["logistic", "elastic_net", "random_forest", "booster"])
def test_columns_of_two_patients_are_left_out_of_each_default_model(model, tmp_path):
    classifier = evaluate(**write_study(tmp_path, "table", 0), models=[model]).model
    classifier.save(tmp_path / "model")
    text, _ = read_saved_model(tmp_path / "model")
    assert MARKER not in text
    assert not {"GENE900", "dose"} & set(classifier.model.input_schema.features)


def test_encoding_stores_nothing_of_a_gene_measured_in_two_patients(tmp_path):
    study = write_study(tmp_path, "expression", 0) | {"models": ["logistic"], "features": {"method": "none"}}
    model = evaluate(**study).model.model
    encoding = model.selected.ensemble.pipeline.find_step(Encoding)
    origins = model.selected.ensemble.pipeline.get_source_columns(np.arange(len(encoding.mean)))
    (index,) = np.flatnonzero(origins == model.input_schema.features.index("GENE900"))
    assert (encoding.mean[index], encoding.std[index], encoding.fill_values[index]) == (0, 0, 0)
    assert model.input_schema.confounders[0].levels == ["north", "south"]


@pytest.mark.parametrize("kind", ["table", "expression"])
def test_report_holds_no_rare_cell_text(kind, tmp_path):
    if kind != "table":
        pytest.importorskip("rpy2", reason="limma needs R")
    study = write_study(tmp_path, kind, 1) | {"models": ["logistic"]}
    write_results(tmp_path / "results", **study)
    files = [tmp_path / "results" / "report.html", *(tmp_path / "results" / "figures").iterdir()]
    text = " ".join(path.read_text() for path in files)
    assert "former" in text
    for rare_text in ("note a", "only remark", "refused", "pipe", "ward"):
        assert f"{MARKER} {rare_text}" not in text
    assert "only remark" not in text


def test_pooled_categories_keep_their_signal_and_take_unseen_values():
    rng = np.random.default_rng(0)
    is_case = np.arange(120) % 2 == 1
    variants = np.where(is_case & (rng.random(120) < 0.8), [f"v{n}" for n in np.arange(120) // 5], "none")
    frame = pd.DataFrame({"variant": variants, "age": rng.normal(60, 9, 120), "label": is_case})
    model = evaluate(data=frame, label="label", models=["logistic"], **QUICK_CONFIG).model
    assert model.model.input_schema.reader.levels == {"variant": ["none", "(other)"]}
    new = pd.DataFrame({"variant": ["none", "v3", "never seen"], "age": 60})
    probabilities = model.predict_proba(new)["True"].to_numpy()
    assert probabilities[0] < 0.5 < probabilities[1] == probabilities[2]


def test_manifest_keeps_the_settings_and_the_checksum(tmp_path):
    evaluate(**write_study(tmp_path, "table", 0), models=["logistic"]).model.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model" / "manifest.json").read_text())
    saved = manifest["config"]["studies"]["study"]
    assert saved["label"] == "label"
    assert saved["models"] == ["logistic"]
    assert not {"exclude", "where"} & set(saved)
    assert len(manifest["data"]["sha256"]) == 64


@given(st.integers(0, 10**6), st.integers(10, 80), st.integers(1, 4))
def test_disclosive_columns_match_a_direct_count(seed, patient_count, replicate_count):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(patient_count), replicate_count))
    counts = np.arange(1, min(9, (patient_count + 1) // 2))
    is_measured = groups[:, None] < counts
    measurements = rng.normal(5, 1, is_measured.shape)
    for background in (np.nan, 0.0, -np.inf):
        disclosive = find_disclosive_columns(np.where(is_measured, measurements, background), groups)
        assert disclosive[counts < MIN_PATIENTS].all()
        assert not disclosive[counts > MIN_PATIENTS].any()


def test_range_covers_a_small_class_without_storing_its_values():
    values = np.concatenate([np.linspace(10, 20, 50), [73, 73, 73]])[:, None]
    ranges = fit_ranges(values, (values[:, 0] > 50).astype(int), np.arange(53))
    assert ranges.contains(values[-1:]).all()
    shifted = fit_ranges(np.where(values > 50, 88, values), (values[:, 0] > 50).astype(int), np.arange(53))
    assert (ranges.high, ranges.upper_quartile) == (shifted.high, shifted.upper_quartile)
