"""The score against the number of features, for choosing a small panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foldwise.core.settings import ScoringConfig
from foldwise.data.dataset import Dataset
from foldwise.data.targets import compute_class_priors, impute_parent_classes
from foldwise.metrics.metrics_table import Scorer
from foldwise.model_selection.candidate import Candidate, SplitContext
from foldwise.model_selection.cross_validation import cross_validate
from foldwise.model_selection.learner import Learner
from foldwise.model_selection.tuning import TunedModel
from foldwise.models.base import TrainingSet
from foldwise.models.linear import Logistic
from foldwise.outcomes.base import Prediction
from foldwise.outcomes.classification import ClassificationOutput

PANEL_SIZES = (1, 2, 5, 10, 20, 50, 100, 200)
PANEL_SIZE_COLUMNS = ["n_features", "label", "metric", "value", "ci_low", "ci_high"]


class TopFeaturesCandidate(Candidate[None, TunedModel]):
    """An untuned logistic model on the first `size` encoded columns of each training split's own ranking."""

    def __init__(self, size: int) -> None:
        self.key = (str(size), "none")
        self.size = size

    def tune(self, context: SplitContext) -> None:
        return None

    def fit(self, context: SplitContext, tuning: None) -> TunedModel | None:
        labels = context.labels
        steps = context.steps
        if context.experiment.recipe.method == "none" or self.size > len(steps.order):
            return None
        classes = impute_parent_classes(labels.targets[steps.rows], labels.class_counts)
        values = steps.encoded[:, steps.order[: self.size]]
        training = TrainingSet(values, classes, np.ones(len(classes)), labels.groups[steps.rows])
        learner = Learner(Logistic(), labels.class_counts, context.experiment.tuning.two_level, seed=0)
        rule = context.scorer.fit_decision_rule(None, compute_class_priors(classes, labels.class_counts))
        return TunedModel(0, learner.fit({}, training), ClassificationOutput([], None, rule))

    def predict(self, context: SplitContext, model: TunedModel) -> Prediction:
        values = context.encoded_test_values[:, context.steps.order[: self.size]]
        return model.output.predict(model.models.compute_probabilities(values))


def build_panel_size_table(
    data: Dataset, contexts: Sequence[SplitContext], scoring: ScoringConfig
) -> pd.DataFrame:
    """A row for each size that every outer fold in `contexts` has features for."""
    held_out = cross_validate([TopFeaturesCandidate(size) for size in PANEL_SIZES], contexts)
    table = Scorer(data, held_out, scoring).compute_metrics().rename(columns={"model": "n_features"})
    is_headline = (table["metric"] == contexts[0].experiment.tuning.metric) & (table["cohort"] == "cv")
    return table.loc[is_headline, PANEL_SIZE_COLUMNS]
