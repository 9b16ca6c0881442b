"""The saved model is the model that was scored, and holds no patient's values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from studies import as_frame, make_counts_cohort, make_expression_cohort, make_study, make_table_cohort

from foldwise import evaluate, load
from foldwise.config.schema import get_study_schema
from foldwise.data.cleaning import clean_cohort
from foldwise.inference.persistence import save_model
from foldwise.model_selection.planning import plan_splits
from foldwise.study.final_model import build_final_model
from foldwise.study.in_memory import cross_validate_in_memory

DEFAULT_MODELS = get_study_schema()["properties"]["models"]["default"]
QUICK_CONFIG = {"evaluation": {"folds": 3, "repeats": 1, "inner_folds": 2}}
RUNS = np.array(["Mon", "tue", "WED"])[np.arange(30) % 3]


def make_linear_cohort_with_zeros():
    cohort = make_expression_cohort(feature_count=300)
    return replace(cohort, values=np.where(cohort.values < 6.5, 0, 2**cohort.values))


def add_batch_effects(cohort):
    cohort.values[:] += np.random.default_rng(0).normal(0, 0.5, (3, 120))[np.arange(30) % 3]
    return cohort


SCENARIOS = {
    "log expression": (make_expression_cohort, {}),
    "linear expression": (make_linear_cohort_with_zeros, {}),
    "counts": (lambda: make_counts_cohort(feature_count=600), {}),
    "batches": (lambda: add_batch_effects(make_expression_cohort(run=RUNS)), {"batch": "run"}),
    "an unseen batch": (
        lambda: add_batch_effects(make_expression_cohort(run=RUNS)),
        {"batch": "run", "evaluation": {"leave_one_batch_out": True, "inner_folds": 2}},
    ),
    "table": (make_table_cohort, {"label": "subtype", "drop": "type"}),
    "table in batches": (make_table_cohort, {"label": "subtype", "drop": "type", "batch": "site"}),
    "chain": (
        make_table_cohort,
        {"label": ["type", "subtype"], "two_level": "chain", "etrf": True, "models": "logistic"},
    ),
    "libraries": (
        make_expression_cohort,
        {"models": ["sklearn.ensemble.ExtraTreesClassifier", "svm"], "resampling": "smote"},
    ),
}


@pytest.mark.parametrize("kind", SCENARIOS)
def test_saved_fold_model_reproduces_its_held_out_predictions(kind, tmp_path):
    make_cohort, keys = SCENARIOS[kind]
    cohort = make_cohort()
    study = make_study(**QUICK_CONFIG | {"models": DEFAULT_MODELS} | keys)
    data = clean_cohort(cohort, study.cleaning)
    design = study.main_experiment.recipe.design
    split = plan_splits(data, design, study.seed)[0]
    plans = {design: [split]}
    result, cache = cross_validate_in_memory(study, data, plans)
    save_model(
        build_final_model(data, study.main_experiment, plans, result.models, cache, {}, None, {}), tmp_path
    )
    as_frame(cohort).loc[data.ids[split.test_indices]].to_csv(tmp_path / "held_out.csv")

    actual = load(tmp_path).predict(tmp_path / "held_out.csv")
    scored = result.held_out[0]
    np.testing.assert_allclose(actual.filter(regex="^p_"), np.hstack(scored.probabilities), atol=1e-7)
    assert list(actual["predicted"]) == [data.classes[0][code] for code in scored.predicted[:, 0]]


def fit_and_save(frame, directory, **keys):
    model = evaluate(data=frame, **{"label": "label"} | QUICK_CONFIG | keys).model
    model.save(directory)
    with np.load(directory / "arrays.npz") as file:
        return model.model, json.loads((directory / "manifest.json").read_text()), list(file.values())


def find_stored_rows(model, values, arrays):
    """Return the indices of rows, raw or encoded, that correlate with a vector in `arrays`."""
    encoded = model.selected.ensemble.pipeline.transform(values)
    matched_rows = set()
    for rows in [values, encoded, *(view.transform(encoded) for view in model.selected.ensemble.views)]:
        rows = rows - rows.mean(axis=0)
        for array in arrays:
            if array.dtype.kind == "f" and array.shape[-1] == rows.shape[1] and array.ndim <= 2:
                vectors = np.atleast_2d(array) - (values.mean(axis=0) if rows.shape == values.shape else 0)
                vectors = vectors[vectors.std(axis=1) > 0]
                correlations = np.corrcoef(rows, vectors)[: len(rows), len(rows) :]
                matched_rows |= set(np.flatnonzero((correlations > 0.95).any(axis=1)))
    return matched_rows


@pytest.mark.parametrize(
    "cohort",
    [make_expression_cohort(feature_count=300), make_counts_cohort(feature_count=300)],
    ids=["expression", "counts"],
)
def test_default_model_stores_no_training_row(cohort, tmp_path):
    model, manifest, arrays = fit_and_save(as_frame(cohort), tmp_path, kind=cohort.kind)
    assert not find_stored_rows(model, cohort.values, arrays)
    assert manifest["holds_patient_data"] is False


@pytest.mark.parametrize("name", ["svm", "knn", {"model": "naive_bayes", "params": {"kernel": True}}])
def test_manifest_flags_models_that_store_training_rows(name, tmp_path):
    cohort = make_expression_cohort(feature_count=300)
    model, manifest, arrays = fit_and_save(as_frame(cohort), tmp_path, kind="expression", models=[name])
    assert find_stored_rows(model, cohort.values, arrays)
    assert manifest["holds_patient_data"] is True


@pytest.mark.parametrize("name", ["random_forest", "booster"])
def test_tree_thresholds_do_not_store_training_values(name, tmp_path):
    frame = as_frame(make_table_cohort()).assign(dose=lambda frame: frame["dose"] + "0137")[
        ["dose", "subtype"]
    ]
    _, _, arrays = fit_and_save(frame, tmp_path, label="subtype", models=name, encoding={"scale": False})
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    doses = frame.loc[frame["subtype"] != "", "dose"].astype(float)
    is_stored = np.isclose(doses.to_numpy()[:, None], stored, rtol=1e-6, atol=0).any(axis=1)
    assert is_stored.mean() < 0.1  # a midpoint can equal a third patient's value by chance
    assert not any(
        f"{dose:g}" in (tmp_path / "state.json").read_text() for dose in (doses.min(), doses.max())
    )
