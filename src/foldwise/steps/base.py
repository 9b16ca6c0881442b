"""The base class of fitted pipeline steps."""

from foldwise.core.arrays import Floats, Ints
from foldwise.core.storage import Serializable

# Shape (n_samples, n_terms): the confounders as numbers and indicators. NaN, or None for all, is unknown.
ConfounderTerms = Floats | None


class Step(Serializable):
    """A fitted, serializable transformation of a feature matrix."""

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        """Transform a matrix without modifying it.

        Args:
            values: Shape (n_samples, n_input_features).
            terms: The samples' confounders.

        Returns:
            Shape (n_samples, n_output_features).
        """
        raise NotImplementedError

    def validate(self, feature_count: int) -> int:
        """Check the fitted state against `feature_count` input columns; return the output column count."""
        return feature_count

    def get_source_columns(self, columns: Ints) -> Ints:
        """Map output column indices to the indices of the input columns that they derive from."""
        return columns
