"""The one loop over outer folds, which gathers every candidate's held-out predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.data.dataset import Dataset
from foldwise.metrics.held_out import ADJUSTED, AS_COHORT, HeldOutPredictions, format_variant
from foldwise.model_selection.candidate import (
    BASELINE,
    SELECTED,
    Candidate,
    CandidateKey,
    SplitContext,
    fit_candidate,
)
from foldwise.model_selection.splits import Split
from foldwise.outcomes.base import Prediction


@dataclass(frozen=True)
class FoldPredictions:
    split: Split
    rows: Ints
    prediction: Prediction


def cross_validate(
    candidates: Sequence[Candidate[Any, Any]], contexts: Iterable[SplitContext]
) -> list[HeldOutPredictions]:
    """Fit `candidates` in order in each split of one experiment, and join the held-out predictions.

    Each context's `results` gains the candidates' results, and may already hold those of training jobs. A
    candidate is reported only if it has a prediction in every outer fold.

    Returns:
        `selected`'s and the baseline's predictions first, then the others in the order of `results`, then
        the variants that need no other fit.
    """
    unreported = {candidate.key for candidate in candidates if not candidate.is_reported}
    by_suffix: dict[str, dict[CandidateKey, list[FoldPredictions]]] = {"": {SELECTED: [], BASELINE: []}}
    fold_count = 0
    for context in contexts:
        for candidate in candidates:
            if fitted := fit_candidate(candidate, context):
                context.results[candidate.key] = fitted
        split = context.split
        fold_count += not split.is_final
        for key, result in context.results.items():
            for suffix, prediction in {"": result.prediction, **result.variant_predictions}.items():
                if prediction and key not in unreported:
                    mask = result.scored_mask
                    parts = by_suffix.setdefault(suffix, {}).setdefault(key, [])
                    parts.append(FoldPredictions(split, split.test_indices[mask], prediction.take(mask)))
    if not fold_count:
        return []
    experiment = context.experiment
    data = context.data
    plain = by_suffix[""]
    if data.demographic_weights is not None:  # the same predictions, weighted otherwise
        by_suffix[ADJUSTED] = {key: plain[key] for key in (SELECTED, BASELINE)}
    return [
        _join_folds(
            data,
            ("cv", experiment.protocol, format_variant(experiment.variant, suffix), *key),
            parts,
            data.demographic_weights if suffix == ADJUSTED else None,
        )
        for suffix, folds in by_suffix.items()
        for key, parts in folds.items()
        if len(parts) == fold_count or (parts and suffix == AS_COHORT)
    ]


def _join_folds(
    data: Dataset, key: tuple[str, str, str, str, str], parts: list[FoldPredictions], weights: Floats | None
) -> HeldOutPredictions:
    splits = [part.split for part in parts]
    rows = np.concatenate([part.rows for part in parts])
    lengths = [len(part.rows) for part in parts]
    by_label = zip(*(part.prediction.probabilities for part in parts), strict=True)
    folds_per_repeat = len(splits) / len({split.repeat for split in splits})
    test_count = sum(len(split.test_indices) for split in splits)
    train_count = sum(len(split.train_indices) for split in splits)
    return HeldOutPredictions(
        key=key,
        repeats=np.repeat([split.repeat for split in splits], lengths),
        folds=np.repeat([split.fold for split in splits], lengths),
        samples=data.ids[rows],
        groups=data.groups[rows],
        truth=data.targets[rows],
        predicted=np.concatenate([part.prediction.predicted for part in parts]),
        probabilities=[np.concatenate(probabilities) for probabilities in by_label],
        weights=(data.weights if weights is None else weights)[rows],
        sites=np.repeat([split.site for split in splits], lengths) if splits[0].site else None,
        test_train_ratio=folds_per_repeat * test_count / train_count,
    )
