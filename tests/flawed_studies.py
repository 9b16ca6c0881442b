"""Simulated studies with an artifact that is associated with the label. `effect` is the true effect size."""

import numpy as np
import pandas as pd

GENE_COUNT = 1500


def _build_frame(values, is_case, prefix="gene_", **columns):
    frame = pd.DataFrame(values, [f"S{row}" for row in range(len(is_case))]).add_prefix(prefix)
    return frame.rename_axis("sample").assign(label=np.where(is_case, "case", "control"), **columns)


def _simulate_log_expression(rng, effect, patient_count=80, std=0.5):
    """The first twenty genes are well expressed, and half of them rise in the cases."""
    is_case = np.arange(patient_count) % 2 == 1
    gene_means = rng.normal(3, 2.5, GENE_COUNT)
    gene_means[:20] = 7
    log_values = gene_means + rng.normal(0, std, (patient_count, GENE_COUNT))
    log_values[:, :20] += effect * std * np.outer(is_case, [1, -1] * 10)
    return log_values, is_case


def _simulate_visits(rng, effect, patient_count, visit_count):
    is_case = np.arange(patient_count) % 2 == 1
    patient_means = rng.normal(size=(patient_count, 12)) + effect * np.outer(is_case, np.arange(12) < 4)
    rows = np.repeat(np.arange(patient_count), visit_count)
    return _build_frame(
        (patient_means[rows] + rng.normal(0, 0.3, (len(rows), 12))).round(3), is_case[rows], "test "
    ), rows


def simulate_numeric_ids(rng, effect, name="eid"):
    frame, rows = _simulate_visits(rng, effect, 60, 5)
    return frame.assign(**{name: rng.choice(90_000, 60, replace=False)[rows] + 10_000}).reset_index(drop=True)


def simulate_numbered_repeats(rng, effect):
    frame, rows = _simulate_visits(rng, effect, 50, 15)
    return frame.set_axis(
        pd.Index([f"{410 + patient}_{row % 15 + 1}" for row, patient in enumerate(rows)], name="id")
    )


def simulate_unnamed_replicates(rng, effect, **columns):
    log_values, is_case = _simulate_log_expression(rng, effect, 50)
    rows = rng.permutation(np.repeat(np.arange(50), 3))
    id_columns = {name: np.char.add(prefix, rows.astype(str)) for name, prefix in columns.items()}
    return _build_frame(
        5 + log_values[rows] + rng.normal(0, 0.35, (150, GENE_COUNT)), is_case[rows], **id_columns
    )


def simulate_patient_column(rng, effect):
    return simulate_unnamed_replicates(rng, effect, patient_id="P")


def _simulate_counts(rng, effect):
    log_values, is_case = _simulate_log_expression(rng, effect)
    depth = np.where(is_case, 1.6, 1) * rng.lognormal(0, 0.1, len(is_case))
    return rng.poisson(2**log_values * depth[:, None]).astype(float), is_case


def simulate_one_fractional_count(rng, effect):
    counts, is_case = _simulate_counts(rng, effect)
    counts[3, 40] += 0.5
    return _build_frame(counts, is_case)


def simulate_estimated_counts(rng, effect):
    counts, is_case = _simulate_counts(rng, effect)
    return _build_frame(
        counts * np.where(np.arange(GENE_COUNT) % 4, 1, rng.uniform(0.8, 1, GENE_COUNT)), is_case
    )


def simulate_cpm(rng, effect):
    counts, is_case = _simulate_counts(rng, effect)
    return _build_frame(counts / counts.sum(axis=1, keepdims=True) * 1e6, is_case)


def simulate_tpm(rng, effect):
    counts, is_case = _simulate_counts(rng, effect)
    rates = counts / rng.lognormal(0, 0.7, GENE_COUNT)
    return _build_frame(rates / rates.sum(axis=1, keepdims=True) * 1e6, is_case)


def simulate_log_cpm(rng, effect):
    frame = simulate_cpm(rng, effect)
    return np.log2(frame.drop(columns="label") + 1).assign(label=frame["label"])


def simulate_intensity_bias(rng, effect):
    log_values, is_case = _simulate_log_expression(rng, effect)
    return _build_frame(2 ** (5 + log_values) * np.where(is_case, 1.4, 1)[:, None], is_case)


def simulate_log_intensity_bias(rng, effect):
    log_values, is_case = _simulate_log_expression(rng, effect)
    return _build_frame(5 + log_values + 0.5 * is_case[:, None], is_case)


def _make_confounder(is_case):
    """Return `is_case` with 10% of its values flipped."""
    return is_case ^ (np.arange(len(is_case)) // 2 % 10 == 0)


def simulate_plate_effect(rng, effect):
    log_values, is_case = _simulate_log_expression(rng, effect, 200)
    in_second_batch = _make_confounder(is_case)
    return _build_frame(
        5 + log_values + np.outer(in_second_batch, rng.normal(0, 0.7, GENE_COUNT)),
        is_case,
        plate=np.where(in_second_batch, "A", "B"),
    )


def simulate_site_effect(rng, effect):
    frame, _ = _simulate_visits(rng, effect, 600, 1)
    in_second_batch = _make_confounder((frame["label"] == "case").to_numpy())
    frame.iloc[:, 4:12] += 2 * in_second_batch[:, None]
    return frame.assign(site=np.where(in_second_batch, "north", "south"))


FLAW_SIMULATORS = (
    simulate_numeric_ids,
    simulate_numbered_repeats,
    simulate_patient_column,
    simulate_unnamed_replicates,
    simulate_one_fractional_count,
    simulate_estimated_counts,
    simulate_cpm,
    simulate_tpm,
    simulate_log_cpm,
    simulate_intensity_bias,
    simulate_log_intensity_bias,
    simulate_plate_effect,
    simulate_site_effect,
)
