"""Elephant herding, whale search and their hybrid: a bounded optimiser that scores a population per call.

Positions are scaled to [-1, 1] on every axis. Both parent algorithms are biased toward the origin, which this
maps to the centre of the bounds, in any units. Equation numbers are those of the ResNet-BiLSTM paper.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError, format_names

SearchMethod = Literal["hybrid", "eho", "woa", "random"]

HERDING_FRACTION = {"hybrid": 0.5, "eho": 1.0, "woa": 0.0, "random": 0.0}
CLAN_SIZE = 5
MATRIARCH_COEFFICIENT = 0.5  # beta of equation 4
CENTRE_COEFFICIENT = 1.0  # alpha of equation 5, as the paper's step 1 sets it
MIN_POPULATION = 4
MIN_ROUNDS = 4


@dataclass(frozen=True)
class OptimizationResult:
    """The result of `minimise`.

    Attributes:
        position: The best position, shape (n_dimensions,).
        value: The objective at `position`.
        history: The best value after each iteration.
        evaluation_count: Number of positions evaluated.
    """

    position: Floats
    value: float
    history: list[float]
    evaluation_count: int


def minimise(
    objective: Callable[[Floats], ArrayLike],
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    budget: int,
    population: int = 30,
    method: SearchMethod = "hybrid",
    seed: int | None,
) -> OptimizationResult:
    """Minimise `objective` within box bounds, in exactly `budget` evaluations.

    Args:
        objective: Maps positions (n_members, n_dimensions) to values (n_members,). NaN counts as infinity.
        lower: Lower bounds, shape (n_dimensions,).
        upper: Upper bounds, shape (n_dimensions,).
        budget: Total number of positions to evaluate.
        population: Maximum population size. It is reduced if `budget` would allow too few iterations.
        method: "eho" (elephant herding), "woa" (whale optimisation), their "hybrid", or "random" search.
        seed: Random seed.

    Returns:
        The best position, its value and the convergence history.

    >>> best = minimise(lambda x: ((x - 2) ** 2).sum(axis=1), [0, 0], [5, 5], budget=900, seed=1)
    >>> best.position.round(1).tolist()
    [2.0, 2.0]
    """
    low, high = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    _validate_arguments(low, high, budget, population, method)
    rng = np.random.default_rng(seed)

    def scale_to_bounds(positions: Floats) -> Floats:
        return np.clip(low + (positions + 1) / 2 * (high - low), low, high)

    def score(positions: Floats) -> Floats:
        values = np.asarray(objective(scale_to_bounds(positions)), dtype=float)
        if values.shape != (len(positions),):
            raise FoldwiseError(
                f"The objective must give one value for each of {len(positions)} members, "
                f"but gave an array of shape {values.shape}."
            )
        return np.where(np.isnan(values), np.inf, values)

    population_size = min(population, budget, max(MIN_POPULATION, budget // MIN_ROUNDS))
    positions = rng.uniform(-1, 1, (population_size, len(low)))
    values = score(positions)
    history = [float(values.min())]
    for evaluation_count in range(population_size, budget, population_size):
        ranking = np.argsort(values, kind="stable")
        positions, values = positions[ranking], values[ranking]
        proposals, separated_indices = _propose_positions(positions, method, evaluation_count / budget, rng)
        evaluated = rng.permutation(population_size)[: budget - evaluation_count]
        scores = score(proposals[evaluated])
        accepted = (scores <= values[evaluated]) | np.isin(evaluated, separated_indices)
        positions[evaluated[accepted]] = proposals[evaluated[accepted]]
        values[evaluated[accepted]] = scores[accepted]
        history.append(float(values.min()))
    return OptimizationResult(scale_to_bounds(positions[values.argmin()]), history[-1], history, budget)


def _validate_arguments(low: Floats, high: Floats, budget: int, population: int, method: str) -> None:
    if method not in HERDING_FRACTION:
        raise FoldwiseError(
            f"There is no search method {method!r}. Choose from {format_names(HERDING_FRACTION)}."
        )
    if not all(isinstance(count, int | np.integer) and count >= 1 for count in (budget, population)):
        raise FoldwiseError(
            f"A search's budget and population must be positive integers, not {budget} and {population}."
        )
    if low.ndim != 1 or low.shape != high.shape or not len(low):
        raise FoldwiseError("A search needs one lower and one upper bound for each of its dimensions.")
    if not (np.isfinite([low, high]).all() and (low <= high).all()):
        raise FoldwiseError("A search's bounds must be finite, and no lower bound may exceed its upper one.")


def _propose_positions(
    ranked: Floats, method: SearchMethod, progress: float, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Return each member's next position, and the indices of members that accept it unconditionally."""
    if method == "random":
        return rng.uniform(-1, 1, ranked.shape), np.arange(0)
    elephant_count = int(HERDING_FRACTION[method] * len(ranked))
    elephant_proposals, separated_indices = update_elephants(ranked[:elephant_count], rng)
    whale_proposals = update_whales(ranked[elephant_count:], ranked[0], progress, rng)
    return np.clip(np.concatenate([elephant_proposals, whale_proposals]), -1, 1), separated_indices


def update_elephants(ranked: Floats, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Apply equations 4 to 7. `ranked` is sorted best first, and is assigned to clans round-robin."""
    clan_count = math.ceil(len(ranked) / CLAN_SIZE)
    proposals = np.empty_like(ranked)
    separated_indices = []
    for clan in range(clan_count):
        rows = np.arange(clan, len(ranked), clan_count)
        clan_positions = ranked[rows]
        proposals[rows] = clan_positions + MATRIARCH_COEFFICIENT * (
            clan_positions[0] - clan_positions
        ) * rng.random(clan_positions.shape)
        proposals[rows[0]] = CENTRE_COEFFICIENT * clan_positions.mean(axis=0)
        if len(rows) > 2:  # a smaller clan would be left with no follower
            proposals[rows[-1]] = rng.uniform(-1, 1, ranked.shape[1])
            separated_indices.append(rows[-1])
    return proposals, np.array(separated_indices, dtype=int)


def update_whales(whales: Floats, best_position: Floats, progress: float, rng: np.random.Generator) -> Floats:
    """Apply equations 8 to 14: spiral toward or encircle `best_position`, or explore near a random whale."""
    max_step = 2 * (1 - progress)
    step_size = max_step * rng.uniform(-1, 1, whales.shape)  # lambda
    target_weight = rng.uniform(0, 2, whales.shape)  # sigma
    target = np.where(np.abs(step_size) < 1, best_position, rng.permutation(whales))
    encircling = target - step_size * np.abs(target_weight * target - whales)
    spiral_parameter = rng.uniform(-1, 1, (len(whales), 1))  # delta
    spiralling = best_position + np.abs(best_position - whales) * np.exp(spiral_parameter) * np.cos(
        2 * np.pi * spiral_parameter
    )
    return np.where(rng.random((len(whales), 1)) < 0.5, encircling, spiralling)
