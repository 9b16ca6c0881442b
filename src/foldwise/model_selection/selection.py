"""`selected`: picks and blends the other candidates by their inner-fold scores alone."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from foldwise.core.arrays import Floats, Probabilities
from foldwise.core.settings import RESAMPLING_METHODS, Experiment
from foldwise.metrics.held_out import AS_COHORT, CONFOUNDERS_UNKNOWN
from foldwise.model_selection.calibration import fit_probability_calibration
from foldwise.model_selection.candidate import (
    PORTABLE,
    SELECTED,
    Candidate,
    CandidateKey,
    InnerScores,
    SplitContext,
    get_fitted_model_key,
)
from foldwise.model_selection.ensemble import Ensemble, EnsembleMember, average_by_label
from foldwise.model_selection.router import DomainRouter, mix_probabilities
from foldwise.model_selection.tuning import Trial, TuningResult
from foldwise.models.formula import Formula
from foldwise.models.portable import MIN_COHORT_SIZE, PortableModel
from foldwise.models.registry import MODELS
from foldwise.models.samples import SampleChecks
from foldwise.outcomes.base import Prediction
from foldwise.outcomes.classification import ClassificationOutput

MAX_MEMBERS = 3
SHARED_WEIGHT = 0.5  # the in-domain weight with `cohorts`, if the ensemble clearly helps the portable model


@dataclass(frozen=True)
class Selection:
    """`selected` in one outer fold, without its members' fits.

    Attributes:
        selected_trials: The members, each with its best view and hyperparameters.
        output: Calibrates the members' mean probabilities, and decides on them.
        router: Mixes that with the portable model.
        inner_probabilities: Its own, for `Split.inner_test_indices`. None without inner folds.
    """

    selected_trials: dict[CandidateKey, Trial]
    output: ClassificationOutput
    router: DomainRouter
    inner_probabilities: Probabilities | None


@dataclass
class FittedModels:
    """The main experiment's `selected` and formulas, by split name."""

    selections: dict[str, Selection] = dataclasses.field(default_factory=dict)
    formulas: dict[str, dict[str, Formula]] = dataclasses.field(default_factory=dict)


class SelectedCandidate(Candidate[Selection, Selection]):
    """Its input is the predictions of the candidates in `SplitContext.results`."""

    key = SELECTED

    def tune(self, context: SplitContext) -> Selection:
        selection = _blend_best_candidates(context)
        portable_probabilities = None
        if portable := context.results.get(PORTABLE):
            inner: InnerScores | None = portable.tuning
            if inner and np.array_equal(inner.rows, context.split.inner_test_indices):
                portable_probabilities = portable.model.convert_scores(inner.scores)
            selection = _attach_portable(context, selection, portable.model, portable_probabilities)
        return _apply_operating_point(context, selection, portable_probabilities)

    def fit(self, context: SplitContext, tuning: Selection) -> Selection:
        """Its members are fitted already."""
        return tuning

    def predict(self, context: SplitContext, model: Selection, as_cohort: bool = False) -> Prediction:
        predictions = (context.results[key].prediction for key in model.selected_trials)
        by_member = [prediction.probabilities for prediction in predictions if prediction]
        probabilities = model.output.transform(average_by_label(by_member))
        samples = context.test_samples
        return model.router.predict(
            samples,
            SampleChecks.accept_all(len(samples)),
            lambda mask: [values[mask] for values in probabilities],
            model.output,
            as_cohort,
        )

    def predict_variants(self, context: SplitContext, model: Selection) -> dict[str, Prediction]:
        predictions = {}
        if context.split.site and model.router.portable:
            as_cohort = len(context.test_samples) >= MIN_COHORT_SIZE
            predictions[AS_COHORT] = self.predict(context, model, as_cohort)
        if context.data.cleaning.added_confounders and context.experiment.main:
            predictions[CONFOUNDERS_UNKNOWN] = _predict_without_added_confounders(context, model)
        return predictions


def _predict_without_added_confounders(context: SplitContext, selection: Selection) -> Prediction:
    """Predict the held-out rows as the saved model predicts a file that lacks those columns."""
    encoders = context.data.confounder_encoders
    is_known = np.repeat(
        [encoder.is_required for encoder in encoders], [encoder.term_count for encoder in encoders]
    )
    terms = np.where(is_known, context.data.confounder_terms[context.split.test_indices], np.nan)
    samples = context.test_samples.with_terms(terms)
    ensemble = assemble_ensemble(context, selection)
    return selection.router.predict(
        samples,
        SampleChecks.accept_all(len(samples)),
        lambda mask: ensemble.compute_probabilities(samples.encode(ensemble.pipeline, mask)),
        selection.output,
    )


def _blend_best_candidates(context: SplitContext) -> Selection:
    """Blend the best few that the inner folds cannot tell apart: among those, the winner is chance."""
    scorer = context.scorer
    tunings: dict[CandidateKey, TuningResult] = {
        key: context.results[key].tuning
        for key in _order_by_simplicity(context.experiment)
        if context.results[key].is_selectable
    }
    keys = list(tunings)
    has_inner_folds = len(scorer.targets) > 0
    if has_inner_folds:
        keys.sort(key=lambda key: -tunings[key].best_trial.score)
        best_score = tunings[keys[0]].best_trial.score
        min_score = best_score - scorer.estimate_standard_error(best_score)
        keys = [key for key in keys if tunings[key].best_trial.score >= min_score][:MAX_MEMBERS]

    membership = scorer.subclass_membership if scorer.tuning.two_level == "hierarchical" else None
    member_priors = average_by_label([tunings[key].class_priors for key in keys])
    output = ClassificationOutput([], membership, scorer.fit_decision_rule(None, member_priors))
    inner_probabilities = None
    if has_inner_folds:
        by_member = (tunings[key].inner_probabilities for key in keys)
        averaged = average_by_label([probabilities for probabilities in by_member if probabilities])
        calibrations = map(fit_probability_calibration, averaged, scorer.targets.T, strict=True)
        output = replace(output, calibrations=list(calibrations))
        inner_probabilities = output.transform(averaged)
        rule = scorer.fit_decision_rule(inner_probabilities, scorer.class_priors, refine=True)
        output = replace(output, rule=rule)
    router = DomainRouter(None, 1.0, scorer.fit_decision_rule(None, scorer.class_priors))
    return Selection({key: tunings[key].best_trial for key in keys}, output, router, inner_probabilities)


def _order_by_simplicity(experiment: Experiment) -> list[CandidateKey]:
    """The order that breaks ties. The order in the config does not change it."""
    models = sorted(
        ([*MODELS, config.model].index(config.model), config.name) for config in experiment.models
    )
    methods = sorted(
        (resampling.method for resampling in experiment.resamplings), key=RESAMPLING_METHODS.index
    )
    return [(name, method) for _, name in models for method in methods]


def _attach_portable(
    context: SplitContext, selection: Selection, portable: PortableModel, inner_probabilities: Floats | None
) -> Selection:
    assert context.portable_fits is not None
    detector = context.portable_fits.detector
    router = replace(selection.router, portable=portable, in_domain=detector or 0.0)
    if detector or inner_probabilities is None or selection.inner_probabilities is None:
        return dataclasses.replace(selection, router=router)

    scorer = context.scorer
    weights = np.full(len(inner_probabilities), SHARED_WEIGHT)
    mixed = mix_probabilities(selection.inner_probabilities[0], inner_probabilities, weights)
    portable_score = scorer.score([inner_probabilities], router.portable_rule)
    min_score = portable_score + scorer.estimate_standard_error(portable_score)
    if context.split.is_tuned_by_cohort and scorer.score(mixed, router.portable_rule) > min_score:
        router = replace(router, in_domain=SHARED_WEIGHT)
        return dataclasses.replace(selection, router=router, inner_probabilities=mixed)
    return dataclasses.replace(selection, router=router, inner_probabilities=[inner_probabilities])


def _apply_operating_point(
    context: SplitContext, selection: Selection, portable_probabilities: Floats | None
) -> Selection:
    """The ensemble and the portable model each get a cut-off from their own inner probabilities."""
    operating_point = context.operating_point
    if operating_point is None or selection.inner_probabilities is None:
        return selection
    rows = context.split.inner_test_indices
    rule = portable_rule = operating_point.fit_decision_rule(selection.inner_probabilities[0], rows)
    if portable_probabilities is not None and not selection.router.is_portable_primary:
        portable_rule = operating_point.fit_decision_rule(portable_probabilities, rows)
    return dataclasses.replace(
        selection,
        output=replace(selection.output, rule=rule),
        router=replace(selection.router, portable_rule=portable_rule),
    )


def assemble_ensemble(context: SplitContext, selection: Selection) -> Ensemble:
    """The main experiment's ensemble in this split, from the very steps and fits that were scored."""
    view_indices = sorted({trial.view_index for trial in selection.selected_trials.values()})
    members = [
        EnsembleMember(
            view_indices.index(trial.view_index), context.cache[get_fitted_model_key(key, context.split)]
        )
        for key, trial in selection.selected_trials.items()
    ]
    views = list(context.steps.views.values())
    return Ensemble(
        context.steps.pipeline, [views[index] for index in view_indices], members, selection.output
    )
