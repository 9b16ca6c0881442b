"""Forests and boosted trees, as one table of nodes."""

import sys
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.models.predictors.base import Predictor, count_classes
from foldwise.models.predictors.links import LOGIT_LINK, VOTE_LINK, Link

# Below this many (row, tree) traversals, pure Python is faster than importing numba.
MIN_TRAVERSALS_FOR_JIT = 5000
BLOCK_CELLS = 50_000  # feature values per block of rows, sized to stay in the CPU cache
NodeArrays = tuple[Ints, Floats, Ints, Ints]  # the fields of `NodeTable`


class NodeTable(Serializable, tag="Nodes"):
    """Trees in flat arrays. Tree `t` occupies the entries from `starts[t]` to `starts[t + 1]`.

    An entry is a split if `feature` >= 0. Otherwise it is one entry of a leaf, which can have several.

    Attributes:
        feature: A split's feature index. In a leaf entry, -1 minus the index of the score that it adds to.
        number: A split's threshold, or the value that a leaf entry adds.
        link: A relative offset. For a split, it leads to the left child (value <= threshold), which the right
            child follows. For a leaf entry, it leads to the leaf's next entry, or is 0 at the last.
        starts: The index of each tree's root, then the total entry count, shape (n_trees + 1,).
    """

    feature: Ints
    number: Floats
    link: Ints
    starts: Ints

    @classmethod
    def allocate(cls, n_trees: int, entries_per_tree: int) -> NodeTable:
        size = n_trees * entries_per_tree
        return cls(
            np.empty(size, np.int32),
            np.empty(size),
            np.empty(size, np.int32),
            np.zeros(n_trees + 1, np.int64),
        )

    @classmethod
    def concatenate(cls, parts: Iterable[NodeTable]) -> NodeTable:
        """Join `parts`, trimming each before the next is generated, so that only one has unused capacity."""
        copies = [
            [array.copy() for array in part.take_first_trees(len(part.starts) - 1).to_arrays()]
            for part in parts
        ]
        feature, number, link, starts = zip(*copies, strict=True)
        sizes = np.concatenate([[0], *map(np.diff, starts)])
        return cls(np.concatenate(feature), np.concatenate(number), np.concatenate(link), sizes.cumsum())

    def to_arrays(self) -> NodeArrays:
        return self.feature, self.number, self.link, self.starts

    def take_first_trees(self, n_trees: int) -> NodeTable:
        end = self.starts[n_trees]
        return NodeTable(self.feature[:end], self.number[:end], self.link[:end], self.starts[: n_trees + 1])


class TreePredictor(Predictor, tag="trees", rename={"initial_scores": "start", "is_voting": "votes"}):
    nodes: NodeTable
    initial_scores: Floats  # the scores before the first tree
    is_voting: bool  # the scores are a forest's votes, not log-odds

    @property
    def link(self) -> Link:
        return VOTE_LINK if self.is_voting else LOGIT_LINK

    def compute_scores(self, values: Floats) -> Floats:
        return self.compute_staged_scores(values, [len(self.nodes.starts) - 1])[0]

    def compute_staged_scores(self, values: Floats, tree_counts: list[int]) -> list[Floats]:
        """Return the scores of the first n trees for each n in `tree_counts`, from one traversal."""
        feature, node_values, offsets, starts = self.nodes.to_arrays()
        values = np.ascontiguousarray(values, dtype=float)
        scores = np.tile(self.initial_scores, (len(values), 1))
        scores_by_count = {}
        n_traversed = 0
        use_python = len(values) * max(tree_counts) < MIN_TRAVERSALS_FOR_JIT and "numba" not in sys.modules
        add_leaf_values = _add_leaf_values if use_python else _compile_traversal()
        for tree_count in sorted(tree_counts):
            add_leaf_values(feature, node_values, offsets, starts[n_traversed:tree_count], values, scores)
            n_traversed = tree_count
            scores_by_count[tree_count] = scores.copy()
        return [scores_by_count[tree_count] for tree_count in tree_counts]

    def validate(self, n_features: int) -> int:
        """Also check that links point forward and stay in the table, so that every traversal terminates."""
        feature, node_values, offsets, starts = self.nodes.to_arrays()
        require_shape((feature.size,), feature, node_values, offsets)
        require_shape((self.initial_scores.size,), self.initial_scores)
        is_split = feature >= 0
        target = np.arange(len(offsets)) + offsets
        require_indices(starts[:-1], len(offsets))
        require_indices(target + is_split, len(offsets))
        require_indices(feature[is_split], n_features)
        require_indices(-1 - feature[~is_split], len(self.initial_scores))
        require(
            (offsets >= is_split).all(), "Node links must be at least 1 for splits and at least 0 for leaves"
        )
        require(
            not is_split[target[~is_split]].any(),
            "A leaf entry must link to a leaf entry, got a link to a split",
        )
        score_count = len(self.initial_scores)
        require(
            not self.is_voting or score_count > 1,
            f"A voting forest needs at least 2 scores, got {score_count}",
        )
        return count_classes(score_count)


@cache
def _compile_traversal() -> Callable[..., None]:
    from foldwise.core.jit import compile_jit

    return compile_jit(_add_leaf_values)


def _add_leaf_values(
    feature: Ints, node_values: Floats, offsets: Ints, roots: Ints, values: Floats, scores: Floats
) -> None:
    """Add leaf values to `scores`. Rows descend in blocks, level by level, to avoid branch misprediction."""
    block_size = max(64, BLOCK_CELLS // max(values.shape[1], 1))
    current_nodes = np.empty(block_size, np.uint64)
    active_rows = np.empty(block_size, np.uint64)
    for block_start in range(0, len(values), block_size):
        block = values[block_start : block_start + block_size]
        block_scores = scores[block_start : block_start + block_size]
        for root in roots:
            for i in range(len(block)):
                current_nodes[i] = root
                active_rows[i] = i
            n_active = np.uint64(len(block) if feature[root] >= 0 else 0)
            while n_active:
                n_previous = n_active
                n_active = np.uint64(0)
                for index in range(n_previous):
                    row = active_rows[index]
                    node = current_nodes[row]
                    node += np.uint64(offsets[node]) + np.uint64(
                        block[row, np.uint64(feature[node])] > node_values[node]
                    )
                    current_nodes[row] = node
                    active_rows[n_active] = row
                    n_active += np.uint64(feature[node] >= 0)
            for i in range(len(block)):
                node = current_nodes[i]
                while True:
                    block_scores[i, np.uint64(-1 - feature[node])] += node_values[node]
                    if offsets[node] == 0:
                        break
                    node += np.uint64(offsets[node])
