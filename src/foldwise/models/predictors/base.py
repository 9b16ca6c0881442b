"""The base class of saved predictors."""

from foldwise.core.arrays import Floats
from foldwise.core.storage import Serializable, require
from foldwise.models.predictors.links import Link, apply_softmax

__all__ = ["Predictor", "apply_softmax", "count_classes"]


class Predictor(Serializable, tag="Function"):
    """A fitted, serializable model. A subclass implements `link`, `compute_scores` and `validate`."""

    @property
    def link(self) -> Link:
        """The link function whose inverse maps this predictor's scores to probabilities."""
        raise NotImplementedError

    def compute_scores(self, values: Floats) -> Floats:
        """Compute raw scores: margins, logits, log joint likelihoods or votes.

        Args:
            values: Feature matrix, shape (n_rows, n_features).

        Returns:
            Shape (n_rows, n_classes), or (n_rows, 1) for two classes under the logit link.
        """
        raise NotImplementedError

    def compute_probabilities(self, values: Floats) -> Floats:
        """Map `values` (n_rows, n_features) to class probabilities (n_rows, n_classes)."""
        return self.link.inverse(self.compute_scores(values))

    def validate(self, n_features: int) -> int:
        """Check shapes and indices for inputs of `n_features` columns, and return the class count."""
        raise NotImplementedError

    @property
    def has_training_rows(self) -> bool:
        """Whether training rows, or their values, can be recovered from this predictor."""
        return False


def count_classes(n_scores: int) -> int:
    """Return the class count under the logit link, where two classes have one score."""
    require(n_scores > 0, f"Expected at least 1 score per row, got {n_scores}")
    return max(n_scores, 2)
