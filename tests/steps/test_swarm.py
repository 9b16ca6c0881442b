import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.core.errors import FoldwiseError
from foldwise.steps.swarm import minimise, update_elephants, update_whales

METHODS = ["hybrid", "eho", "woa", "random"]
TARGET = np.array([3.0, -7.0, 5.5, 1.0, -2.0])
BOUND = np.full(5, 10.0)


def compute_squared_distance(positions):
    return ((positions - TARGET) ** 2).sum(axis=1)


@given(
    budget=st.integers(1, 150),
    population=st.integers(1, 40),
    method=st.sampled_from(METHODS),
    seed=st.integers(0, 99),
)
def test_respects_budget_and_bounds_and_returns_the_minimum(budget, population, method, seed):
    lower, upper = np.array([0.1, -9, 4, 1e-4, -3]), np.array([0.3, -1, 4, 1e3, 3])
    rounds = []

    def record_objective(positions):
        rounds.append(positions.copy())
        return compute_squared_distance(positions)

    result = minimise(
        record_objective, lower, upper, budget=budget, population=population, method=method, seed=seed
    )
    evaluated = np.vstack(rounds)
    assert len(evaluated) == result.evaluation_count == budget
    assert ((lower <= evaluated) & (evaluated <= upper)).all()
    assert (
        result.value
        == compute_squared_distance(evaluated).min()
        == compute_squared_distance(result.position[None])[0]
    )
    assert (
        result.history
        == np.minimum.accumulate([compute_squared_distance(members).min() for members in rounds]).tolist()
    )


def test_hybrid_outperforms_eho_and_random_search_on_shifted_optimum():
    def compute_median_value(method):
        return np.median(
            [
                minimise(compute_squared_distance, -BOUND, BOUND, budget=1500, method=method, seed=seed).value
                for seed in range(5)
            ]
        )

    assert compute_median_value("hybrid") < min(
        0.01, compute_median_value("eho") / 10, compute_median_value("random") / 100
    )


def test_seed_determines_the_result():
    first, repeated, other = (
        minimise(compute_squared_distance, -BOUND, BOUND, budget=90, seed=seed) for seed in (1, 1, 2)
    )
    assert first.history == repeated.history != other.history


def test_result_is_invariant_to_units_of_bounds():
    baseline = minimise(compute_squared_distance, -BOUND, BOUND, budget=200, seed=0)
    rescaled = minimise(
        lambda x: compute_squared_distance(x / 8 - 100),
        8 * (100 - BOUND),
        8 * (100 + BOUND),
        budget=200,
        seed=0,
    )
    np.testing.assert_allclose(rescaled.position / 8 - 100, baseline.position, atol=1e-9)


def test_small_budget_allows_a_second_iteration():
    assert len(minimise(compute_squared_distance, -BOUND, BOUND, budget=6, seed=0).history) == 2


def test_nan_is_never_the_minimum():
    result = minimise(
        lambda x: np.where(x[:, 0] > 0, np.nan, compute_squared_distance(x)),
        -BOUND,
        BOUND,
        budget=200,
        seed=0,
    )
    assert result.position[0] <= 0
    assert np.isfinite(result.value)


def test_elephant_update_moves_toward_matriarch_and_separates_worst():
    clan = np.array([[0.8], [0.0], [-0.4], [0.2]])
    moved, separated = update_elephants(clan, np.random.default_rng(0))
    uniform_draws = np.random.default_rng(0).random(4)
    np.testing.assert_allclose(moved[:3, 0], [0.15, 0.4 * uniform_draws[1], -0.4 + 0.6 * uniform_draws[2]])
    assert separated.tolist() == [3]


def test_final_whale_update_reaches_or_spirals_around_best_position():
    best_position = np.array([0.5, -0.5])
    offsets = (
        update_whales(np.tile([0.4, -0.3], (400, 1)), best_position, 1.0, np.random.default_rng(0))
        - best_position
    )
    assert 0.4 < (offsets == 0).all(axis=1).mean() < 0.6
    np.testing.assert_allclose(offsets[:, 1], 2 * offsets[:, 0], atol=1e-12)
    assert 0.25 < offsets[:, 0].max() <= 0.1 * np.e


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"budget": 0}, "positive integers"),
        ({"population": 2.5}, "positive integers"),
        ({"method": "ants"}, "no search method"),
        ({"lower": 2 * BOUND}, "no lower bound may exceed"),
        ({"upper": np.inf * BOUND}, "finite"),
        ({"upper": [1]}, "each of its dimensions"),
        ({"objective": np.sum}, "one value for each"),
    ],
)
def test_rejects_invalid_arguments(overrides, message):
    with pytest.raises(FoldwiseError, match=message):
        minimise(
            **{"objective": compute_squared_distance, "lower": -BOUND, "upper": BOUND, "budget": 9, "seed": 0}
            | overrides
        )
