"""The candidates under `models`: estimators on the encoded features, tuned by grid or swarm search."""

from dataclasses import dataclass, field
from itertools import accumulate, product
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Mask, Probabilities
from foldwise.core.errors import FoldwiseError, suggest_name
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import ModelConfig, ResamplingConfig
from foldwise.data.targets import compute_class_priors
from foldwise.model_selection.candidate import Candidate, SplitContext
from foldwise.model_selection.ensemble import LabelModels
from foldwise.model_selection.folds import (
    NestedFold,
    NestedResampledIndices,
    get_nested_folds_key,
    get_resampling_key,
)
from foldwise.model_selection.learner import Learner
from foldwise.models import registry
from foldwise.models.base import Hyperparameters, Model, TrainingSet
from foldwise.models.foreign import Foreign
from foldwise.outcomes.base import Prediction
from foldwise.outcomes.classification import ClassificationOutput
from foldwise.steps.swarm import minimise

SEARCH_POPULATION = 4
LOG_SCALE_RATIO = 10  # a positive search range this wide is searched on the log scale


@dataclass(frozen=True)
class Trial:
    """One feature view with one set of hyperparameters, and its inner score; higher is better."""

    view_index: int
    hyperparameters: Hyperparameters
    score: float
    log_loss: float


@dataclass
class TuningResult:
    """The search of one model in one outer fold.

    Attributes:
        view_names: The feature views that were tried.
        best_trial: Without inner folds, the widest view at the default hyperparameters.
        trials: All trials, in order.
        inner_probabilities: The best trial's, for `Split.inner_test_indices`. None without inner folds.
        class_priors: Of the outer training rows, after resampling.
        feature_count: Of the best view.
        curves: Progress curves by name, for the report.
    """

    view_names: list[str]
    best_trial: Trial
    trials: list[Trial] = field(default_factory=list)
    inner_probabilities: Probabilities | None = None
    class_priors: list[Floats] = field(default_factory=list)
    feature_count: int = 0
    curves: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class TunedModel:
    view_index: int
    models: LabelModels
    output: ClassificationOutput


def build_model(config: ModelConfig) -> Model:
    """The unfitted estimator, with the config's fixed parameters."""
    if config.is_foreign:
        return Foreign(config.model, config.params)
    model = registry.create(config.model)
    parameters = model.get_params()
    for name in [*config.params, *(config.grid or ()), *(config.search or {}).get("space", ())]:
        if name not in parameters:
            raise FoldwiseError(
                f"The model {config.model!r} has no parameter {name!r}. {suggest_name(name, parameters)}\n"
                f"Its parameters are {', '.join(parameters)}."
            )
    return model.set_params(**config.params)


class TunedCandidate(Candidate[TuningResult, TunedModel]):
    """One entry of `models` with one resampling, in the outer fold of `context`."""

    def __init__(
        self,
        config: ModelConfig,
        resampling: ResamplingConfig,
        context: SplitContext,
        learner_type: type[Learner] = Learner,
    ) -> None:
        recipe = context.experiment.recipe
        split_name = context.split.name
        self.key = (config.name, resampling.method)
        self.config = config
        self.learner = learner_type(
            build_model(config),
            context.labels.class_counts,
            context.experiment.tuning.two_level,
            derive_seed(context.seed, config.name, split_name),
        )
        # Both lists have an entry for each feature view.
        self.folds: list[NestedFold] = context.cache[get_nested_folds_key(recipe, split_name)]
        self.resamples: list[NestedResampledIndices] = context.cache[
            get_resampling_key(recipe, resampling, split_name)
        ]

    def tune(self, context: SplitContext) -> TuningResult:
        widest_view = Trial(len(self.folds) - 1, {}, np.nan, np.nan)
        result = TuningResult([fold.view for fold in self.folds], widest_view)
        if context.split.inner:
            for view_index in range(len(self.folds)):
                if self.config.search:
                    self._search(context, result, view_index)
                else:
                    self._run_trials(context, result, view_index, self._build_grid(context, view_index))
        return result

    def fit(self, context: SplitContext, tuning: TuningResult) -> TunedModel:
        """Also complete `tuning` with what only the fit on the outer training rows shows."""
        view_index = tuning.best_trial.view_index
        training = self._build_outer_training_set(context, view_index)
        models = self.learner.fit(tuning.best_trial.hyperparameters, training)
        tuning.class_priors = compute_class_priors(
            training.classes, context.labels.class_counts, training.weights
        )
        tuning.feature_count = training.values.shape[1]
        tuning.curves = self.folds[view_index].curves | tuning.curves | self.learner.curves
        rule = context.scorer.fit_decision_rule(tuning.inner_probabilities, tuning.class_priors, refine=True)
        return TunedModel(view_index, models, ClassificationOutput([], None, rule))

    def predict(self, context: SplitContext, model: TunedModel) -> Prediction:
        values = self.folds[model.view_index].outer.test_values
        return model.output.predict(model.models.compute_probabilities(values))

    def is_selectable(self, model: TunedModel) -> bool:
        """`selected` is saved, so it takes no estimator that could not be converted to plain numbers."""
        return not any(isinstance(aligned.predictor, Foreign) for aligned in model.models.predictors)

    def get_scored_mask(self, context: SplitContext) -> Mask:
        return self.resamples[0].scored_mask

    def _build_outer_training_set(self, context: SplitContext, view_index: int) -> TrainingSet:
        return self.folds[view_index].outer.build_training_rows(
            self.resamples[view_index].outer, context.labels
        )

    def _build_grid(self, context: SplitContext, view_index: int) -> list[Hyperparameters]:
        config = self.config
        if config.grid is not None:
            return [dict(zip(config.grid, values, strict=True)) for values in product(*config.grid.values())]
        outer = self.folds[view_index].outer
        default_grid = self.learner.model.get_param_grid(
            context.experiment.tuning.grids, len(outer.train_indices), outer.values.shape[1]
        )
        grid = [
            {name: value for name, value in point.items() if name not in config.params}
            for point in default_grid
        ]
        return [point for index, point in enumerate(grid) if point not in grid[:index]]

    def _run_trials(
        self, context: SplitContext, result: TuningResult, view_index: int, grid: list[Hyperparameters]
    ) -> list[float]:
        """Add a trial to `result` for each point of `grid`, and return their scores."""
        if self.config.is_foreign:
            grid = [{"parameters": self.config.params | point} for point in grid]
        labels = context.labels
        scorer = context.scorer
        by_fold = [
            self.learner.compute_grid_probabilities(
                grid, fold.build_training_rows(indices, labels), fold.test_values
            )
            for fold, indices in zip(
                self.folds[view_index].inner, self.resamples[view_index].inner, strict=True
            )
        ]
        training = self._build_outer_training_set(context, view_index)
        class_priors = compute_class_priors(training.classes, labels.class_counts, training.weights)
        scores = []
        for point, fold_probabilities in zip(grid, zip(*by_fold, strict=True), strict=True):
            probabilities = [np.concatenate(label) for label in zip(*fold_probabilities, strict=True)]
            score = round(
                scorer.score(probabilities, scorer.fit_decision_rule(probabilities, class_priors)), 12
            )
            trial = Trial(view_index, point, score, -scorer.score_probabilities(probabilities, "log_loss"))
            # Few rows leave many ties. They go to the wider view, which depends less on any one feature,
            # and then to the earlier, simpler point.
            best = result.best_trial
            if not result.trials or (score, view_index) > (best.score, best.view_index):
                result.best_trial = trial
                result.inner_probabilities = probabilities
            result.trials.append(trial)
            scores.append(score)
        return scores

    def _search(self, context: SplitContext, result: TuningResult, view_index: int) -> None:
        search: Any = self.config.search
        space = search["space"]

        def compute_losses(positions: Floats) -> Floats:
            grid = [_decode_position(space, position) for position in positions]
            return -np.array(self._run_trials(context, result, view_index, grid))

        minimise(
            compute_losses,
            np.zeros(len(space)),
            np.ones(len(space)),
            budget=search["budget"],
            population=SEARCH_POPULATION,
            seed=self.learner.seed,
        )
        result.curves["best inner score"] = list(accumulate((trial.score for trial in result.trials), max))


def _decode_position(space: dict[str, list[float]], position: Floats) -> Hyperparameters:
    """Map a point of the unit cube to hyperparameters."""
    hyperparameters = {}
    for (name, (low, high)), fraction in zip(space.items(), position, strict=True):
        is_logarithmic = 0 < LOG_SCALE_RATIO * low <= high
        value = low * (high / low) ** fraction if is_logarithmic else low + (high - low) * fraction
        is_integer = isinstance(low, int) and isinstance(high, int)
        hyperparameters[name] = round(value) if is_integer else float(f"{value:.4g}")
    return hyperparameters
