"""Expands a study's variants, sweeps and protocols into experiments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from foldwise.config.schema import as_text, get_study_schema, validate_config, with_defaults
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.settings import (
    BOOSTER,
    BOOSTERS,
    RESAMPLING_METHODS,
    Experiment,
    ModelConfig,
    PreprocessingConfig,
    ResamplingConfig,
    SplitConfig,
    Timing,
    TuningConfig,
)
from foldwise.models.registry import MODELS

ConfigBlock = dict[str, Any]
# Setting one of these in a variant removes the study's values for the others.
MUTUALLY_EXCLUSIVE_KEYS = ({"top", "p_value"}, {"folds", "holdout", "leave_one_batch_out"})
UNUSED_KEYS_BY_METHOD = {"none": {"top", "p_value"}, "concordance": {"p_value"}}
RESERVED_NAMES = ("selected", "baseline")


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_strings(value: Any) -> tuple[str, ...]:
    return tuple(map(as_text, as_list(value)))


def expand_experiments(study: ConfigBlock) -> tuple[Experiment, ...]:
    """Return the experiments of `study`, the main experiment first."""
    experiments: list[Experiment] = []
    for variant, variant_config in _iter_variants(study):
        settings = with_defaults(variant_config, get_study_schema())
        protocols = as_list(settings["protocols"])
        check_names("protocol", protocols, ("leak_free", "published"))
        experiments.append(_build_experiment(variant, "leak_free", settings, main=not experiments))
        if "published" in protocols:
            experiments.append(_build_experiment(variant, "published", settings, main=False))
    main = experiments[0]
    for fraction in study.get("learning_curve", []):
        preprocessing = replace(main.recipe, design=replace(main.recipe.design, train_share=fraction))
        experiments.append(replace(main, variant=f"train_share={fraction}", main=False, recipe=preprocessing))
    return tuple(experiments)


def _iter_variants(study: ConfigBlock) -> Iterator[tuple[str, ConfigBlock]]:
    for name, changes in study.get("variants", {"": {}}).items():
        variant_config = _merge_overrides(study, changes)
        sweep = variant_config.get("sweep", {})
        for values in product(*sweep.values()):
            swept_config, name_parts = variant_config, [name] if name else []
            for path, value in zip(sweep, values, strict=True):
                block, _, key = path.rpartition(".")
                change = {block: {key: value}} if block else {key: value}
                validate_config(
                    change, get_study_schema()["properties"]["variants"]["additionalProperties"], "`sweep`"
                )
                swept_config = _merge_overrides(swept_config, change)
                name_parts.append(f"{key}={str(value).lower() if isinstance(value, bool) else value}")
            yield ", ".join(name_parts), swept_config


def _merge_overrides(base: ConfigBlock, changes: ConfigBlock) -> ConfigBlock:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and key != "sweep":
            removed_keys = {
                name for names in MUTUALLY_EXCLUSIVE_KEYS if any(map(value.get, names)) for name in names
            }
            removed_keys |= UNUSED_KEYS_BY_METHOD.get(value.get("method", ""), set())
            value = {
                name: base_value for name, base_value in base.get(key, {}).items() if name not in removed_keys
            } | value
        merged[key] = value
    return merged


def _build_experiment(variant: str, protocol: str, settings: ConfigBlock, main: bool) -> Experiment:
    timing = settings["published"] if protocol == "published" else {}
    preprocessing = _parse_preprocessing(settings, timing.get("features", "in_fold"))
    return Experiment(
        variant=variant,
        protocol=protocol,
        main=main,
        recipe=preprocessing,
        resamplings=_parse_resamplings(settings["resampling"], timing.get("resampling", "in_fold")),
        models=_parse_models(settings["models"], tuned=preprocessing.design.inner_folds != 0),
        tuning=TuningConfig(
            metric=settings["metric"],
            grids=settings["grids"],
            decision=settings["decision"],
            two_level=settings["two_level"],
            agree=settings.get("agree", settings["two_level"] == "hierarchical"),
        ),
    )


def _parse_preprocessing(settings: ConfigBlock, timing: Timing) -> PreprocessingConfig:
    features = settings["features"]
    evaluation = settings["evaluation"]
    for names in MUTUALLY_EXCLUSIVE_KEYS:
        chosen = sorted(name for name in names if (features | evaluation).get(name))
        if len(chosen) > 1:
            raise FoldwiseError(f"{format_names(chosen)} exclude each other. Keep one.")
    if evaluation["leave_one_batch_out"] and str(settings.get("batch", "none")).casefold() == "none":
        raise FoldwiseError("`leave_one_batch_out` needs the batch column. Add `batch: COLUMN`.")
    if evaluation["leave_one_batch_out"] and "cohorts" in settings:
        raise FoldwiseError("With `cohorts`, each cohort is left out in turn. Remove `leave_one_batch_out`.")
    if unused := UNUSED_KEYS_BY_METHOD.get(features.get("method"), set()) & set(features):
        raise FoldwiseError(f"`method: {features['method']}` has no use for `{min(unused)}`. Remove one.")
    # Cache keys derive from the serialized settings, so numbers are cast to make 1 and 1.0 identical.
    fill = settings["encoding"].get("fill")
    return PreprocessingConfig(
        design=SplitConfig(**evaluation),
        method=features.get("method"),
        top=tuple(sorted(set(as_list(features.get("top"))))),
        p_value=tuple(sorted(set(map(float, as_list(features.get("p_value")))))),
        at_least=features["at_least"],
        contrast=as_strings(features.get("contrast")),
        expressed=float(features["expressed"]),
        search=features["search"],
        fill=None if fill is None else float(fill),
        scale=settings["encoding"]["scale"],
        outliers=settings["outliers"],
        etrf=settings["etrf"],
        timing=timing,
    )


def _parse_entries(config_value: Any, key: str, shorthand_key: str) -> list[ConfigBlock]:
    node = get_study_schema()["properties"][key]["items"]
    return [
        with_defaults({shorthand_key: entry} if isinstance(entry, str) else entry, node)
        for entry in as_list(config_value)
    ]


def _parse_resamplings(config_value: Any, timing: Timing) -> tuple[ResamplingConfig, ...]:
    entries = _parse_entries(config_value, "resampling", "method")
    methods = [entry["method"] for entry in entries]
    check_names("resampling", methods, RESAMPLING_METHODS)
    if len(set(methods)) < len(methods):
        raise FoldwiseError("A resampling is listed twice. To compare its settings, use `variants`.")
    return tuple(ResamplingConfig(**entry, timing=timing) for entry in entries)


def _parse_models(config_value: Any, tuned: bool) -> tuple[ModelConfig, ...]:
    models = [
        ModelConfig(
            entry.get("name") or entry["model"],
            entry["model"],
            entry.get("params", {}),
            entry.get("grid"),
            entry.get("search"),
        )
        for entry in _parse_entries(config_value, "models", "model")
    ]
    check_names("model", [entry.model for entry in models if not entry.is_foreign], [*MODELS, BOOSTER])
    if all(entry.is_foreign for entry in models):
        models.append(ModelConfig("logistic", "logistic", {}, None, None))
    names = [*RESERVED_NAMES, *(entry.name.casefold() for entry in models)]
    if any(entry.model == BOOSTER for entry in models):
        names += BOOSTERS
    for entry in models:
        if entry.model == BOOSTER and entry != ModelConfig(BOOSTER, BOOSTER, {}, None, None):
            raise FoldwiseError(f"`{BOOSTER}` takes no settings. Name {format_names(BOOSTERS)} instead.")
        if names.count(entry.name.casefold()) > 1:
            raise FoldwiseError(f"The model name {entry.name!r} is taken. Give the entry another `name`.")
        if not all(part.isidentifier() for part in entry.model.split(".")):
            raise FoldwiseError(f"{entry.model!r} is not an import path, such as sklearn.svm.SVC.")
        if entry.grid and entry.search:
            raise FoldwiseError(f"The model {entry.name!r} has both `grid` and `search`. Keep one.")
        if not tuned and (entry.grid or entry.search):
            raise FoldwiseError(f"Tuning {entry.name!r} needs inner folds. Remove `inner_folds: 0`.")
        for parameter, (low, high) in (entry.search or {}).get("space", {}).items():
            if low >= high:
                raise FoldwiseError(f"The search range of {parameter!r} must be [low, high].")
    return tuple(models)


def check_names(category: str, names: Sequence[str], choices: Sequence[str]) -> None:
    for name in names:
        if name not in choices:
            raise FoldwiseError(
                f"There is no {category} {name!r}. {suggest_name(name, choices)}\n"
                f"The choices are {', '.join(choices)}."
            )
