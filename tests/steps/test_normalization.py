from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import make_dataset, make_expression_cohort

from foldwise.steps.normalization import DatasetNormalizer, normalize_cohort
from foldwise.steps.pipeline import MedianNormalizer

GENE_COUNT = 1200
GENE_MEANS = np.random.default_rng(0).normal(0, 2, GENE_COUNT)
INTENSITY_OFFSETS = np.repeat([0, 0.5], 15)[:, None]


def make_array_cohort(transform=lambda log_values: log_values + INTENSITY_OFFSETS):
    cohort = make_expression_cohort(class_counts=(15, 15), feature_count=GENE_COUNT)
    return replace(cohort, values=transform(cohort.values / 2 + 6 + GENE_MEANS))


def fit_pipeline(cohort, rows=range(30), **config):
    return DatasetNormalizer(make_dataset(cohort, **config)).fit(np.array(rows))[0].pipeline


def test_offsets_match_deseq_size_factors_on_reference_features():
    cohort = make_array_cohort()
    step = fit_pipeline(cohort).find_step(MedianNormalizer)
    linear = 2 ** cohort.values[:, step.columns]
    factors = np.median(linear / np.exp(np.log(linear).mean(axis=0)), axis=1)
    np.testing.assert_allclose(2 ** step.compute_offsets(cohort.values)[:, 0], factors, rtol=1e-4)


@given(st.floats(-4, 4), st.integers(0, 29))
def test_sample_is_normalized_independently_and_invariant_to_shift(shift, row):
    cohort = make_array_cohort()
    pipeline = fit_pipeline(cohort)
    np.testing.assert_allclose(
        pipeline.transform(cohort.values[[row]] + shift)[0], pipeline.transform(cohort.values)[row]
    )


def test_normalization_depends_only_on_training_rows():
    cohort = make_array_cohort(lambda log_values: log_values + 2 * (np.arange(30) % 5 == 0)[:, None])
    assert fit_pipeline(cohort).find_step(MedianNormalizer)
    assert not fit_pipeline(cohort, np.flatnonzero(np.arange(30) % 5)).find_step(MedianNormalizer)


EXEMPT_TRANSFORMS = {
    "normalised already": lambda log_values: log_values,
    "log ratios": lambda log_values: log_values - log_values.mean(axis=0) + INTENSITY_OFFSETS / 2,
    "betas": lambda log_values: 1 / (1 + np.exp(10 - log_values - INTENSITY_OFFSETS)),
    "copy number": lambda log_values: (
        1.95 + (log_values - log_values.mean(axis=0)) / 4 + INTENSITY_OFFSETS / 4
    ),
}


@pytest.mark.parametrize("name", EXEMPT_TRANSFORMS)
def test_exempt_data_is_not_normalized(name):
    cohort = make_array_cohort(EXEMPT_TRANSFORMS[name])
    np.testing.assert_array_equal(normalize_cohort(make_dataset(cohort)).values, cohort.values)


def test_small_panel_is_not_normalized():
    cohort = make_array_cohort()
    assert not fit_pipeline(
        replace(cohort, values=cohort.values[:, :900], features=cohort.features[:900])
    ).find_step(MedianNormalizer)


def test_paper_study_is_not_normalized():
    assert not fit_pipeline(make_array_cohort(), paper="copd").find_step(MedianNormalizer)
