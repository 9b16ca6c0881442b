import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shifted_cohorts import PopulationSimulator

from foldwise.core.cohort import Cohort
from foldwise.data.duplicates import find_shared_samples, group_exact_duplicates


def make_cohort(values, ids, kind="expression"):
    return Cohort(kind, values, [f"f{index}" for index in range(values.shape[1])], pd.DataFrame(index=ids))


def make_ids(prefix, count):
    return [f"{prefix}{number:03}" for number in range(count)]


def make_records(rng, rows):
    return np.column_stack([rng.normal(size=(rows, 5)).round(2), rng.integers(0, 3, (rows, 7))])


@given(st.lists(st.integers(0, 7), min_size=1, max_size=10))
def test_identical_rows_share_a_group_code(rows):
    values = np.random.default_rng(0).normal(size=(8, 200))
    values[::2, 3] = np.nan
    values = np.vstack([values, values[rows[:9]]])
    assert group_exact_duplicates(values).tolist() == [*range(8), *rows[:9]]


def test_grouping_ignores_sign_of_zero_and_nan():
    values = np.random.default_rng(0).normal(size=(5, 20))
    values[4] = values[0]
    values[0, :2], values[4, :2] = (0.0, np.nan), (-0.0, -np.nan)
    assert group_exact_duplicates(values).tolist() == [0, 1, 2, 3, 0]


@pytest.mark.parametrize("columns", [1, 4, 12])
def test_chance_matches_of_discrete_rows_are_not_grouped(columns):
    values = np.random.default_rng(0).integers(0, 3, (5000, columns)).astype(float)
    assert len(np.unique(values, axis=0)) < 5000
    assert group_exact_duplicates(values).tolist() == list(range(5000))


def test_empty_rows_and_modal_rows_are_not_grouped():
    rng = np.random.default_rng(0)
    symptoms = (rng.random((300, 80)) < 0.8) * (np.arange(300)[:, None] >= 100).astype(float)
    symptoms[-3:] = np.nan
    assert group_exact_duplicates(symptoms).max() == 299


def test_duplicated_table_is_grouped_row_by_row():
    values = make_records(np.random.default_rng(0), 1000)
    assert group_exact_duplicates(np.vstack([values, values])).tolist() == 2 * list(range(1000))


RENORMALISATIONS = {
    "as is": lambda values, rng: values,
    "rounded": lambda values, rng: values.round(1),
    "linear": lambda values, rng: 2**values * rng.uniform(1, 3, (len(values), 1)),
    "by gene": lambda values, rng: (values - values.mean(axis=0)) / values.std(axis=0),
    "by another method": lambda values, rng: (
        0.8 * values + rng.normal(0, 0.7, 2000) + rng.normal(0, 0.1, values.shape)
    ),
}


@pytest.mark.parametrize("method", RENORMALISATIONS)
def test_renormalised_arrays_are_detected_under_new_ids(method):
    population = PopulationSimulator(0)
    training_values, new_values = population.simulate_cohort(15)[0], population.simulate_cohort(10)[0]
    new_values[[2, 11, 12]] = training_values[[5, 20, 29]]
    new_values = RENORMALISATIONS[method](new_values, population.rng)
    new_values[:, ::3] = np.nan
    shared = find_shared_samples(
        make_cohort(training_values, make_ids("old", 30)), make_ids("new", 20), new_values
    )
    assert {name: reason[-6:] for name, reason in shared.items()} == {
        "new002": "old005",
        "new011": "old020",
        "new012": "old029",
    }


def test_single_rescaled_array_is_detected():
    training_values = PopulationSimulator(0).simulate_cohort(15)[0]
    assert list(
        find_shared_samples(
            make_cohort(training_values, make_ids("old", 30)), ["x"], 1.1 * training_values[[7]] + 2
        )
    ) == ["x"]


@pytest.mark.parametrize("prefix", ["", "S", "control_"])
def test_colliding_serial_ids_are_not_shared_samples(prefix):
    for seed in range(5):
        population = PopulationSimulator(seed, 3, effect=3, gene_count=500)
        training_values, new_values = (
            population.simulate_cohort(8)[0],
            population.simulate_cohort(8, shift=seed % 2)[0],
        )
        assert (
            find_shared_samples(
                make_cohort(training_values, make_ids(prefix, 24)), make_ids(prefix, 24), new_values
            )
            == {}
        )


def test_accession_ids_match_regardless_of_values():
    training_values, new_values = (
        PopulationSimulator(seed, gene_count=500).simulate_cohort(5)[0] for seed in (0, 1)
    )
    training = make_cohort(training_values, ["GSM1001", "TCGA-A1-A0SB", *make_ids("S", 8)])
    ids = ["gsm1001_liver.CEL", "TCGA-A1-A0SB", "GSM10011", *make_ids("S", 7)]
    assert list(find_shared_samples(training, ids, new_values)) == ids[:2]


def test_serial_ids_match_when_values_are_similar():
    rng = np.random.default_rng(0)
    training_values = rng.normal(size=(200, 12))
    remeasured = training_values[:20] + rng.normal(0, 0.4, (20, 12))
    assert list(
        find_shared_samples(
            make_cohort(training_values, make_ids("P", 200), "table"), make_ids("P", 20), remeasured
        )
    ) == make_ids("P", 20)


def test_edited_copies_are_distinguished_from_chance_matches():
    rng = np.random.default_rng(0)
    training_values, new_values = make_records(rng, 2000), make_records(rng, 500)
    new_values[:2] = training_values[[10, 20]]
    new_values[1, 7] += 1
    assert list(
        find_shared_samples(
            make_cohort(training_values, make_ids("a", 2000), "table"), make_ids("b", 500), new_values
        )
    ) == [
        "b000",
        "b001",
    ]
    assert (
        find_shared_samples(
            make_cohort(training_values[:, 7:], make_ids("a", 2000), "table"),
            make_ids("a", 500),
            new_values[:, 7:],
        )
        == {}
    )


@pytest.mark.parametrize("kind", ["table", "expression", "counts"])
@pytest.mark.parametrize("shape", [(2, 1), (3, 150), (8, 4)])
def test_tiny_or_empty_cohorts_have_no_shared_samples(kind, shape):
    training_values, new_values = np.random.default_rng(0).normal(size=(2, *shape))
    for values in (new_values, new_values[:1], new_values * np.nan):
        assert (
            find_shared_samples(
                make_cohort(training_values, make_ids("a", len(training_values)), kind),
                make_ids("b", len(values)),
                values,
            )
            == {}
        )
