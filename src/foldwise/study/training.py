"""The `train` stage: tunes and fits the candidates under `models`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from foldwise.core.log import describe_exception, log, log_progress
from foldwise.core.settings import Experiment
from foldwise.data.targets import Labels
from foldwise.model_selection.candidate import (
    SplitContext,
    fit_candidate,
    get_fitted_model_key,
    get_result_key,
)
from foldwise.model_selection.failures import get_failure_key
from foldwise.model_selection.folds import Cache
from foldwise.model_selection.learner import Learner
from foldwise.model_selection.splits import SplitPlans, get_experiment_splits
from foldwise.model_selection.tuning import TunedCandidate
from foldwise.papers.published.training import TrueLinkLearner

Artifacts = Iterable[tuple[str, object]]


def train_candidates(
    experiments: Sequence[Experiment],
    labels: Labels,
    plans: SplitPlans,
    cache: Cache,
    seed: int,
    shard: int = 0,
    shard_count: int = 1,
) -> Iterator[tuple[str, object]]:
    """Yield, by cache key, the result of each model, resampling and outer fold in the shard, from 0."""
    work = [
        (experiment, split, resampling, config)
        for experiment in experiments
        for resampling in experiment.resamplings
        for split in get_experiment_splits(experiment, plans)
        for config in experiment.resolve_booster(labels.kind).models
    ]
    for experiment, split, resampling, config in log_progress(work[shard::shard_count], "folds"):
        context = SplitContext(experiment, split, labels, cache, seed)
        learner_type = TrueLinkLearner if experiment.protocol == "published" else Learner
        candidate = TunedCandidate(config, resampling, context, learner_type)
        result = fit_candidate(candidate, context)
        assert result is not None
        yield get_result_key(experiment, candidate.key, split), replace(result, model=None)
        if experiment.main and result.is_selectable:
            yield get_fitted_model_key(candidate.key, split), result.model.models


def store_or_record_failure(
    model_name: str, artifacts: Artifacts, store: Callable[[Artifacts], object]
) -> None:
    """Pass a model's `artifacts` to `store`. If training fails, store the cause instead of raising."""
    try:
        store(artifacts)
    except MemoryError, OSError:  # system errors, which a retry may fix
        raise
    except Exception as error:
        cause = describe_exception(error)
        log.warning("The model %s failed: %s", model_name, cause)
        store([(get_failure_key(model_name), cause)])
