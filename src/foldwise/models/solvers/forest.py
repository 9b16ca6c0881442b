"""Grows classification trees by Gini impurity, on binned features, with no sorting."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from foldwise.core.arrays import Floats, Ints
from foldwise.core.jit import compile_jit, int64, uint64
from foldwise.models.predictors.trees import NodeArrays
from foldwise.models.solvers.bins import MIN_IMPROVEMENT_FACTOR, Bins, partition_rows


def _count_trailing_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), emit


_find_lowest_bit: Any = intrinsic(_count_trailing_zeros)


@compile_jit
def grow_forest(
    bins: Bins,
    classes: Ints,
    n_classes: int,
    weights: Floats,
    sampling_pool: Ints,
    n_draws: int,
    limits: tuple[int, int, int, bool],
    seeds: Ints,
    trees: NodeArrays,
) -> None:
    """Fill `trees` with one tree per seed.

    Each tree is grown on `n_draws` rows drawn from `sampling_pool`, or on all rows if `n_draws` is 0.
    `limits` is (max_depth, min_samples_leaf, max_features, has_random_splits).
    """
    codes = bins[0]
    max_depth, min_samples_leaf, max_features, has_random_splits = limits
    feature, node_values, offsets, starts = trees
    n_features, n_rows = codes.shape
    row_weights = np.empty(n_rows)
    feature_order = np.empty(n_features, np.uint32)
    rows = np.empty(n_rows, np.uint32)
    buffer = np.empty(n_rows, np.uint32)
    # The weight and class of each row of a node, with classes renumbered among those present in the node.
    node_weights = np.empty(n_rows)
    local_classes = np.empty(n_rows, np.uint32)
    present_classes = np.empty(n_classes, np.int64)
    local_class_indices = np.empty(n_classes, np.int64)
    class_totals = np.empty(n_classes)
    left_totals = np.empty(n_classes)
    # Per bin: class weights, row counts, an occupancy bitset and the occupied codes. Then the left totals.
    scratch = (
        np.zeros(256 * n_classes),
        np.zeros(256, np.uint32),
        np.zeros(4, np.uint64),
        np.empty(256, np.uint32),
        left_totals,
    )

    for tree in range(len(seeds)):
        np.random.seed(seeds[tree])
        for i in range(n_rows):
            row_weights[i] = 0.0 if n_draws else weights[i]
        for _ in range(n_draws):
            row_weights[sampling_pool[int(np.random.random() * len(sampling_pool))]] += 1
        end = 0
        for i in range(n_rows):
            rows[end] = i
            end += row_weights[i] > 0
        for j in range(n_features):
            feature_order[j] = j
        stack = [(starts[tree], 0, end, 0, 0)]
        next_node = starts[tree] + 1

        while stack:
            node, start, end, depth, n_constant = stack.pop()
            node_rows = rows[start:end]
            for k in range(n_classes):
                left_totals[k] = 0.0
            for i in range(len(node_rows)):
                node_weights[i] = row_weights[node_rows[i]]
                left_totals[classes[node_rows[i]]] += node_weights[i]
            n_present = 0
            node_weight = 0.0
            for k in range(n_classes):
                local_class_indices[k] = n_present
                present_classes[n_present] = k
                class_totals[n_present] = left_totals[k]
                node_weight += left_totals[k]
                n_present += left_totals[k] > 0

            j = -1
            last_bin = 0
            threshold = 0.0
            if n_present > 1 and depth < max_depth and len(node_rows) >= 2 * min_samples_leaf:
                for i in range(len(node_rows)):
                    local_classes[i] = local_class_indices[classes[node_rows[i]]]
                node_data = node_rows, node_weights, local_classes, class_totals[:n_present], node_weight
                j, last_bin, threshold, n_constant = _find_best_split(
                    bins,
                    node_data,
                    feature_order,
                    n_constant,
                    min_samples_leaf,
                    max_features,
                    has_random_splits,
                    scratch,
                )
            if j < 0:
                for k in range(n_present):
                    feature[node] = -1 - present_classes[k]
                    node_values[node] = class_totals[k] / node_weight
                    offsets[node] = next_node - node if k + 1 < n_present else 0
                    node = next_node
                    next_node = next_node + (k + 1 < n_present)
            else:
                feature[node] = j
                node_values[node] = threshold
                offsets[node] = next_node - node
                middle = start + partition_rows(node_rows, codes[j], last_bin, buffer)
                stack.append((next_node, start, middle, depth + 1, n_constant))
                stack.append((next_node + 1, middle, end, depth + 1, n_constant))
                next_node += 2
        starts[tree + 1] = next_node


@compile_jit
def _find_best_split(
    bins: Bins,
    node_data: tuple[Ints, Floats, Ints, Floats, float],
    feature_order: Ints,
    n_constant: int,
    min_samples_leaf: int,
    max_features: int,
    has_random_splits: bool,
    scratch: tuple[Floats, Ints, Ints, Ints, Floats],
) -> tuple[int, int, float, int]:
    """Return the split's feature (-1 if none), last left bin and threshold, and the updated `n_constant`.

    The first `n_constant` features in `feature_order` are constant in this node. As in scikit-learn, they
    count towards `max_features`, but the search continues until it has visited a non-constant feature.
    The histograms in `scratch` are zero on return.
    """
    codes, bin_minima, bin_maxima = bins
    rows, row_weights, local_classes, class_totals, node_weight = node_data
    histogram, counts, occupied, occupied_bins, left_totals = scratch
    n_present = uint64(len(class_totals))
    one = uint64(1)
    best_purity = 0.0
    best_feature = -1
    best_left_bin = 0
    best_right_bin = 0
    best_threshold = 0.0
    n_visited = n_constant
    n_undrawn_constant = n_constant
    n_drawn = 0
    # Stop early at two pure children, whose purity equals the node's weight and is the maximum.
    while (
        n_visited < len(feature_order)
        and (n_drawn < max_features or n_visited == n_constant)
        and best_purity < node_weight
    ):
        n_drawn += 1
        drawn_index = (
            int(np.random.random() * (len(feature_order) - n_visited + n_undrawn_constant))
            - n_undrawn_constant
        )
        if drawn_index < 0:
            n_undrawn_constant -= 1
            continue
        j = feature_order[n_visited + drawn_index]
        feature_order[n_visited + drawn_index] = feature_order[n_visited]
        feature_order[n_visited] = j
        n_visited += 1

        for i in range(uint64(len(rows))):
            code = uint64(codes[j, rows[i]])
            histogram[code * n_present + local_classes[i]] += row_weights[i]
            counts[code] += 1
            occupied[code >> uint64(6)] |= one << (code & uint64(63))
        n_occupied = uint64(0)
        for word in range(4):
            bits = occupied[word]
            occupied[word] = 0
            while bits:
                occupied_bins[n_occupied] = uint64(64 * word) + _find_lowest_bit(bits)
                n_occupied = n_occupied + one
                bits = bits & (bits - one)

        random_split_index = -1
        threshold = 0.0
        if n_occupied == 1:
            feature_order[n_visited - 1] = feature_order[n_constant]
            feature_order[n_constant] = j
            n_constant += 1
        elif has_random_splits:
            low = bin_minima[j, occupied_bins[0]]
            high = bin_maxima[j, occupied_bins[n_occupied - one]]
            threshold = low + np.random.random() * (high - low)
            random_split_index = 0
            for index in range(one, n_occupied - one):
                random_split_index += bin_minima[j, occupied_bins[index]] <= threshold

        n_left = 0
        for index in range(n_occupied):
            code = uint64(occupied_bins[index])
            n_left += counts[code]
            counts[code] = 0
            left_weight = 0.0
            left_squares = 0.0
            right_squares = 0.0
            k = uint64(0)
            # The second condition is always true. It stops LLVM from vectorising this short loop.
            while k < n_present and left_weight >= 0:
                left_class_weight = histogram[code * n_present + k] + (left_totals[k] if index else 0.0)
                left_totals[k] = left_class_weight
                histogram[code * n_present + k] = 0.0
                left_weight += left_class_weight
                left_squares += left_class_weight * left_class_weight
                right_squares += (class_totals[k] - left_class_weight) ** 2
                k += one
            right_weight = node_weight - left_weight
            purity = left_squares * right_weight + right_squares * left_weight
            denominator = left_weight * right_weight
            if (
                (random_split_index < 0 or random_split_index == index)
                and purity > best_purity * denominator
                and min_samples_leaf <= n_left <= len(rows) - min_samples_leaf
            ):
                best_purity = MIN_IMPROVEMENT_FACTOR * purity / denominator
                best_feature = int64(j)
                best_threshold = threshold
                best_left_bin = occupied_bins[index]
                best_right_bin = occupied_bins[index + one]

    left_max = bin_maxima[best_feature, best_left_bin]
    right_min = bin_minima[best_feature, best_right_bin]
    threshold = best_threshold if has_random_splits else left_max / 2 + right_min / 2
    return (
        best_feature,
        best_left_bin,
        threshold if left_max <= threshold < right_min else left_max,
        n_constant,
    )
