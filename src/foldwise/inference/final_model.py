"""The final model: all that is saved, and the one path by which any of its models predicts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Cohort, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.storage import Serializable, require, require_shape
from foldwise.inference.input_schema import InputSchema
from foldwise.inference.sample_checks import check_samples
from foldwise.inference.selected_model import SelectedModel
from foldwise.metrics.held_out import build_probability_columns
from foldwise.model_selection.router import OUT_OF_DOMAIN_REASON
from foldwise.models.formula import Formula
from foldwise.models.portable import MIN_SIGNAL_COVERAGE
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction
from foldwise.steps.confounders import ConfounderAdjustment

FORMULA_DOMAIN_REASON = f"{OUT_OF_DOMAIN_REASON}: check the formula's cut-off on samples of known class"


class FinalModel(
    Serializable, rename={"input_schema": "contract", "class_priors": "shares", "metadata": "about"}
):
    """A study's models, fitted on all training rows.

    Attributes:
        input_schema: The training features, and what the models need of new samples.
        selected: The headline model.
        formulas: `panel`, signatures, `clinical` and `combined`, by name.
        classes: The class names, by label.
        class_priors: For each label, the training frequencies with shape (classes,).
        metadata: For the manifest.
    """

    input_schema: InputSchema
    selected: SelectedModel
    formulas: dict[str, Formula]
    classes: dict[str, list[str]]
    class_priors: list[Floats]
    metadata: dict[str, Any]

    def get_model(self, name: str) -> SelectedModel | Formula:
        models: dict[str, SelectedModel | Formula] = {"selected": self.selected, **self.formulas}
        if name not in models:
            raise FoldwiseError(f"This model has no {name!r}. It has {format_names(models)}.")
        return models[name]

    def match(self, cohort: Cohort, min_coverage: float | None = None, scale: Scale | None = None) -> Cohort:
        """Give `cohort` the training features. Refuse it if no part of `selected` finds enough of them."""
        cohort, refusal = self.input_schema.match(cohort, min_coverage, scale)
        router = self.selected.router
        if not refusal and not router.is_portable_primary:
            return cohort
        if router.portable is None:
            raise FoldwiseError(refusal)
        coverage = router.portable.compute_coverage(
            ~np.isnan(cohort.values).all(axis=0, keepdims=True)
        ).item()
        if coverage < (min_coverage or MIN_SIGNAL_COVERAGE):
            raise FoldwiseError(refusal or f"The data have only {coverage:.0%} of the model's signal.")
        cohort = replace(cohort, origin=cohort.origin | {"coverage": round(coverage, 6)})
        return cohort.add_notes(f"The portable model finds {coverage:.0%} of its signal.")

    def predict(
        self,
        samples: Samples,
        name: str = "selected",
        min_coverage: float | None = None,
        as_cohort: bool = False,
    ) -> tuple[Prediction, Samples]:
        """Check the samples, and predict them with the model `name`.

        Returns:
            The prediction, and `samples` with any input that another model had to provide.
        """
        model = self.get_model(name)
        selected = None
        if model.needs_selected:
            selected, _ = self.predict(samples, "selected", min_coverage, as_cohort)
            samples = samples.with_selected(selected.probabilities[0])
        elif as_cohort and isinstance(model, Formula):
            raise FoldwiseError(
                f"`{name}` predicts each sample independently. Remove `as_cohort`, or give a cut-off."
            )
        elif as_cohort and self.input_schema.kind == "table":
            raise FoldwiseError(
                "`as_cohort` is for expression and counts, and the model takes a table. Remove it."
            )

        checks = check_samples(model, self.input_schema, samples, min_coverage)
        if selected:  # its errors and warnings propagate to a model that uses its output
            errors = np.where(selected.unclassified_mask, selected.reasons, checks.errors)
            warnings = np.where(selected.warning_mask, selected.reasons, checks.warnings)
            checks = replace(checks, errors=errors, warnings=warnings)
        if isinstance(model, Formula):
            prediction = model.predict(samples, checks)
        else:
            prediction = model.predict(samples, checks, as_cohort)
        prediction = prediction.add_warnings(checks.profile_warnings)
        if isinstance(model, Formula) and not model.clinical:
            is_out_of_domain = self.selected.router.flag_out_of_domain(samples)
            prediction = prediction.add_warnings(np.where(is_out_of_domain, FORMULA_DOMAIN_REASON, ""))
        if not all(
            np.isfinite(values[~prediction.unclassified_mask]).all() for values in prediction.probabilities
        ):
            raise FoldwiseError(
                "The model gives no probabilities, so it is damaged.\nCopy or train it again."
            )
        return prediction, samples

    def build_table(self, ids: pd.Index, prediction: Prediction) -> pd.DataFrame:
        """The table of `foldwise predict`, with a row for each of `ids`."""
        columns: dict[str, object] = {"sample": ids}
        for column_name, class_names, codes in zip(
            ("predicted", "predicted_2"), self.classes.values(), prediction.predicted.T, strict=False
        ):
            columns[column_name] = pd.Index([*class_names, ""])[codes]
        for class_names, probabilities in zip(self.classes.values(), prediction.probabilities, strict=True):
            if any(f"p_{name}" in columns for name in class_names):
                class_names = [f"2_{name}" for name in class_names]
            columns |= build_probability_columns(class_names, probabilities)
        columns["unlike_training"] = np.where(prediction.reasons != "", "yes", "no")
        columns["reason"] = pd.array(prediction.reasons, dtype="str")
        return pd.DataFrame(columns)

    def validate(self) -> None:
        class_counts = [len(names) for names in self.classes.values()]
        require(1 <= len(class_counts) <= 2, f"Expected 1 or 2 labels, got {len(class_counts)}")
        for priors, class_count in zip(self.class_priors, class_counts, strict=True):
            require_shape((class_count,), priors)
        feature_count = self.input_schema.validate()
        self.selected.validate(feature_count, class_counts)
        term_count = sum(encoder.term_count for encoder in self.input_schema.confounders)
        for adjustment in (
            self.selected.ensemble.pipeline.find_step(ConfounderAdjustment),
            getattr(self.selected.router.in_domain, "adjustment", None),
        ):
            if adjustment:
                require_shape((term_count,), adjustment.means)
        is_table = self.input_schema.kind == "table"
        require(not (is_table and self.selected.router.portable), "Expected no portable model for a table")
        for formula in self.formulas.values():
            formula.validate(feature_count, class_counts[0])
