"""Principal axes by randomized SVD."""

from sklearn.utils.extmath import randomized_svd

from foldwise.core.arrays import Floats


def compute_principal_axes(values: Floats, count: int) -> Floats:
    """The first right singular vectors, each as long as its singular value (Halko et al. 2011)."""
    _, singular_values, axes = randomized_svd(values, max(count, 1), random_state=0)
    return (singular_values[:, None] * axes)[:count]
