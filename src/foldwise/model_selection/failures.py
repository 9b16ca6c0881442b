"""Excludes models that fail to train, so that the study continues with the others."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import Experiment
from foldwise.model_selection.folds import Cache

Failures = dict[str, str]  # model name -> cause


def get_failure_key(model_name: str) -> str:
    """The cache key of a model's cause of failure."""
    return f"failure/{model_name}"


def collect_failures(experiments: Sequence[Experiment], cache: Cache) -> Failures:
    names = [config.name for experiment in experiments for config in experiment.models]
    return {name: cache[get_failure_key(name)] for name in names if get_failure_key(name) in cache}


def read_failures(run_record: Path) -> Failures:
    return json.loads(run_record.read_bytes())["failed_models"]


def format_failures(failures: Failures) -> list[str]:
    return [
        f"The model {name} failed, and is left out: {' '.join(cause.split())}"
        for name, cause in failures.items()
    ]


def drop_failed_models(experiments: Sequence[Experiment], failures: Failures) -> list[Experiment]:
    """Return the experiments that still have a model. Raise if the main experiment has none."""
    remaining = [
        replace(
            experiment, models=tuple(config for config in experiment.models if config.name not in failures)
        )
        for experiment in experiments
    ]
    if not remaining[0].models:
        raise FoldwiseError("\n".join(["No model is left to score.", *format_failures(failures)]))
    return [experiment for experiment in remaining if experiment.models]
