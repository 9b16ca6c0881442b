"""The one procedure by which every model is tuned, fitted and scored in an outer fold."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.digest import compute_digest
from foldwise.core.settings import Experiment
from foldwise.data.dataset import Dataset
from foldwise.data.targets import Labels
from foldwise.model_selection.decision import InnerScorer, build_inner_scorer
from foldwise.model_selection.folds import (
    Cache,
    FittedSteps,
    PortableFits,
    get_portable_key,
    get_steps_key,
    get_top_features_key,
)
from foldwise.model_selection.operating_point import OperatingPoint
from foldwise.model_selection.splits import Split
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction

CandidateKey = tuple[str, str]  # model name, resampling method
SELECTED: CandidateKey = ("selected", "selected")
BASELINE: CandidateKey = ("baseline", "none")
PORTABLE: CandidateKey = ("(portable)", "none")  # no name in a config can equal it


@dataclass
class SplitContext:
    """What the candidates of one experiment share in one outer fold.

    Attributes:
        experiment: The variant and protocol.
        split: The outer fold, with its inner folds.
        labels: Each row's target and patient.
        cache: The artifacts of the earlier stages.
        seed: The study's seed.
        dataset: None in a training job, whose candidates read only the prepared folds in `cache`.
        operating_point: The sensitivity or specificity that a cut-off is to reach, if any.
        results: Those of the candidates fitted so far, on which later ones may build.
    """

    experiment: Experiment
    split: Split
    labels: Labels
    cache: Cache
    seed: int
    dataset: Dataset | None = None
    operating_point: OperatingPoint | None = None
    results: dict[CandidateKey, CandidateResult] = field(default_factory=dict)

    @property
    def data(self) -> Dataset:
        assert self.dataset is not None, "this candidate needs the data set"
        return self.dataset

    @cached_property
    def scorer(self) -> InnerScorer:
        return build_inner_scorer(self.split, self.labels, self.experiment.tuning)

    @cached_property
    def steps(self) -> FittedSteps:
        """The steps fitted on the outer training rows. Only the main experiment keeps them."""
        return self.cache[get_steps_key(self.experiment.recipe, self.split.name)]

    @cached_property
    def portable_fits(self) -> PortableFits | None:
        return self.cache[get_portable_key(self.experiment.recipe, self.split.name)]

    @cached_property
    def top_features(self) -> list[Ints]:
        """The best-ranked features of the outer training rows, then of each inner fold's."""
        return self.cache[get_top_features_key(self.experiment.recipe, self.split.name)]

    @cached_property
    def test_samples(self) -> Samples:
        return Samples.from_dataset(self.data, self.split.test_indices)

    @cached_property
    def encoded_test_values(self) -> Floats:
        return self.test_samples.encode(self.steps.pipeline)

    def get_training_rows(self, fold_index: int) -> Ints:
        """The outer training rows for `fold_index` 0, and otherwise those of that inner fold."""
        return self.split.inner[fold_index - 1][0] if fold_index else self.split.train_indices


def build_contexts(
    data: Dataset, experiment: Experiment, splits: Sequence[Split], cache: Cache, seed: int
) -> list[SplitContext]:
    return [SplitContext(experiment, split, data.labels, cache, seed, data) for split in splits]


class Candidate[Tuning, Fitted](ABC):
    """A model in the nested cross-validation: an input, an estimator, and the way it is tuned.

    Attributes:
        key: Its name and resampling method in the result tables.
        is_reported: Whether its held-out predictions get rows in those tables.
    """

    key: CandidateKey
    is_reported = True

    @abstractmethod
    def tune(self, context: SplitContext) -> Tuning:
        """Learn from the inner folds all that must be learnt out of fold."""

    @abstractmethod
    def fit(self, context: SplitContext, tuning: Tuning) -> Fitted | None:
        """Fit on the outer training rows. None if the model does not apply to them."""

    @abstractmethod
    def predict(self, context: SplitContext, model: Fitted) -> Prediction:
        """Predict the outer fold's held-out rows."""

    def predict_variants(self, context: SplitContext, model: Fitted) -> dict[str, Prediction]:
        """Predict them under other conditions of use, by the suffix of the variant's name."""
        return {}

    def is_selectable(self, model: Fitted) -> bool:
        """Whether `selected` may blend this fit."""
        return False

    def get_scored_mask(self, context: SplitContext) -> Mask:
        """The held-out rows that count. Only the `published` protocol drops any."""
        return np.ones(len(context.split.test_indices), dtype=bool)


@dataclass(frozen=True)
class CandidateResult:
    """What one candidate did in one outer fold.

    Attributes:
        tuning: The result of `Candidate.tune`.
        model: The result of `Candidate.fit`. None in the cache, which holds large fits apart.
        prediction: For the held-out rows. None in the final split, which has none.
        variant_predictions: The result of `Candidate.predict_variants`.
        scored_mask: The held-out rows that count.
        is_selectable: Whether `selected` may blend it.
        seconds: CPU time of tuning, training and prediction.
    """

    tuning: Any
    model: Any
    prediction: Prediction | None
    variant_predictions: dict[str, Prediction]
    scored_mask: Mask
    is_selectable: bool
    seconds: tuple[float, float, float]


def fit_candidate(candidate: Candidate[Any, Any], context: SplitContext) -> CandidateResult | None:
    """Tune, fit and predict in one outer fold. None if the candidate does not apply."""
    start_time = time.process_time()
    tuning = candidate.tune(context)
    tuned_time = time.process_time()
    model = candidate.fit(context, tuning)
    if model is None:
        return None
    fitted_time = time.process_time()
    prediction = None if context.split.is_final else candidate.predict(context, model)
    seconds = (tuned_time - start_time, fitted_time - tuned_time, time.process_time() - fitted_time)
    return CandidateResult(
        tuning,
        model,
        prediction,
        {} if context.split.is_final else candidate.predict_variants(context, model),
        candidate.get_scored_mask(context),
        candidate.is_selectable(model),
        seconds,
    )


@dataclass(frozen=True)
class InnerScores:
    """Raw scores with shape (rows, classes) for the inner folds' held-out `rows`."""

    rows: Ints
    scores: Floats


class FixedCandidate[Fitted](Candidate[InnerScores | None, Fitted]):
    """A candidate without hyperparameters, whose inner folds only calibrate it and set its cut-off."""

    @abstractmethod
    def fit_fold(self, context: SplitContext, fold_index: int) -> Fitted | None:
        """Fit the uncalibrated estimator on `context.get_training_rows(fold_index)`."""

    @abstractmethod
    def compute_scores(self, context: SplitContext, model: Fitted, rows: Ints) -> Floats:
        """Raw scores with shape (rows, classes)."""

    @abstractmethod
    def fit_output(self, context: SplitContext, model: Fitted, inner: InnerScores | None) -> Fitted:
        """Calibrate `model` on the inner folds' scores."""

    @abstractmethod
    def needs_inner_scores(self, context: SplitContext) -> bool: ...

    def tune(self, context: SplitContext) -> InnerScores | None:
        if not self.needs_inner_scores(context):
            return None
        rows = []
        scores = []
        for fold_index, (_, test_indices) in enumerate(context.split.inner, start=1):
            if model := self.fit_fold(context, fold_index):
                rows.append(test_indices)
                scores.append(self.compute_scores(context, model, test_indices))
        return InnerScores(np.concatenate(rows), np.concatenate(scores)) if rows else None

    def fit(self, context: SplitContext, tuning: InnerScores | None) -> Fitted | None:
        model = self.fit_fold(context, 0)
        return None if model is None else self.fit_output(context, model, tuning)


def get_result_key(experiment: Experiment, key: CandidateKey, split: Split) -> str:
    """The cache key of a `CandidateResult` from a training job."""
    return f"{compute_digest(experiment.variant, experiment.protocol, *key)}/{split.name}"


def get_fitted_model_key(key: CandidateKey, split: Split) -> str:
    """The cache key of its fit, which only the main experiment keeps."""
    return f"{compute_digest(*key)}/{split.name}/fit"
