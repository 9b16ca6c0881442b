import numpy as np
import pandas as pd
import pytest
from reference_r import run_r

from foldwise.core.settings import CleaningConfig
from foldwise.data.confounders import ConfounderEncoder, parse_confounder
from foldwise.steps.confounders import fit_confounder_adjustment


def fit_encoder(texts):
    texts = pd.Series(texts, name="column")
    cleaning = CleaningConfig(labels=("label",))
    return ConfounderEncoder.from_column("column", parse_confounder(texts), np.arange(len(texts)), cleaning)


def test_adjustment_matches_limma_up_to_a_constant():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=30)
    batches = rng.integers(3, size=30)
    quality = rng.normal(7, 1, 30) - classes
    values = rng.normal(size=(30, 8)) + (classes + 2 * batches + quality)[:, None]
    script = """classes <- model.matrix(~ samples[[1]])
    batch <- factor(samples[[2]])
    result <- t(removeBatchEffect(t(values), batch, covariates = samples[[3]], design = classes))"""
    samples = np.column_stack([classes, batches, quality])
    expected = run_r(script, ["limma"], values=values, samples=samples).to_numpy()
    terms = np.column_stack([np.eye(3)[batches], quality])
    step = fit_confounder_adjustment(values, classes, terms, np.arange(30), shrinkage=0)
    actual = step.transform(values, terms)
    np.testing.assert_allclose(actual - actual.mean(axis=0), expected - expected.mean(axis=0), atol=1e-10)


def test_coefficients_are_zero_when_batch_is_confounded_with_class():
    classes = np.repeat([0, 1], 10)
    values = np.random.default_rng(0).normal(size=(20, 4)) + 3 * classes[:, None]
    step = fit_confounder_adjustment(values, classes, np.eye(2)[classes], np.arange(20))
    np.testing.assert_allclose(step.coefficients, 0, atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_adjustment_does_not_depend_on_the_unit_of_a_confounder(seed):
    rng = np.random.default_rng(seed)
    classes = np.arange(40) % 2
    terms = rng.normal(size=(40, 2))
    values = rng.normal(size=(40, 6)) + terms @ rng.normal(size=(2, 6))
    rescaled = terms * rng.lognormal(0, 3, 2) + rng.normal(0, 100, 2)
    first, second = (
        fit_confounder_adjustment(values, classes, unit, np.arange(40)).transform(values, unit)
        for unit in (terms, rescaled)
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_unknown_and_extreme_terms_leave_a_sample_unchanged():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(40, 1))
    values = rng.normal(size=(40, 6)) + terms
    step = fit_confounder_adjustment(values, np.arange(40) % 2, terms, np.arange(40))
    np.testing.assert_array_equal(step.transform(values[:2], np.array([[np.nan], [999]])), values[:2])
    assert (step.transform(values[:1], np.array([[2.0]])) < values[:1] - 1).all()


def test_number_known_for_two_patients_is_not_stored():
    values = np.random.default_rng(0).normal(size=(20, 4))
    terms = np.array([[6.3], [8.9], *[[np.nan]] * 18])
    step = fit_confounder_adjustment(values, np.arange(20) % 2, terms, np.arange(20))
    assert not np.concatenate([step.means, step.coefficients[0]]).any()


def test_single_patient_level_gets_no_indicator():
    encoder = fit_encoder(["a", "b"] * 10 + ["c"])
    assert encoder.levels == ["a", "b"]
    np.testing.assert_array_equal(encoder.encode(pd.Series(["B", "c"])), [[0, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(
    "texts",
    [
        [f"{day}" for day in range(10, 20)],
        [f"{day},0 h" for day in range(10, 20)],
        [f"1,000,0{day}" for day in range(10, 20)],
        [f"2020-03-{day}" for day in range(10, 20)],
        [f"{day}/03/2020" for day in range(10, 20)],
        [f"03/{day}/2020" for day in range(10, 20)],
        [f"{day} Mar 2020" for day in range(10, 20)],
    ],
)
def test_numbers_and_dates_are_read_in_any_spelling(texts):
    terms = fit_encoder(texts).encode(pd.Series(texts))
    np.testing.assert_allclose(np.diff(terms[:, 0]), np.ones(9))
