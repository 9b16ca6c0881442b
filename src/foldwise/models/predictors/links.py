"""Link functions, which map a predictor's raw scores to class probabilities.

As in scikit-learn's `_loss/link.py`, the scores are kept apart from the link, so that one predictor can serve
several outcome types.
"""

from typing import Protocol

import numpy as np

from foldwise.core.arrays import Floats


class Link(Protocol):
    """A link function. Prediction needs only its inverse."""

    def inverse(self, scores: Floats) -> Floats:
        """Map `scores` (n_rows, n_scores) to a new array of probabilities (n_rows, n_classes)."""
        ...


class SoftmaxLink:
    """Scores are unnormalised log probabilities, with one column per class."""

    def inverse(self, scores: Floats) -> Floats:
        return apply_softmax(scores)


class LogitLink:
    """Like `SoftmaxLink`, except that a single column holds the log-odds of the second of two classes."""

    def inverse(self, scores: Floats) -> Floats:
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        return apply_softmax(scores)


class VoteLink:
    """Scores are votes, with one column per class, and are normalised to sum to one.

    Args:
        min_vote: Lower bound applied before normalising, for scores that can be negative. None for no bound.
    """

    def __init__(self, min_vote: float | None = None) -> None:
        self.min_vote = min_vote

    def inverse(self, scores: Floats) -> Floats:
        if self.min_vote is not None:
            scores = np.maximum(scores, self.min_vote)
        return scores / scores.sum(axis=1, keepdims=True)


SOFTMAX_LINK = SoftmaxLink()
LOGIT_LINK = LogitLink()
VOTE_LINK = VoteLink()


def apply_softmax(scores: Floats) -> Floats:
    """Convert each row of `scores` (n_rows, n_classes) into probabilities."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
