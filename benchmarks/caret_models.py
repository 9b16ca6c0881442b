"""One 10-fold pass over caret's default grids, by caret and by foldwise, on the same up-sampled folds.

The data are 89 ALL samples x 825 probes in three classes. The probes are chosen on all samples, so the
accuracies compare the two tools and are not estimates for new patients. caret's final refit is not counted.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/caret_models.py
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from model_timing import TIMED_MODELS, time_grid, warm_up


def main():
    with TemporaryDirectory() as directory:
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), directory], check=True)
        table, training, caret = (
            pd.read_csv(f"{directory}/{name}.csv") for name in ("values", "training", "caret")
        )
    classes = table.pop("class").to_numpy()
    values = np.ascontiguousarray(table)
    folds = [train_indices.to_numpy() - 1 for _, train_indices in training.groupby("ind")["values"]]
    splits = [
        (train_indices, np.setdiff1d(np.arange(len(classes)), train_indices)) for train_indices in folds
    ]

    total = warm_up(TIMED_MODELS)
    print(f"loading compiled code: {total:.2f} s, counted in the total")
    print("model          caret s  foldwise s  ratio  best accuracy  mean over the grid (caret / foldwise)")
    for peer in caret.itertuples():
        seconds, accuracies = time_grid(peer.model, "caret", values, classes, splits)
        total += seconds
        print(
            f"{peer.model:14} {peer.seconds:7.1f} {seconds:11.2f} {peer.seconds / seconds:6.0f}"
            f"  {peer.best:.3f} / {accuracies.max():.3f}  {peer.mean:.3f} / {accuracies.mean():.3f}"
        )
    print(f"{'all':14} {caret.seconds.sum():7.1f} {total:11.2f} {caret.seconds.sum() / total:6.0f}")


if __name__ == "__main__":
    main()
