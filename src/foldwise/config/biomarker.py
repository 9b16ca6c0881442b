"""Parses the biomarker keys of a study: panel, clinical, signatures and operating point."""

from collections.abc import Sequence

from foldwise.config.experiments import RESERVED_NAMES, ConfigBlock, as_strings
from foldwise.config.schema import as_text
from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import BiomarkerConfig, Experiment, GeneSignature

SINGLE_LABEL_KEYS = ("panel", "clinical", "signatures", "operating_point", "prevalence")


def parse_biomarker_config(
    study: ConfigBlock, experiments: Sequence[Experiment], label_count: int
) -> BiomarkerConfig:
    if label_count > 1 and (keys := [key for key in SINGLE_LABEL_KEYS if study.get(key)]):
        raise FoldwiseError(f"`{keys[0]}` takes one label, and this study has two. Remove it, or a label.")
    if experiments[0].recipe.design.inner_folds == 0:
        for key in {"operating_point", "clinical"} & set(study):
            raise FoldwiseError(f"`{key}` is fitted on the inner folds. Remove `inner_folds: 0`.")
    used_names = [
        *RESERVED_NAMES,
        *{entry.name.casefold() for experiment in experiments for entry in experiment.models},
    ]
    added_names = ["panel"] if study.get("panel") else []
    if "clinical" in study:
        added_names += ["clinical", "combined"]
    for name in study.get("signatures", {}):
        if name.casefold() in [*used_names, "panel", "clinical", "combined"]:
            raise FoldwiseError(f"The name {name!r} is a model's. Give the signature another.")
    for name in set(added_names) & set(used_names):
        raise FoldwiseError(f"The model name {name!r} is taken. Give the entry another `name`.")
    has_default_panel = label_count == 1 and "paper" not in study and "panel" not in used_names
    signatures = {name: _parse_signature(genes) for name, genes in study.get("signatures", {}).items()}
    return BiomarkerConfig(
        study.get("panel", None if has_default_panel else 0),
        as_strings(study.get("clinical")),
        signatures,
        next(iter(study.get("operating_point", {}).items()), None),
        as_text(study["positive"]) if "positive" in study else None,
    )


def _parse_signature(genes: object) -> GeneSignature:
    if isinstance(genes, dict):
        return GeneSignature(**{key: as_strings(symbols) for key, symbols in genes.items()})
    return GeneSignature(genes=as_strings(genes))
