"""Scores every default model on simulated studies that have a flaw, without and with a real signal.

The cells cross flaw, kind of data and design. A null cell must average at most 0.58 or stop, and its twin at
least 0.8. One run of one cell takes about five CPU seconds.

    OMP_NUM_THREADS=1 python benchmarks/no_signal.py [--seeds 10] [--sample CELL_COUNT] [--match REGEX]
"""

import argparse
import logging
import random
import re
import sys
from pathlib import Path

import pandas as pd

from foldwise import FoldwiseError

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from no_signal_grid import CELLS, MAX_NULL_SCORE, MIN_SIGNAL_SCORE, score_cell


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="for a null cell; its twin gets a fifth")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--sample", type=int, default=len(CELLS))
    parser.add_argument("--match", default="", help="of `flaw kind design`")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cells = [cell for cell in CELLS if re.search(arguments.match, " ".join(cell))]
    random.Random(arguments.first_seed).shuffle(cells)
    miss_count = 0
    for cell in cells[: arguments.sample]:
        first_seed = arguments.first_seed + 100 * CELLS.index(cell)
        seeds = range(first_seed, first_seed + arguments.seeds)
        try:
            null_scores = pd.DataFrame([score_cell(*cell, False, seed) for seed in seeds])
            signal = pd.DataFrame([score_cell(*cell, True, seed) for seed in seeds[::5]]).mean()
        except FoldwiseError as error:
            miss_count += 1
            print(f"{' '.join(cell):48} MISS: {error}", flush=True)
            continue
        null = null_scores.mean()
        misses = [*null.index[null > MAX_NULL_SCORE], *signal.index[signal < MIN_SIGNAL_SCORE]]
        miss_count += bool(misses)
        print(
            f"{' '.join(cell):48} stopped {null_scores.isna().all(axis=1).sum()}/{len(seeds)}",
            f"null {null.round(2).to_dict()} signal {signal.round(2).to_dict()}",
            f"MISS {misses}" if misses else "",
            flush=True,
        )
    print(f"{miss_count} of {len(cells[: arguments.sample])} cells miss a target")


if __name__ == "__main__":
    main()
