"""Deep network predictors. JAX is imported only to validate or run one."""

from importlib.util import find_spec
from typing import Literal

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError, format_install_hint
from foldwise.core.storage import Serializable, require_indices, require_shape
from foldwise.models.predictors.base import Predictor
from foldwise.models.predictors.links import SOFTMAX_LINK, Link, VoteLink

MIN_PROBABILITY = 0.005
STACKING_LINK = VoteLink(min_vote=MIN_PROBABILITY)  # regression outputs can be negative


def require_jax() -> None:
    if not (find_spec("jax") and find_spec("optax")):
        raise FoldwiseError(
            "The networks need JAX and optax, which are not installed.\n" + format_install_hint("networks")
        )


class TrainedNetwork(Serializable, tag="Trained"):
    layout: Ints  # (positions, channels): the feature index at each input position
    arrays: dict[str, Floats]  # by path, such as weights.dense.0.bias


class NetworkPredictor(Predictor, tag="network"):
    """An ensemble of networks, whose scores are the members' mean outputs.

    Attributes:
        architecture: The members' key in `ARCHITECTURES`.
        members: The trained networks.
        n_classes: The number of outputs in use; the remaining outputs are padding.
        regression: Optional stacking coefficients applied to the mean outputs, shape
            (n_classes + 1, n_classes), with the intercept in the last row.
    """

    architecture: Literal["resnet_bilstm", "cnn", "alexnet"]
    members: list[TrainedNetwork]
    n_classes: int
    regression: Floats | None = None

    def compute_outputs(self, values: Floats) -> Floats:
        from foldwise.models.predictors.architectures.forward import compute_member_outputs

        member_outputs = [
            compute_member_outputs(self.architecture, member, values) for member in self.members
        ]
        return np.mean(member_outputs, axis=0)[:, : self.n_classes]

    @property
    def link(self) -> Link:
        return SOFTMAX_LINK if self.regression is None else STACKING_LINK

    def compute_scores(self, values: Floats) -> Floats:
        outputs = self.compute_outputs(values)
        if self.regression is None:
            return outputs
        return outputs @ self.regression[:-1] + self.regression[-1]

    def validate(self, n_features: int) -> int:
        """JAX checks the weights' shapes as it traces a row."""
        require_jax()
        for member in self.members:
            require_indices(member.layout.ravel(), n_features)
        require_shape((1, self.n_classes), self.compute_probabilities(np.zeros((1, n_features))))
        return self.n_classes
