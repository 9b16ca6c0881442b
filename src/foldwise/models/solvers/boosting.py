"""Grows the regression trees of gradient boosting from histograms, best split first.

A histogram has one cell per bin of each feature. A cell is a complex number, with the sum of residuals as
its real part and the sum of weights as its imaginary part, so that one addition updates both. A row lists
only its cells outside each feature's modal bin, which saves most of the work on one-hot columns.
"""

import numpy as np
from numpy.typing import NDArray

from foldwise.core.arrays import Floats, Ints
from foldwise.core.jit import compile_jit, int64, uint64
from foldwise.models.predictors.trees import NodeArrays
from foldwise.models.solvers.bins import MIN_IMPROVEMENT_FACTOR, Bins, partition_rows

# Row offsets into the cell lists, the cell lists, each feature's first cell, and each feature's modal cell.
HistogramCells = tuple[Ints, Ints, Ints, Ints]
Histogram = NDArray[np.complex128]
MAX_NEWTON_STEP = 4.0  # in log-odds; a Newton step on rows that are confidently wrong has no bound
MIN_ROWS_FOR_DENSE_BINS = 1024  # with this many rows, hardly any bin is empty


def build_histogram_cells(codes: Ints) -> HistogramCells:
    counts = [np.bincount(column) for column in codes]
    feature_starts = np.cumsum([0, *map(len, counts)]).astype(np.uint32)
    modal_cells = (feature_starts[:-1] + [count.argmax() for count in counts]).astype(np.uint32)
    cells = np.add(codes.T, feature_starts[:-1], order="C")
    is_listed = cells != modal_cells
    return (
        np.append(0, is_listed.sum(axis=1).cumsum()).astype(np.uint64),
        cells[is_listed],
        feature_starts,
        modal_cells,
    )


@compile_jit
def grow_rounds(
    bins: Bins,
    cells: HistogramCells,
    bags: Ints,
    weights: Floats,
    classes: Ints,
    limits: tuple[int, float, int, float, float],
    seeds: Ints,
    histograms: Histogram,
    scores: Floats,
    trees: NodeArrays,
    n_grown: int,
) -> None:
    """Run one boosting round per row of `bags`, appending to the `n_grown` trees already in `trees`.

    `limits` is (max_depth, min_leaf_weight, max_features, learning_rate, l2_regularization).
    """
    for round_index in range(len(bags)):
        np.random.seed(seeds[round_index])
        _grow_round(
            bins,
            cells,
            bags[round_index],
            weights,
            classes,
            limits,
            histograms,
            scores,
            trees,
            n_grown + round_index * len(scores),
        )


@compile_jit
def _grow_round(
    bins: Bins,
    cells: HistogramCells,
    bag: Ints,
    weights: Floats,
    classes: Ints,
    limits: tuple[int, float, int, float, float],
    histograms: Histogram,
    scores: Floats,
    trees: NodeArrays,
    n_grown: int,
) -> None:
    """Add a tree for each row of `scores`, fitted on the rows in `bag`, and update `scores`."""
    codes = bins[0]
    max_depth, min_leaf_weight, max_features, learning_rate, l2_regularization = limits
    feature, node_values, offsets, starts = trees
    n_scores, n_rows = scores.shape
    residuals = _compute_residuals(scores, classes, bag)
    max_leaves, n_cells = histograms.shape
    rows = np.empty(len(bag), np.uint32)
    buffer = np.empty(len(bag), np.uint32)
    row_leaves = np.empty(n_rows, np.uint32)
    feature_order = np.empty(len(codes), np.uint32)
    for j in range(len(feature_order)):
        feature_order[j] = j
    # Per leaf: its entry in `trees`, its range in `rows`, its depth and its best split.
    leaf_table = np.empty((6, max_leaves), np.int64)
    node = leaf_table[0]
    start = leaf_table[1]
    end = leaf_table[2]
    depth = leaf_table[3]
    split_feature = leaf_table[4]
    split_bin = leaf_table[5]
    gain = np.empty(max_leaves)
    step = np.empty(max_leaves)
    sums = np.empty(max_leaves, np.complex128)

    for k in range(n_scores):
        for i in range(len(bag)):
            rows[i] = bag[i]
        for i in range(n_rows):
            row_leaves[i] = 0
        node[0] = starts[n_grown + k]
        start[0] = 0
        end[0] = len(bag)
        depth[0] = 0
        next_node = node[0] + 1
        parent = 0
        new_leaf = 0
        while new_leaf + 1 < max_leaves:
            # The smaller child of a split is the new leaf, and its histogram is built. The larger child
            # reuses the parent's index, and gets its histogram by subtraction.
            gain[new_leaf] = gain[parent] = 0.0
            if depth[new_leaf] < max_depth:
                sums[new_leaf] = _fill_histogram(
                    histograms[new_leaf], cells, rows[start[new_leaf] : end[new_leaf]], residuals[k], weights
                )
                if new_leaf:
                    sums[parent] -= sums[new_leaf]
                    for cell in range(n_cells):
                        histograms[parent, cell] -= histograms[new_leaf, cell]
                for side in range(2 if new_leaf else 1):
                    leaf = parent if side else new_leaf
                    if sums[leaf].imag >= 2 * min_leaf_weight:
                        best_split = _find_best_split(
                            histograms[leaf], sums[leaf], cells, feature_order, max_features, min_leaf_weight
                        )
                        gain[leaf], split_feature[leaf], split_bin[leaf] = best_split
            for leaf in range(new_leaf + 1):
                if gain[leaf] > MIN_IMPROVEMENT_FACTOR * gain[parent]:
                    parent = leaf
            if gain[parent] <= 0:
                break

            j = split_feature[parent]
            split_node = node[parent]
            node_rows = rows[start[parent] : end[parent]]
            new_leaf = new_leaf + 1
            last_bin, node_values[split_node] = _center_threshold(bins, j, split_bin[parent], node_rows)
            feature[split_node] = j
            offsets[split_node] = next_node - split_node
            n_left = partition_rows(node_rows, codes[j], last_bin, buffer)
            middle = start[parent] + n_left
            new_is_left = 2 * n_left <= len(node_rows)
            if new_is_left:
                start[new_leaf] = start[parent]
                end[new_leaf] = middle
                start[parent] = middle
            else:
                start[new_leaf] = middle
                end[new_leaf] = end[parent]
                end[parent] = middle
            node[new_leaf] = next_node + (not new_is_left)
            node[parent] = next_node + new_is_left
            next_node = next_node + 2
            depth[new_leaf] = depth[parent] = depth[parent] + 1
            for i in range(uint64(n_rows)):
                is_moved = (row_leaves[i] == parent) & ((codes[j, i] <= last_bin) == new_is_left)
                row_leaves[i] = new_leaf if is_moved else row_leaves[i]

        for leaf in range(new_leaf + 1):
            gradient = 0.0
            hessian = l2_regularization + 1e-12
            for i in range(uint64(start[leaf]), uint64(end[leaf])):
                residual = residuals[k, rows[i]]
                weight = weights[rows[i]]
                gradient += weight * residual
                hessian += weight * abs(residual) * (1 - abs(residual))
            step[leaf] = learning_rate * max(-MAX_NEWTON_STEP, min(MAX_NEWTON_STEP, gradient / hessian))
            feature[node[leaf]] = -1 - k
            node_values[node[leaf]] = step[leaf]
            offsets[node[leaf]] = 0
        for i in range(uint64(n_rows)):
            scores[k, i] += step[row_leaves[i]]
        starts[n_grown + k + 1] = next_node


@compile_jit
def _compute_residuals(scores: Floats, classes: Ints, bag: Ints) -> Floats:
    """Return class indicator minus probability for the rows in `bag`. Other rows are uninitialised."""
    residuals = np.empty(scores.shape)
    is_binary = len(scores) == 1  # the one score is the second class's, against 0 for the first
    for row in bag:
        max_score = 0.0 if is_binary else -np.inf
        for k in range(len(scores)):
            max_score = max(max_score, scores[k, row])
        total = np.exp(-max_score) if is_binary else 0.0
        for k in range(len(scores)):
            residuals[k, row] = np.exp(scores[k, row] - max_score)
            total += residuals[k, row]
        for k in range(len(scores)):
            residuals[k, row] = (classes[row] == k + is_binary) - residuals[k, row] / total
    return residuals


@compile_jit
def _fill_histogram(
    histogram: Histogram, cells: HistogramCells, rows: Ints, residuals: Floats, weights: Floats
) -> complex:
    """Fill `histogram` from `rows`, and return the total over those rows."""
    row_starts, row_cells, _, _ = cells
    for cell in range(len(histogram)):
        histogram[cell] = 0
    total = 0j
    for row in rows:
        row_sum = complex(weights[row] * residuals[row], weights[row])
        total += row_sum
        for index in range(row_starts[row], row_starts[row + 1]):
            histogram[row_cells[index]] += row_sum
    return total


@compile_jit
def _find_best_split(
    histogram: Histogram,
    total: complex,
    cells: HistogramCells,
    feature_order: Ints,
    max_features: int,
    min_leaf_weight: float,
) -> tuple[float, int, int]:
    """Search `max_features` random features. Return the best split's gain, feature index and last bin.

    The gain is the decrease in squared error.
    """
    _, _, feature_starts, modal_cells = cells
    mean = total.real / total.imag
    total_weight = total.imag
    best_gain = 1e-14
    best_feature = -1
    best_bin = 0
    for index in range(max_features):
        drawn_index = index + int(np.random.random() * (len(feature_order) - index))
        j = feature_order[drawn_index]
        feature_order[drawn_index] = feature_order[index]
        feature_order[index] = j
        # The modal bin is not in the histogram, so each side is accumulated from its outer end towards that
        # bin.
        for side in range(2):
            cell, stride = (int64(feature_starts[j + 1]) - 1, -1) if side else (int64(feature_starts[j]), 1)
            side_sum = 0j
            while cell != modal_cells[j]:
                side_sum += histogram[uint64(cell)]
                numerator = (side_sum.real - mean * side_sum.imag) ** 2
                denominator = side_sum.imag * (total_weight - side_sum.imag)
                if (
                    numerator > best_gain * denominator
                    and min_leaf_weight <= side_sum.imag <= total_weight - min_leaf_weight
                ):
                    best_gain = MIN_IMPROVEMENT_FACTOR * numerator / denominator
                    best_feature = int64(j)
                    best_bin = cell - feature_starts[j] - side
                cell += stride
    return (best_gain * total_weight if best_feature >= 0 else 0.0), best_feature, best_bin


@compile_jit
def _center_threshold(bins: Bins, j: int, last_bin: int, rows: Ints) -> tuple[int, float]:
    """Centre a split in the gap of bins that hold none of `rows`. Return its last bin and threshold."""
    codes, bin_minima, bin_maxima = bins
    left_bin = last_bin
    right_bin = last_bin + 1
    if len(rows) < MIN_ROWS_FOR_DENSE_BINS:
        left_bin = 0
        right_bin = bin_minima.shape[1] - 1
        for row in rows:
            code = int64(codes[j, row])
            if code <= last_bin:
                left_bin = max(left_bin, code)
            else:
                right_bin = min(right_bin, code)
    last_bin = (left_bin + right_bin - 1) // 2
    low = bin_maxima[j, last_bin]
    high = bin_minima[j, last_bin + 1]
    return last_bin, low / 2 + high / 2 if low / 2 + high / 2 < high else low
