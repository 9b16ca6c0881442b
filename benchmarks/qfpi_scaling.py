"""QFPI-VNC's fitting time and memory as rows grow, and the recall of its first two stages on simulated data.

FOLDWISE_TEST_DATA=... OMP_NUM_THREADS=1 python benchmarks/qfpi_scaling.py
"""

import os
import tracemalloc
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from foldwise.models.qfpi_vnc import QfpiVnc
from foldwise.sources.simulated import simulate
from foldwise.steps.columns import TableSchema
from foldwise.steps.concordance import ConcordanceRanker
from foldwise.steps.encode import Encoder
from foldwise.steps.outliers import OutlierFilter

LABELS = ["Genetic Disorder", "Disorder Subclass"]
RUN_COUNT = 10


def encode_binary_subset(samples, rows=None):
    """Return the encoded mitochondrial and multifactorial rows, and the mask of mitochondrial ones."""
    samples = samples[samples[LABELS[0]].str.match("Mitochondrial|Multifactorial")][:rows]
    schema = TableSchema(LABELS).fit(samples)
    encoder = Encoder([len(schema.levels_.get(name, ())) for name in schema.features_])
    return encoder.fit_transform(schema.transform(samples)), samples[LABELS[0]].str.match("Mito").to_numpy()


def measure_fit(name, values, classes):
    """Print and return the median CPU seconds of five fits, and the peak megabytes of one."""
    seconds = []
    for seed in range(5):
        start = process_time()
        model = QfpiVnc(random_state=seed).fit(values, classes)
        seconds.append(process_time() - start)
    tracemalloc.start()
    model.fit(values, classes)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{name}, {len(values):,} x {values.shape[1]}: {np.median(seconds):.3f} s, {megabytes:.0f} MB, "
        f"{model.n_outliers_} rows dropped"
    )
    return np.array([np.median(seconds), megabytes])


def measure_scaling():
    if directory := os.environ.get("FOLDWISE_TEST_DATA"):
        path = Path(directory) / "genomes" / "train_genetic_disorders.csv"
        measure_fit("real table", *encode_binary_subset(pd.read_csv(path, dtype=str, keep_default_na=False)))
    samples = simulate("genomes", rows=220_000).samples
    small, half, large = (
        measure_fit("simulated", *encode_binary_subset(samples, 11_671 * scale)) for scale in (1, 5, 10)
    )
    print("ten times the rows: {:.1f} times the time, {:.1f} times the memory".format(*large / small))
    print("the last doubling: {:.1f} times the time, {:.1f} times the memory".format(*large / half))


def measure_outlier_detection():
    outlier_mask = np.arange(2000) < 100
    for shift in (3, 4, 6):
        detected_masks = []
        for seed in range(RUN_COUNT):
            values = np.random.default_rng(seed).normal(size=(2000, 10))
            values[outlier_mask, :2] += shift
            detected_masks.append(~OutlierFilter(seed).fit(values).inliers_)
        true_positives = np.sum(detected_masks & outlier_mask)
        precision = true_positives / np.sum(detected_masks)
        recall = true_positives / (RUN_COUNT * outlier_mask.sum())
        print(f"outliers {shift} SD out in 2 of 10 columns: precision {precision:.3f}, recall {recall:.3f}")


def measure_feature_selection():
    classes = np.arange(2000) < 340
    for effect in (0.15, 0.3):
        support_masks = []
        for seed in range(RUN_COUNT):
            values = np.random.default_rng(seed).normal(size=(2000, 200))
            values[classes, :24] += np.repeat([effect, -effect], 12)
            support_masks.append(ConcordanceRanker().fit(values, classes).get_support()[:24].reshape(2, 12))
        raised, lowered = np.mean(support_masks, axis=(0, 2))
        print(
            f"24 of 200 features moved by {effect} SD: kept {raised:.3f} of raised, {lowered:.3f} of lowered"
        )


if __name__ == "__main__":
    measure_scaling()
    measure_outlier_detection()
    measure_feature_selection()
