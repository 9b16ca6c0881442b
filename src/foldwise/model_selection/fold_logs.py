"""The tables of what each tuned candidate did in each fold."""

from collections.abc import Iterator
from typing import Any

from foldwise.metrics.registry import get_metric
from foldwise.model_selection.candidate import SELECTED, SplitContext
from foldwise.model_selection.selection import Selection
from foldwise.model_selection.tuning import TuningResult

FOLD_KEY_COLUMNS = ["protocol", "variant", "model", "resampling", "repeat", "fold"]
LOG_COLUMNS = {
    "timings": [
        *FOLD_KEY_COLUMNS,
        "tuning_seconds",
        "training_seconds",
        "prediction_seconds",
        "predicted_rows",
    ],
    "tuning": [*FOLD_KEY_COLUMNS, "features", "setting", "score", "log_loss", "chosen"],
    "selection": [*FOLD_KEY_COLUMNS, "features", "n_features", "setting", "score", "weight"],
    "curves": [*FOLD_KEY_COLUMNS, "curve", "step", "value"],
}


def iter_log_rows(context: SplitContext) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield a table's name and a row of it, for a split whose candidates are all fitted."""
    experiment = context.experiment
    split = context.split
    selection: Selection = context.results[SELECTED].model
    in_domain = selection.router.in_domain
    member_weight = (in_domain if isinstance(in_domain, float) else 1) / len(selection.selected_trials)
    sign = get_metric(experiment.tuning.metric).sign
    for key, result in context.results.items():
        tuning = result.tuning
        if not isinstance(tuning, TuningResult):
            continue
        fold_key = (experiment.protocol, experiment.variant, *key, split.repeat, split.fold)
        best = tuning.best_trial
        weight = member_weight if key in selection.selected_trials else 0.0
        best_view = tuning.view_names[best.view_index]
        best_setting = _format_hyperparameters(best.hyperparameters)
        yield (
            "selection",
            (*fold_key, best_view, tuning.feature_count, best_setting, sign * best.score, weight),
        )
        for trial in tuning.trials:
            view = tuning.view_names[trial.view_index]
            setting = _format_hyperparameters(trial.hyperparameters)
            yield "tuning", (*fold_key, view, setting, sign * trial.score, trial.log_loss, int(trial == best))
        if not split.is_final:
            yield "timings", (*fold_key, *result.seconds, len(split.test_indices))
            for curve, values in tuning.curves.items():
                for step, value in enumerate(values, start=1):
                    yield "curves", (*fold_key, curve, step, value)


def _format_hyperparameters(hyperparameters: dict[str, Any]) -> str:
    flattened = hyperparameters.get("parameters", hyperparameters)  # a foreign classifier's are nested
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in flattened.items()
    )
