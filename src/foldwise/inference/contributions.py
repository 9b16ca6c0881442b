"""Per-sample feature contributions to the log odds of the predicted class."""

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints
from foldwise.inference.final_model import FinalModel
from foldwise.inspection.ablation import MAX_ABLATIONS, iter_ablated_probabilities
from foldwise.models.formula import Formula, get_term_names
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction
from foldwise.steps.encoding import Encoding

TOP_FEATURE_COUNT = 5
ADDITIVITY_TOLERANCE = 0.01  # in log odds


def _compute_log_odds(probabilities: Floats, classes: Ints, runners_up: Ints) -> Floats:
    rows = np.arange(len(classes))
    return np.log(probabilities[rows, classes] + 1e-300) - np.log(probabilities[rows, runners_up] + 1e-300)


def _get_compared_classes(prediction: Prediction) -> tuple[Ints, Ints]:
    """Return each sample's predicted class and its most probable other class."""
    classes = prediction.predicted[:, 0]
    probabilities = np.nan_to_num(prediction.probabilities[0])
    probabilities[np.arange(len(classes)), classes] = -1
    return classes, probabilities.argmax(axis=1)


def explain_formula(
    model: FinalModel, formula: Formula, samples: Samples, prediction: Prediction
) -> pd.DataFrame:
    """Tabulate the contributions of a linear formula's terms, which are exactly additive."""
    classes, runners_up = _get_compared_classes(prediction)
    schema = model.input_schema
    rows = np.arange(len(samples))
    scores = formula.compute_scores(samples)
    names = get_term_names(formula, schema.features, schema.reader.levels if schema.reader else {})
    base_log_odds = formula.weights @ formula.means + formula.intercepts
    contributions = formula.compute_deviations(formula.read_inputs(samples)) * (
        formula.weights[classes] - formula.weights[runners_up]
    )
    total_log_odds = scores[rows, classes] - scores[rows, runners_up]
    return _build_contribution_table(
        model,
        names,
        contributions,
        base_log_odds[classes] - base_log_odds[runners_up],
        total_log_odds,
        prediction,
    )


def explain_selected(model: FinalModel, samples: Samples, prediction: Prediction) -> pd.DataFrame:
    """Tabulate the contributions to the predictions of `selected`.

    For an in-domain sample, a contribution is the drop in log odds when the feature is set to missing. For a
    sample routed to the portable model, it is that model's linear term.
    """
    schema = model.input_schema
    ensemble = model.selected.ensemble
    portable = model.selected.router.portable
    values = samples.values
    (classes, runners_up) = _get_compared_classes(prediction)
    in_domain = ~prediction.unclassified_mask & ~prediction.portable_mask
    features = schema.used_indices[np.argsort(-schema.feature_importance, kind="stable")[:MAX_ABLATIONS]]
    portable_features = portable.columns[: portable.weights.shape[1]] if portable else features[:0]
    contributions = np.zeros((len(values), len(features) + len(portable_features)))
    base_log_odds = np.zeros(len(values))
    if in_domain.any():
        encoded = samples.encode(ensemble.pipeline, in_domain)
        encoding = ensemble.pipeline.find_step(Encoding)
        encoded_missing = encoding.transform(np.full((1, encoding.source_columns.max() + 1), np.nan))
        ablations = iter_ablated_probabilities(
            ensemble, encoded, features.tolist(), lambda columns: encoded_missing[:, columns]
        )
        full_log_odds, empty_log_odds, *ablated_log_odds = (
            _compute_log_odds(probabilities[0], classes[in_domain], runners_up[in_domain])
            for probabilities in (
                ensemble.compute_probabilities(encoded),
                ensemble.compute_probabilities(encoded_missing.repeat(in_domain.sum(), 0)),
                *ablations,
            )
        )
        contributions[in_domain, : len(features)] = (full_log_odds - np.array(ablated_log_odds)).T
        base_log_odds[in_domain] = empty_log_odds
    if portable and (out_of_domain := prediction.portable_mask).any():
        weights = portable.slope * (
            portable.weights[classes[out_of_domain]] - portable.weights[runners_up[out_of_domain]]
        )
        contributions[out_of_domain, len(features) :] = (
            np.nan_to_num(portable.compute_profiles(values[out_of_domain])) * weights
        )
        portable_log_odds = _compute_log_odds(
            portable.compute_probabilities(values[out_of_domain]),
            classes[out_of_domain],
            runners_up[out_of_domain],
        )
        base_log_odds[out_of_domain] = portable_log_odds - contributions[out_of_domain].sum(axis=1)
    names = [schema.features[index] for index in (*features, *portable_features)]
    return _build_contribution_table(
        model,
        names,
        contributions,
        base_log_odds,
        _compute_log_odds(prediction.probabilities[0], classes, runners_up),
        prediction,
    )


def _build_contribution_table(
    model: FinalModel,
    names: list[str],
    contributions: Floats,
    base_log_odds: Floats,
    total_log_odds: Floats,
    prediction: Prediction,
) -> pd.DataFrame:
    """All values are log odds of the predicted class against the runner-up."""
    symbols = np.array([model.input_schema.symbols.get(name, name) for name in names])
    top_indices = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :TOP_FEATURE_COUNT]
    top_contributions = np.take_along_axis(contributions, top_indices, axis=1)
    columns: dict[str, object] = {}
    for index in range(top_indices.shape[1]):
        columns |= {
            f"feature_{index + 1}": symbols[top_indices[:, index]],
            f"push_{index + 1}": top_contributions[:, index],
        }
    columns |= {
        "push_others": contributions.sum(axis=1) - top_contributions.sum(axis=1),
        "log_odds_usual": base_log_odds,
        "log_odds": total_log_odds,
    }
    columns["adds_up"] = np.where(
        np.abs(base_log_odds + contributions.sum(axis=1) - total_log_odds) < ADDITIVITY_TOLERANCE, "yes", "no"
    )
    table = pd.DataFrame(columns).round(6)
    return table.mask(np.broadcast_to(prediction.unclassified_mask[:, None], table.shape))
