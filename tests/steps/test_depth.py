import numpy as np
import pytest
from measurement_flaws import (
    MARKER_COUNT,
    MEASUREMENT_FLAWS,
    simulate_missing_expression,
    simulate_sparse_taxa,
    simulate_unequal_depth,
)
from studies import make_dataset

from foldwise.core.cohort import Cohort
from foldwise.steps.depth import DepthFilter
from foldwise.steps.normalization import normalize_cohort

RNG = np.random.default_rng


def build_dataset(frame, kind="expression", **config):
    values = frame.drop(columns="label")
    origin = {"source": "simulated", "checksums": {}}
    cohort = Cohort(kind, values.to_numpy(float), list(values), frame[["label"]], origin=origin)
    return make_dataset(cohort, **config)


def fit_masks(frame, **config):
    return DepthFilter(build_dataset(frame, **config)).fit(np.arange(len(frame)))


@pytest.mark.parametrize(
    "name", [name for name in MEASUREMENT_FLAWS if name.startswith(("depth", "censored"))]
)
def test_low_features_are_masked_and_markers_are_kept(name):
    simulate, config = MEASUREMENT_FLAWS[name]
    masks = fit_masks(simulate(RNG(0), True), **config)
    assert 0.3 < masks.near_limit.mean() < 0.85
    assert not masks.sparse_or_near_limit[:MARKER_COUNT].any()


@pytest.mark.parametrize("scale", ["counts", "voom", "cpm", "log_tpm"])
def test_equal_depth_masks_nothing(scale):
    frame = simulate_unequal_depth(RNG(0), True, scale, depth_ratio=1)
    assert fit_masks(frame, kind="counts" if scale == "counts" else "expression") is None


@pytest.mark.parametrize("scale", ["counts", "voom", "cpm", "log_tpm"])
def test_failed_library_removes_few_further_genes(scale):
    def count_informative_genes(failed_count):
        frame = simulate_unequal_depth(RNG(0), False, scale, failed_count=failed_count)
        values = normalize_cohort(
            build_dataset(frame, "counts" if scale == "counts" else "expression")
        ).values
        return np.count_nonzero(values[1:].std(axis=0) > 0.2)

    assert count_informative_genes(1) > 0.9 * count_informative_genes(0)


def test_missingness_that_is_independent_of_the_level_masks_nothing():
    assert fit_masks(simulate_missing_expression(RNG(0), False)) is None


def test_constant_array_floor_masks_nothing():
    frame = simulate_unequal_depth(RNG(0), False)
    is_case = (frame["label"] == "case").to_numpy()[:, None]
    logs = RNG(1).normal(6, 0.7, 4000) + RNG(2).normal(0, 0.8, (60, 4000)) - 0.4 * is_case
    frame = frame.astype(dict.fromkeys(frame.columns[:-1], float))
    frame.iloc[:, :-1] = np.maximum(logs, 5)
    assert fit_masks(frame, scale="log2") is None


@pytest.mark.parametrize("config", [{"normalise": False}, {"paper": "copd"}])
def test_config_disables_the_filter(config):
    assert fit_masks(simulate_unequal_depth(RNG(0), False), kind="counts", **config) is None


@pytest.mark.parametrize(("depth_ratio", "min_count"), [(1, 6), (4, 5)])
def test_sparse_markers_pass_the_count_filter(depth_ratio, min_count):
    data = build_dataset(simulate_sparse_taxa(RNG(0), True, depth_ratio=depth_ratio), "counts")
    assert len({f"GENE{index}" for index in range(6)} & set(normalize_cohort(data).features)) >= min_count


def test_log_cpm_around_zero_is_not_read_as_log_ratios():
    frame = simulate_unequal_depth(RNG(0), False, "voom")
    frame.iloc[:, :-1] -= 3
    assert build_dataset(frame).scale == "log2"
