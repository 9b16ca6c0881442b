"""Compares each published signature with random gene lists of its size (Venet et al. 2011)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.core.arrays import Ints
from foldwise.core.moments import select_even_indices
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import BiomarkerConfig
from foldwise.data.dataset import Dataset
from foldwise.metrics.classification import compute_auc
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.model_selection.candidate import SplitContext
from foldwise.model_selection.cross_validation import cross_validate
from foldwise.model_selection.formula_candidates import GeneListCandidate
from foldwise.models.formula_fitting import get_log_expression
from foldwise.models.gene_lists import GeneList, resolve_gene_lists
from foldwise.steps.depth import DepthFilter

RANDOM_LIST_COUNT = 99
POOL_GENES_PER_LIST = 20
MAX_SCREENED_ROWS = 200
MIN_MEASURED_FRACTION = 0.8
SIGNATURE_COLUMNS = ["signature", "genes", "found", "missing", "auc", "random_auc", "p_value"]


def build_signatures_table(
    data: Dataset, contexts: Sequence[SplitContext], config: BiomarkerConfig
) -> pd.DataFrame:
    """Return one row per signature. AUCs are means over the folds of the first repeat.

    A random list's gene directions are fitted in each fold, like those of a signature without directions.
    """
    contexts = [
        context
        for context in contexts
        if context.split.repeat == 1 and len(set(data.targets[context.split.test_indices, 0])) > 1
    ]
    depth_filter = DepthFilter(data)
    fold_genes: dict[tuple[str, int], tuple[Ints, Ints]] = {}
    rows = []
    for name, gene_list in resolve_gene_lists(data, config).items():
        observed_auc = median_auc = p_value = np.nan
        if contexts:
            rng = np.random.default_rng(derive_seed(contexts[0].seed, "random lists"))
            gene_lists = [gene_list, *_draw_gene_lists(data, len(gene_list.genes), rng)]
            # The AUC within a fold needs neither a calibration nor a cut-off, and so no inner folds.
            candidates = [
                GeneListCandidate(str(index), genes, None, False, depth_filter, fold_genes)
                for index, genes in enumerate(gene_lists)
            ]
            fresh_contexts = (replace(context, operating_point=None, results={}) for context in contexts)
            observed_auc, *random_aucs = map(_average_fold_aucs, cross_validate(candidates, fresh_contexts))
            median_auc = float(np.median(random_aucs))
            p_value = (1 + sum(auc >= observed_auc for auc in random_aucs)) / (1 + RANDOM_LIST_COUNT)
        found_count = len(gene_list.genes)
        missing = gene_list.missing
        rows.append(
            (
                name,
                found_count + len(missing),
                found_count,
                ", ".join(missing),
                observed_auc,
                median_auc,
                p_value,
            )
        )
    return pd.DataFrame(rows, columns=SIGNATURE_COLUMNS)


def _draw_gene_lists(data: Dataset, size: int, rng: np.random.Generator) -> list[GeneList]:
    """Sample from the features that are above zero in most samples, or from all if those are too few."""
    pool = rng.permutation(len(data.cohort.features))[: POOL_GENES_PER_LIST * RANDOM_LIST_COUNT + size]
    log_values = get_log_expression(data, select_even_indices(len(data.targets), MAX_SCREENED_ROWS), pool)
    measured = pool[np.isfinite(log_values).mean(axis=0) > MIN_MEASURED_FRACTION]
    if len(measured) > size:
        pool = measured
    size = min(size, len(pool))
    return [
        GeneList(list(rng.choice(pool, (size, 1), replace=False)), np.zeros(size, dtype=int), [], None)
        for _ in range(RANDOM_LIST_COUNT)
    ]


def _average_fold_aucs(held_out: HeldOutPredictions) -> float:
    weights = held_out.weights + 1e-12  # a fold whose batches each hold one class has no weight
    fold_masks = (held_out.folds == fold for fold in np.unique(held_out.folds))
    aucs = [
        compute_auc(held_out.truth[mask, 0], held_out.probabilities[0][mask], weights[mask])
        for mask in fold_masks
    ]
    return float(np.mean(aucs))
