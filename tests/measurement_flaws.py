"""Simulated studies in which missingness, depth or the overall level is associated with the label.

Each generator takes `(rng, signal)` and returns a DataFrame with a `label` column. With `signal` false, the
classes differ only in how they were measured. Calls with equal `feature_seed` share their features, as the
cohorts of one study do. `MEASUREMENT_FLAWS` pairs each generator with its config.
"""

from functools import partial

import numpy as np
import pandas as pd

MARKER_COUNT = 20
REFERENCE_FEATURES = [f"GENE{index}" for index in range(5)]


def _simulate_labels(rng, sample_count):
    return rng.permutation(np.arange(sample_count) % 2 == 1)


def _build_frame(values, is_case):
    frame = pd.DataFrame(values, [f"sx{row:04d}" for row in range(len(is_case))]).add_prefix("GENE")
    return frame.assign(label=np.where(is_case, "case", "control"))


def _compute_log_effects(is_case, feature_count, size):
    """The first `MARKER_COUNT` features alternately rise and fall in the cases."""
    effects = np.zeros(feature_count)
    effects[:MARKER_COUNT] = np.resize([size, -size], MARKER_COUNT)
    return np.outer(is_case, effects)


def _simulate_missing_mask(rng, is_case, feature_count):
    return rng.random((len(is_case), feature_count)) < np.where(is_case, 0.45, 0.05)[:, None]


def simulate_missing_numbers(rng, signal, sample_count=200):
    is_case = _simulate_labels(rng, sample_count)
    values = rng.normal(50, 5, (sample_count, 20)) + _compute_log_effects(is_case, 20, 5 * signal)
    return _build_frame(np.where(_simulate_missing_mask(rng, is_case, 20), np.nan, values.round(1)), is_case)


def simulate_missing_categories(rng, signal, sample_count=200):
    is_case = _simulate_labels(rng, sample_count)
    scores = rng.normal(size=(sample_count, 20)) + _compute_log_effects(is_case, 20, 1.3 * signal)
    values = np.array(["red", "green", "blue"], dtype=object)[np.digitize(scores, [-0.5, 0.5])]
    values[:, ::2] = np.where(scores[:, ::2] > 0.5, "yes", "no")
    return _build_frame(np.where(_simulate_missing_mask(rng, is_case, 20), None, values), is_case)


def simulate_missing_assay(rng, signal, sample_count=200):
    """Ten skewed tests are ordered together, mostly for cases. Four others carry the signal."""
    is_case = _simulate_labels(rng, sample_count)
    values = rng.lognormal(3, 0.6, (sample_count, 14))
    values[:, :4] *= np.exp(0.8 * signal * is_case)[:, None]
    values[rng.random(sample_count) < np.where(is_case, 0.1, 0.8), 4:] = np.nan
    return _build_frame(values.round(1), is_case)


def _simulate_log_intensities(rng, signal, sample_count, feature_count, feature_seed):
    is_case = _simulate_labels(rng, sample_count)
    means = np.random.default_rng(feature_seed).normal(12, 2, feature_count)
    means[:MARKER_COUNT] = 15
    noise = rng.normal(0, 0.5, (sample_count, feature_count))
    return means + noise + _compute_log_effects(is_case, feature_count, 1.0 * signal), is_case


def simulate_missing_expression(rng, signal, sample_count=80, feature_seed=0):
    logs, is_case = _simulate_log_intensities(rng, signal, sample_count, 1200, feature_seed)
    return _build_frame(np.where(_simulate_missing_mask(rng, is_case, 1200), np.nan, logs), is_case)


def simulate_censored_intensities(rng, signal, sample_count=80, feature_count=1500, feature_seed=0):
    """Cases have less material, so more of their low values are missing. Samples are then median-centred."""
    logs, is_case = _simulate_log_intensities(rng, signal, sample_count, feature_count, feature_seed)
    logs += (rng.normal(0, 0.3, sample_count) - 1.2 * is_case)[:, None]
    logs[logs + rng.logistic(0, 0.3, logs.shape) < 10] = np.nan
    return _build_frame(logs - np.nanmedian(logs, axis=1, keepdims=True) + 12, is_case)


def simulate_unequal_depth(
    rng, signal, scale="counts", sample_count=60, depth_ratio=3, failed_count=0, feature_seed=0
):
    """Controls have `depth_ratio` times the reads of cases, and `failed_count` libraries have almost none."""
    gene_count = 4000
    is_case = _simulate_labels(rng, sample_count)
    feature_rng = np.random.default_rng(feature_seed)
    means = feature_rng.normal(0, 4, gene_count)
    means[:MARKER_COUNT] = 7
    lengths = feature_rng.lognormal(0, 0.7, gene_count)
    rates = np.exp2(means + _compute_log_effects(is_case, gene_count, 1.0 * signal)) / np.exp2(means).sum()
    depths = np.where(is_case, 2e6 / depth_ratio, 2e6) * rng.lognormal(0, 0.2, sample_count)
    depths[:failed_count] = 2000
    counts = rng.poisson(rng.gamma(10, 0.1, rates.shape) * rates * depths[:, None])
    totals = counts.sum(axis=1, keepdims=True)
    tpm = counts / lengths / (counts / lengths).sum(axis=1, keepdims=True) * 1e6
    values = {
        "counts": counts,
        "voom": np.log2((counts + 0.5) / (totals + 1) * 1e6),
        "cpm": counts / totals * 1e6,
        "tpm": tpm.round(2),
        "log_cpm": np.log2(counts / totals * 1e6 + 1),
        "log_tpm": np.log2(tpm + 1),
        "log_counts": np.log2(counts + 1),
    }
    return _build_frame(values[scale], is_case)


def simulate_sparse_taxa(rng, signal, sample_count=80, depth_ratio=1, feature_seed=0):
    """Six marker taxa occur in about half of the cases, and hardly in controls."""
    is_case = _simulate_labels(rng, sample_count)
    shape = (sample_count, 300)
    means = np.random.default_rng(feature_seed).lognormal(0, 2, 300)
    means[:6] = 5
    prevalences = np.full(shape, 0.5)
    prevalences[:, :6] = np.where(is_case, 0.55, 0.03)[:, None] if signal else 0.3
    abundances = means * rng.lognormal(0, 1, shape) * (rng.random(shape) < prevalences)
    depths = rng.lognormal(10, 0.5, sample_count) * np.where(is_case, 1, depth_ratio)
    counts = rng.poisson(abundances / abundances.sum(axis=1, keepdims=True) * depths[:, None])
    return _build_frame(counts, is_case)


def simulate_shifted_panel(rng, signal, kind="counts", sample_count=80, loading_ratio=2.5, feature_seed=0):
    """Cases have `loading_ratio` times the material. With `signal`, all but the references also rise."""
    is_case = _simulate_labels(rng, sample_count)
    means = np.random.default_rng(feature_seed).normal(7, 2, 300)
    means[: len(REFERENCE_FEATURES)] = 10
    rates = np.exp2(means) * rng.gamma(10, 0.1, (sample_count, 300))
    rates *= (loading_ratio**is_case * rng.lognormal(0, 0.2, sample_count))[:, None]
    rates[:, len(REFERENCE_FEATURES) :] *= 2.5 ** (signal * is_case)[:, None]
    return _build_frame(rng.poisson(rates) if kind == "counts" else np.log2(rates), is_case)


EXPRESSION = {"kind": "expression"}
COUNTS = {"kind": "counts"}
MEASUREMENT_FLAWS = {
    "missing_numbers": (simulate_missing_numbers, {"kind": "table"}),
    "missing_categories": (simulate_missing_categories, {"kind": "table"}),
    "missing_assay": (simulate_missing_assay, {"kind": "table"}),
    "missing_expression": (simulate_missing_expression, EXPRESSION),
    "censored_intensities": (simulate_censored_intensities, EXPRESSION),
    "depth_counts": (simulate_unequal_depth, COUNTS),
    **{
        f"depth_{scale}": (partial(simulate_unequal_depth, scale=scale), EXPRESSION)
        for scale in ("voom", "cpm", "tpm", "log_cpm", "log_tpm", "log_counts")
    },
    "failed_library_counts": (partial(simulate_unequal_depth, failed_count=1), COUNTS),
    "failed_library_cpm": (partial(simulate_unequal_depth, scale="cpm", failed_count=1), EXPRESSION),
    "sparse_taxa": (simulate_sparse_taxa, COUNTS),
    "sparse_taxa_depth": (partial(simulate_sparse_taxa, depth_ratio=4), COUNTS),
    **{
        f"panel_{kind}_{name}": (
            partial(simulate_shifted_panel, kind=kind, loading_ratio=loading_ratio),
            {"kind": kind} | config,
        )
        for kind in ("counts", "expression")
        for name, loading_ratio, config in (
            ("references", 2.5, {"reference_features": REFERENCE_FEATURES}),
            ("unnormalized", 1, {"normalise": False}),
        )
    },
}
