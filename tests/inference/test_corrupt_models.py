"""A damaged model gets a short error, never a traceback, a crash or a hang."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import as_frame, make_expression_cohort

from foldwise import FoldwiseError, evaluate, load
from foldwise.core.files import compute_checksum

SAVED_DIRECTORY = Path(__file__).with_name("saved")
SMALL_MODELS = [f"format-{number}-{name}" for number in (1, 2) for name in ("counts", "hierarchy", "chain")]
REPLACEMENT_VALUES = [None, -1, 0, 2, 10**9, 0.5, "a0", "a1", "trees", True, [], {}, [[]], {"tag": "linear"}]


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    """Saved models by name. `mixed` contains every predictor type that is fast to run."""
    directory = tmp_path_factory.mktemp("mixed")
    frame = as_frame(make_expression_cohort(feature_count=40, run=[1, 2] * 15))
    models = ["logistic", "svm", "naive_bayes", "knn", "mlp", "decision_tree"]
    models += [{"model": name, "params": {"n_estimators": 2}} for name in ("gbm", "xgboost")]
    keys = {"kind": "expression", "batch": "run", "evaluation": {"holdout": 0.2, "inner_folds": 0}}
    evaluate(data=frame, label="label", models=models, features={"top": 6}, **keys).model.save(directory)
    frame.iloc[::4].to_csv(directory / "new.csv")
    return {name: SAVED_DIRECTORY / name for name in SMALL_MODELS} | {"mixed": directory}


def copy_model(original, tmp_path_factory):
    return Path(shutil.copytree(original, tmp_path_factory.mktemp("damaged"), dirs_exist_ok=True))


def update_checksums(directory):
    """Recompute the manifest's checksums, so that loading reaches the structural validation."""
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["checksums"] = {
        name: compute_checksum(directory / name) for name in ("state.json", "arrays.npz")
    }
    (directory / "manifest.json").write_text(json.dumps(manifest))


def assert_refused(directory, message):
    with pytest.raises(FoldwiseError, match=message) as refusal:
        load(directory)
    assert len(str(refusal.value)) < 400 + len(str(directory))


def assert_refused_or_predicts(directory):
    with suppress(FoldwiseError), np.errstate(all="ignore"):
        assert len(load(directory).predict(directory / "new.csv")) == 8


@given(st.sampled_from(["state.json", "arrays.npz"]), st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_changed_byte_or_truncation_is_detected(
    model_directories, tmp_path_factory, name, relative_offset, xor_mask
):
    file = copy_model(model_directories["mixed"], tmp_path_factory) / name
    content = bytearray(file.read_bytes())
    offset = int(relative_offset * len(content))
    content[offset] ^= xor_mask
    file.write_bytes(content if xor_mask else content[:offset])
    assert_refused(file.parent, "is damaged")


@settings(max_examples=200)
@given(st.sampled_from([*SMALL_MODELS, "mixed", "mixed"]), st.integers(0, 10**6))
def test_mutated_array_raises_only_foldwise_error(model_directories, tmp_path_factory, name, seed):
    directory = copy_model(model_directories[name], tmp_path_factory)
    rng = np.random.default_rng(seed)
    with np.load(directory / "arrays.npz") as file:
        arrays = dict(file)
    key = rng.choice([key for key in arrays if arrays[key].size])
    array = arrays[key]
    one_element_changed = array.copy()
    one_element_changed.flat[rng.integers(array.size)] = rng.choice([-(10**9), -7, -1, 0, 1, 50, 10**9])
    mutations = [
        one_element_changed,
        one_element_changed,
        one_element_changed,
        array[:-1],
        array[:0],
        array[..., 1:],
        array[None],
        array.T,
        array[::-1],
    ]
    mutations += [array.astype(dtype) for dtype in (float, int, str)] + [array * np.nan, np.zeros_like(array)]
    np.savez(directory / "arrays.npz", **arrays | {key: mutations[rng.integers(len(mutations))]})
    update_checksums(directory)
    assert_refused_or_predicts(directory)


def iter_entries(node):
    if not isinstance(node, dict | list):
        return
    keys = node if isinstance(node, dict) else range(min(len(node), 9))
    for key in keys:
        yield node, key
        yield from iter_entries(node[key])


@settings(max_examples=200)
@given(st.sampled_from([*SMALL_MODELS, "mixed", "mixed"]), st.integers(0, 10**6))
def test_mutated_state_raises_only_foldwise_error(model_directories, tmp_path_factory, name, seed):
    directory = copy_model(model_directories[name], tmp_path_factory)
    rng = np.random.default_rng(seed)
    state = json.loads((directory / "state.json").read_text())
    entries = list(iter_entries(state))
    node, key = entries[rng.integers(len(entries))]
    node[key] = REPLACEMENT_VALUES[rng.integers(len(REPLACEMENT_VALUES))]
    if rng.random() < 0.2:
        del node[key]
    (directory / "state.json").write_text(json.dumps(state))
    update_checksums(directory)
    assert_refused_or_predicts(directory)


@pytest.mark.parametrize("name", ["format-1-chain", "format-2-chain"])
@pytest.mark.parametrize("index", [10**9, -(10**9)])
def test_out_of_range_tree_index_is_refused(tmp_path_factory, name, index):
    directory = copy_model(SAVED_DIRECTORY / name, tmp_path_factory)
    with np.load(directory / "arrays.npz") as file:
        arrays = dict(file)
    for key in [key for key, array in arrays.items() if array.dtype == np.int32][:2]:  # features, then links
        np.savez(directory / "arrays.npz", **arrays | {key: np.append(np.int32(index), arrays[key][1:])})
        update_checksums(directory)
        assert_refused(directory, "out of range")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", json.dumps({"format": 99}), "Upgrade foldwise"),
        ("manifest.json", "[]", "is damaged"),
        ("arrays.npz", "PK\x03\x04 cut off", "is damaged"),
        ("state.json", "[" * 10**5, "is damaged"),
        ("state.json", json.dumps({"class": "subprocess.Popen", "state": {}}), "no part of a foldwise model"),
    ],
    ids=range(5),
)
def test_invalid_file_content_is_refused(tmp_path_factory, name, content, message):
    directory = copy_model(SAVED_DIRECTORY / "format-1-counts", tmp_path_factory)
    (directory / name).write_text(content)
    assert_refused(directory, message)
