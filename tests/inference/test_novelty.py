import numpy as np
import pytest
from reloading import reload_component
from shifted_cohorts import PopulationSimulator
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise.inference.novelty import fit_novelty_detector


def fit_detector(values):
    return fit_novelty_detector(values, np.arange(values.shape[1]), np.arange(len(values)))


def fit_on_selected_features(seed, effect, class_counts=(13, 12), top=200):
    population = PopulationSimulator(seed, effect=effect, gene_count=10_000)
    values, classes = population.simulate_cohort(class_counts)
    transform = make_pipeline(SelectKBest(k=top), StandardScaler()).fit(values, classes).transform
    return population, transform, fit_detector(transform(values))


@pytest.mark.parametrize(
    ("effect", "class_counts", "top"), [(0, (13, 12), 200), (2, (13, 12), 200), (2, (22, 3), 10)]
)
def test_false_positive_rate_is_low_after_feature_selection(effect, class_counts, top):
    flagged_fractions = []
    for seed in range(6):
        population, transform, detector = fit_on_selected_features(seed, effect, class_counts, top)
        flagged_fractions.append(
            detector.flag_novel_samples(
                transform(population.simulate_cohort(2 * np.array(class_counts))[0])
            ).mean()
        )
    assert np.mean(flagged_fractions) < 0.02


def test_shifted_and_permuted_samples_are_flagged():
    population, transform, detector = fit_on_selected_features(0, effect=2)
    assert detector.flag_novel_samples(transform(population.simulate_cohort(10, shift=3)[0])).all()
    assert detector.flag_novel_samples(
        transform(population.rng.permuted(population.simulate_cohort(10)[0], axis=1))
    ).all()


def test_atypical_combination_of_typical_values_is_flagged():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 1)) + 0.2 * rng.normal(size=(300, 20))
    detector = fit_detector(values)
    assert detector.flag_novel_samples(np.array([np.ones(20), np.tile([1, -1], 10)])).tolist() == [
        False,
        True,
    ]


def test_shifted_column_is_flagged_but_rare_category_is_not():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=(4000, 5)), rng.random((4000, 10)) < 0.004, np.ones(4000)])
    table = StandardScaler().fit(table[:2000]).transform(table)
    detector = reload_component(fit_detector(table[:2000]), 16)
    assert detector.flag_novel_samples(table[2000:]).mean() < 0.01
    table[:, 0] += 12
    assert detector.flag_novel_samples(table[2000:]).all()


@pytest.mark.parametrize("shape", [(2, 1), (3, 50), (40, 1), (6, 2)])
def test_detector_fits_tiny_training_sets(shape):
    values = np.random.default_rng(0).normal(size=shape)
    detector = fit_detector(values)
    assert not detector.flag_novel_samples(values).any()
    assert detector.flag_novel_samples(values + 1e4).all()
