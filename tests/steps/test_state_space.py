import numpy as np
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from foldwise.steps.state_space import run_kalman_filter, run_particle_filter

PRIOR_VARIANCE = 2.0
PROCESS_VARIANCE = 0.3
rng = np.random.default_rng(0)
NOISE_VARIANCE = rng.uniform(0.5, 2, (30, 3))
OBSERVED = rng.normal(0, np.sqrt(PROCESS_VARIANCE), NOISE_VARIANCE.shape).cumsum(axis=0) + rng.normal(
    0, np.sqrt(NOISE_VARIANCE)
)


def test_kalman_filter_matches_statsmodels():
    observed = OBSERVED.copy()
    observed[[0, 7, 8], [0, 1, 1]] = np.nan
    reference = KalmanFilter(k_endog=3, k_states=3)
    reference.bind(observed)
    reference["design"] = reference["transition"] = reference["selection"] = np.eye(3)
    reference["state_cov"] = PROCESS_VARIANCE * np.eye(3)
    reference["obs_cov"] = np.dstack([np.diag(step) for step in NOISE_VARIANCE])
    reference.initialize_known(np.zeros(3), PRIOR_VARIANCE * np.eye(3))
    expected = reference.filter()
    means, variances = run_kalman_filter(observed, NOISE_VARIANCE, PRIOR_VARIANCE, PROCESS_VARIANCE)
    assert_allclose(means, expected.filtered_state.T, atol=1e-12)
    assert_allclose(variances, np.diagonal(expected.filtered_state_cov), atol=1e-12)


def test_particle_filter_converges_to_kalman_filter():
    def compute_log_likelihood(step, particles):
        return -((OBSERVED[step] - particles) ** 2) / (2 * NOISE_VARIANCE[step])

    exact = np.array(run_kalman_filter(OBSERVED, NOISE_VARIANCE, PRIOR_VARIANCE, PROCESS_VARIANCE))
    errors = []
    for n_particles in (100, 1000, 10_000):
        estimated = run_particle_filter(
            compute_log_likelihood,
            OBSERVED.shape,
            PRIOR_VARIANCE,
            PROCESS_VARIANCE,
            n_particles,
            np.random.default_rng(1),
        )
        errors.append(np.sqrt(((estimated - exact) ** 2).mean(axis=(1, 2))))
    assert (errors[1] < errors[0] / 2).all()
    assert (errors[2] < errors[1] / 2).all()
    assert (errors[2] < 0.015).all()
