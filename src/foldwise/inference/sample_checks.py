"""Decides, for any saved model, which new samples it refuses and which get a warning."""

from dataclasses import replace

import numpy as np

from foldwise.core.errors import format_names
from foldwise.inference.gene_profiles import check_gene_profiles
from foldwise.inference.input_schema import MIN_COVERAGE, InputSchema
from foldwise.inference.selected_model import SelectedModel
from foldwise.models.formula import Formula, get_term_names
from foldwise.models.portable import MIN_SIGNAL_COVERAGE
from foldwise.models.samples import SampleChecks, Samples
from foldwise.outcomes.base import StringArray


def check_samples(
    model: SelectedModel | Formula, schema: InputSchema, samples: Samples, min_coverage: float | None
) -> SampleChecks:
    """Check each sample by itself. `min_coverage` is the user's, and overrules the default limits."""
    if isinstance(model, Formula):
        errors, warnings = _check_formula_inputs(model, schema, samples, min_coverage or MIN_COVERAGE)
        checks = replace(SampleChecks.accept_all(len(samples)), errors=errors, warnings=warnings)
        # A clinical formula reads no genes. `combined` inherits the checks of `selected`.
        return checks if model.clinical else _add_profile_checks(checks, schema, samples)
    return check_ensemble_inputs(schema, samples, min_coverage)


def check_ensemble_inputs(schema: InputSchema, samples: Samples, min_coverage: float | None) -> SampleChecks:
    errors, warnings = schema.validate_samples(samples.values, min_coverage)
    impossible_mask = schema.flag_impossible_logs(samples.get_columns(schema.used_indices)).any(axis=1)
    checks = replace(
        SampleChecks.accept_all(len(samples)),
        errors=errors,
        warnings=warnings,
        impossible_mask=impossible_mask,
        min_portable_coverage=min_coverage or MIN_SIGNAL_COVERAGE,
    )
    return _add_profile_checks(checks, schema, samples)


def _add_profile_checks(checks: SampleChecks, schema: InputSchema, samples: Samples) -> SampleChecks:
    """A profile's error replaces any other, since correcting that other would not get the sample a class."""
    if schema.kind == "table":
        return checks
    errors, warnings = check_gene_profiles(schema.gene_profiles, samples.values)
    return replace(
        checks,
        errors=np.where(errors != "", errors, checks.errors),
        mismatch_mask=errors != "",
        profile_warnings=warnings,
    )


def _check_formula_inputs(
    formula: Formula, schema: InputSchema, samples: Samples, min_coverage: float
) -> tuple[StringArray, StringArray]:
    """Return the errors and the warnings. A missing term takes its training mean."""
    inputs = formula.read_inputs(samples)
    observed_mask = ~np.isnan(inputs)
    names = np.array(get_term_names(formula, schema.features, schema.reader.levels if schema.reader else {}))
    warnings = np.full(len(samples), "", dtype=object)
    for row in np.flatnonzero(~observed_mask.all(axis=1)):
        warnings[row] = f"lacks {format_names(names[~observed_mask[row]].tolist(), 3)}"
    errors = np.where(formula.compute_coverage(observed_mask) >= min_coverage - 1e-9, "", warnings)
    if formula.zero_value is not None:
        errors[~np.isfinite(inputs).any(axis=1) & (errors == "")] = "has only zeros in the formula's genes"
    elif not formula.clinical:
        is_impossible = schema.ranges.flag_impossible(samples.get_columns(schema.used_indices))
        has_impossible_term = is_impossible[:, np.isin(schema.used_indices, formula.columns)].any(axis=1)
        errors[has_impossible_term] = "has a value that is impossibly far from the usual ones"
    return errors, warnings
