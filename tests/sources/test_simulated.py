import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif

from foldwise.core.errors import FoldwiseError
from foldwise.sources.simulated import simulate
from foldwise.steps.columns import TableSchema

LABELS = ["Genetic Disorder", "Disorder Subclass"]


@pytest.fixture(scope="module", params=[("genomes", None), ("expression", 50), ("noise", 1)], ids=str)
def small_simulation(request):
    """The simulation's name, its feature count, and its cohort of 40 rows for seed 1."""
    name, feature_count = request.param
    return name, feature_count, simulate(name, 1, 40, feature_count)


def test_seed_determines_the_cohort(small_simulation):
    name, feature_count, cohort = small_simulation
    same_seed, other_seed = (simulate(name, seed, 40, feature_count) for seed in (1, 2))
    assert cohort.samples.equals(same_seed.samples)
    assert np.array_equal(cohort.values, same_seed.values)
    assert not cohort.samples.equals(other_seed.samples)


def test_origin_marks_the_cohort_as_simulated(small_simulation):
    name, _, cohort = small_simulation
    assert cohort.origin == {"source": f"simulated {name}", "simulated": True, "checksums": {}}


def test_cohort_has_the_requested_number_of_distinct_samples(small_simulation):
    _, _, cohort = small_simulation
    assert cohort.values.shape == (40, len(cohort.features))
    assert cohort.samples.index.is_unique


def test_expression_defaults_match_the_copd_study():
    cohort = simulate("expression")
    assert cohort.values.shape == (135, 54_675)
    assert cohort.samples["label"].value_counts().to_dict() == {"non-smoker": 53, "smoker": 59, "COPD": 23}
    assert 0 < np.quantile(cohort.values, 0.001) < np.quantile(cohort.values, 0.999) < 16


@pytest.fixture(scope="module", params=[0, 1])
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def expression(seed):
    return simulate("expression", seed, 600, 2000)


@pytest.fixture(scope="module")
def noise(seed):
    return simulate("noise", seed, 600, 2000)


def test_only_planted_genes_carry_signal(expression):
    is_planted = np.array([expression.symbols[name].startswith("PLANTED") for name in expression.features])
    p_values = f_classif(expression.values, expression.samples["label"])[1]
    assert is_planted.sum() == 120
    assert (p_values[is_planted] < 1e-3).mean() > 0.9
    assert p_values[~is_planted].min() > 1e-6


def test_planted_genes_are_independent_of_the_seed(expression):
    assert expression.symbols == simulate("expression", 9, 10, 2000).symbols


def test_noise_has_no_class_signal(noise):
    assert f_classif(noise.values, noise.samples["label"])[1].min() > 1e-6


def test_noise_has_correlated_genes(noise):
    assert np.triu(np.corrcoef(noise.values[:, :200].T), 1).max() > 0.4


def test_genomes_labels_are_hierarchical_and_partly_missing():
    labels = simulate("genomes").samples[LABELS]
    label_counts = (labels != "").sum(axis=1)
    assert len(labels) == 3000
    assert 0.14 < (label_counts == 1).mean() < 0.2
    assert labels[label_counts == 2].drop_duplicates().groupby(LABELS[0]).size().tolist() == [3, 3, 3]


@pytest.fixture(scope="module")
def genomes_tables(real_data):
    """The simulated table and the real one, with equal row counts."""
    path = real_data / "genomes" / "train_genetic_disorders.csv"
    real = pd.read_csv(path, dtype=str, keep_default_na=False, index_col=0).drop("")
    return simulate("genomes", rows=len(real)).samples, real


def test_genomes_has_no_real_patient_id(genomes_tables):
    simulated, real = genomes_tables
    assert simulated.index.intersection(real.index).empty


def test_genomes_matches_real_columns_and_distributions(genomes_tables):
    simulated, real = genomes_tables
    assert [simulated.index.name, *simulated] == [real.index.name, *real]
    assert ((simulated == "").mean() - (real == "").mean()).abs().max() < 0.015
    for name in real.columns[real.nunique() < 20]:
        frequencies = [table[name].value_counts(normalize=True) for table in (simulated, real)]
        assert (frequencies[0] - frequencies[1]).abs().max(skipna=False) < 0.03, name
    types = [[column["type"] for column in TableSchema().fit(table).columns_] for table in (simulated, real)]
    assert types[0] == types[1]
    symptoms = [
        table.filter(like="Symptom").eq("1").groupby(table[LABELS[1]]).mean() for table in (simulated, real)
    ]
    assert (symptoms[0] - symptoms[1]).abs().mean(axis=None) < 0.03


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("genome",), "Did you mean 'genomes'"),
        (("noise", 0, 0), "rows, not 0"),
        (("noise", 0, 1_000_000), "values, not"),
        (("genomes", 0, 50, 9), "fixed columns"),
    ],
)
def test_invalid_argument_error_names_the_cause(arguments, message):
    with pytest.raises(FoldwiseError, match=message):
        simulate(*arguments)
