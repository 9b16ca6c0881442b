"""Models that users have saved must keep giving the same predictions.

Each directory under saved/ was written by the release that it is named for, from simulated data, and is
never rewritten. For a new format, add its directories by running this file: `PYTHONPATH=tests python FILE`.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import as_frame, make_counts_cohort, make_expression_cohort, make_table_cohort, write_cohort_csv

from foldwise import load
from foldwise.api import evaluate
from foldwise.core.storage import Serializable
from foldwise.inference.persistence import FORMAT_VERSION
from foldwise.models.registry import MODELS
from foldwise.tsv import read_tsv, write_tsv

SAVED_DIRECTORY = Path(__file__).with_name("saved")
NETWORK_PARAMS = {"max_epochs": 3, "width": 1}
TREE_PARAMS = {"n_estimators": 3}
SMALL_MODEL_PARAMS = {
    "resnet_bilstm": NETWORK_PARAMS | {"stack": 2},
    **dict.fromkeys(["cnn", "alexnet"], NETWORK_PARAMS),
    **dict.fromkeys(["random_forest", "extra_trees", "gbm", "xgboost"], TREE_PARAMS),
    "mlp": {"hidden_layer_sizes": 4},
}
MODEL_VARIANTS = [
    {"model": "svm", "name": "low_rank", "params": {"exact_rows": 10, "n_components": 5}},
    {"model": "naive_bayes", "name": "kernel", "params": {"kernel": True}},
]


def predict_new_samples(directory):
    return load(directory).predict(directory / "new.csv").reset_index(names="sample")


@pytest.mark.parametrize("directory", sorted(SAVED_DIRECTORY.iterdir()), ids=lambda directory: directory.name)
def test_saved_model_keeps_its_predictions_after_load_and_resave(directory, tmp_path):
    expected = read_tsv(directory / "answers.tsv")
    load(directory).save(tmp_path)
    (tmp_path / "new.csv").write_bytes((directory / "new.csv").read_bytes())
    for model_directory in (directory, tmp_path):
        pd.testing.assert_frame_equal(
            predict_new_samples(model_directory)[list(expected)], expected, atol=1e-5
        )


def test_current_format_stores_no_module_path():
    for state in SAVED_DIRECTORY.glob(f"format-{FORMAT_VERSION}-*/state.json"):
        assert "foldwise." not in state.read_text()


def test_current_format_examples_cover_every_tag():
    """With every tag, so that none can change unnoticed."""

    def collect_tags(struct_type):
        """Base classes without fields are never stored."""
        class_tags = {struct_type.__struct_config__.tag} if struct_type.__struct_fields__ else set()
        return class_tags.union(*map(collect_tags, struct_type.__subclasses__()))

    states = "".join(
        file.read_text() for file in SAVED_DIRECTORY.glob(f"format-{FORMAT_VERSION}-*/state.json")
    )
    assert collect_tags(Serializable) <= set(re.findall(r'"tag":"(\w+)"', states))


@pytest.mark.parametrize(
    "directory", sorted(SAVED_DIRECTORY.glob(f"format-{FORMAT_VERSION}-*")), ids=lambda path: path.name
)
def test_writer_reproduces_the_snapshot_of_the_current_format(directory, tmp_path):
    load(directory).save(tmp_path)
    assert (tmp_path / "state.json").read_bytes() == (directory / "state.json").read_bytes()
    actual_manifest, expected_manifest = (
        json.loads((path / "manifest.json").read_text()) for path in (tmp_path, directory)
    )
    assert actual_manifest | {"checksums": None} == expected_manifest | {"checksums": None}
    with np.load(tmp_path / "arrays.npz") as actual, np.load(directory / "arrays.npz") as expected:
        np.testing.assert_equal(dict(actual), dict(expected), strict=True)


def write_examples():
    all_models = [
        {"model": name, "params": SMALL_MODEL_PARAMS.get(name, {})} for name in MODELS
    ] + MODEL_VARIANTS
    two_label_config = {
        "label": ["type", "subtype"],
        "keep": "dose",
        "models": "logistic",
        "features": {"method": "none"},
    }
    small_config = {"models": "logistic", "features": {"top": 6}}
    offset_cohort = make_expression_cohort(feature_count=1000)
    offset_cohort.values[:] = (offset_cohort.values + np.arange(30)[:, None] % 3).round(1)
    profile_cohort = make_expression_cohort(feature_count=240)
    profile_cohort.values[:] = (profile_cohort.values + np.linspace(0, 12, 240)).round(1)
    studies = {
        "every-model": (
            make_expression_cohort(feature_count=40, run=[1, 2] * 15),
            {"label": "label", "batch": "run", "models": all_models, "features": {"top": 6}},
            0,
        ),
        "counts": (
            make_counts_cohort(feature_count=40),
            {"label": "label", "kind": "counts", "models": "logistic"},
            2,
        ),
        "log-counts": (
            make_counts_cohort(feature_count=40),
            {"label": "label", "kind": "counts", "normalise": False, "models": "logistic"},
            0,
        ),
        "brightness": (offset_cohort, {"label": "label", **small_config}, 0),
        "gene-profile": (profile_cohort, {"label": "label", **small_config}, 0),
        "portable": (
            make_expression_cohort(feature_count=160, run=[1, 2] * 15),
            {"label": "label", "batch": "run", "clinical": "run", **small_config},
            2,
        ),
        "hierarchy": (make_table_cohort(), two_label_config, 2),
        "chain": (make_table_cohort(40), two_label_config | {"two_level": "chain", "etrf": True}, 2),
    }
    for name, (cohort, keys, inner_folds) in studies.items():
        directory = SAVED_DIRECTORY / f"format-{FORMAT_VERSION}-{name}"
        evaluation = {"holdout": 0.2, "inner_folds": inner_folds}
        data = as_frame(cohort)
        model = evaluate(data=data, evaluation=evaluation, **{"kind": cohort.kind} | keys).model
        model.save(directory)
        write_cohort_csv(cohort.take(range(0, 30, 4)), directory / "new.csv")
        write_tsv(predict_new_samples(directory), directory / "answers.tsv")


if __name__ == "__main__":
    write_examples()
