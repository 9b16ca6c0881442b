"""Two filters for states that follow a random walk, one independent state per column."""

from collections.abc import Callable

import numpy as np

from foldwise.core.arrays import Floats


def run_kalman_filter(
    observations: Floats, noise_variance: Floats, prior_variance: float, process_variance: float
) -> tuple[Floats, Floats]:
    """Return the filtered state means and variances, each of shape (n_steps, n_columns).

    Args:
        observations: The state plus noise, shape (n_steps, n_columns). NaN marks a missing observation.
        noise_variance: Observation noise variance, shape (n_steps, n_columns).
        prior_variance: Variance of the initial state, whose mean is 0.
        process_variance: Variance added to the state after each step.
    """
    means, variances = np.empty((2, *observations.shape))
    mean = np.zeros(observations.shape[1])
    variance = np.full(observations.shape[1], prior_variance)
    for step, observation in enumerate(observations):
        gain = np.where(np.isnan(observation), 0, variance / (variance + noise_variance[step]))
        means[step] = mean = mean + gain * np.nan_to_num(observation - mean)
        variances[step] = (1 - gain) * variance
        variance = variances[step] + process_variance
    return means, variances


def run_particle_filter(
    log_likelihood: Callable[[int, Floats], Floats],
    shape: tuple[int, int],
    prior_variance: float,
    process_variance: float,
    n_particles: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the state means and variances of a bootstrap filter, each of `shape` (n_steps, n_columns).

    `log_likelihood(step, particles)` takes and returns arrays of shape (n_particles, n_columns). The variance
    parameters are those of `run_kalman_filter`.
    """
    means, variances = np.empty((2, *shape))
    particles = rng.normal(0, np.sqrt(prior_variance), (n_particles, shape[1]))
    for step in range(shape[0]):
        log_weights = log_likelihood(step, particles)
        weights = np.exp(log_weights - log_weights.max(axis=0))
        weights /= weights.sum(axis=0)
        means[step] = (weights * particles).sum(axis=0)
        variances[step] = (weights * (particles - means[step]) ** 2).sum(axis=0)
        particles = _resample_particles(particles, weights, rng) + rng.normal(
            0, np.sqrt(process_variance), particles.shape
        )
    return means, variances


def _resample_particles(particles: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Systematic resampling within each column."""
    n_particles, n_columns = particles.shape
    cumulative_counts = np.floor(n_particles * weights.cumsum(axis=0) + rng.random(n_columns)).astype(np.intp)
    cumulative_counts[-1] = n_particles  # guards against rounding error in the cumulative sum
    copy_counts = np.diff(np.minimum(cumulative_counts, n_particles), axis=0, prepend=0)
    return np.repeat(particles.T.ravel(), copy_counts.T.ravel()).reshape(n_columns, n_particles).T
