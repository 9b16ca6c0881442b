"""Parses a config into `Study` objects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from foldwise.config.aliases import check_config_size
from foldwise.config.biomarker import parse_biomarker_config
from foldwise.config.experiments import ConfigBlock, as_list, as_strings, check_names, expand_experiments
from foldwise.config.papers import load_papers
from foldwise.config.schema import (
    as_text,
    coerce_yaml_types,
    get_study_schema,
    load_schema,
    validate_config,
    with_defaults,
)
from foldwise.core.errors import FoldwiseError, add_error_context, format_names
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import (
    BiomarkerConfig,
    CleaningConfig,
    Experiment,
    ExternalCohortConfig,
    PaperConfig,
    ScoringConfig,
    SourceConfig,
    get_column_name,
)
from foldwise.core.text import normalize_text
from foldwise.sources.names import find_duplicates

# Each kind of source, with the keys that may go with it.
SOURCE_KEYS = {
    "geo": {"platform", "mirror", "annotation", "supplementary", "sheet", "assay", "transcript_counts"},
    "kaggle": {"file", "annotation", "sheet", "columns", "assay", "transcript_counts"},
    "path": {"samples", "annotation", "platform", "sheet", "columns", "assay", "transcript_counts"},
    "files": {"samples", "annotation", "platform", "transcript_counts"},
    "bioconductor": {"annotation"},
    "simulated": set(),
}
RESERVED_STUDY_NAMES = ("index.html", "reproduction.html", "reproduction.tsv", "logs", "benchmarks")
# The keys that a saved model records. Any other may hold a sample's id, a cell's text or a path.
SAVED_KEYS = frozenset(
    {
        "positive",
        "kind",
        "scale",
        "normalise",
        "confounders",
        "covariates",
        "keep",
        "drop",
        "types",
        "shared_patients",
    }
    | {"features", "encoding", "outliers", "etrf", "resampling", "models", "grids", "metric", "decision"}
    | {"two_level", "agree", "evaluation", "protocols", "published", "variants", "sweep"}
    | {"panel", "clinical", "signatures", "operating_point", "reference_features"}
    | {"column", "cuts"}  # under `label`, `group` and `batch`
    | {"geo", "platform", "kaggle", "bioconductor", "simulated", "transcript_counts"}  # under `data`
)
NESTED_KEYS = ("data", "label", "group", "batch")


@dataclass(frozen=True)
class Study:
    """The parsed settings of one entry under `studies`.

    Attributes:
        name: The study's key, which also names its results directory.
        config: A config that contains only this study, without defaults.
        seed: The random seed derived from the config's `seed`.
        training_sources: Training data by cohort name. A study without `cohorts` has the single key "".
        cleaning_by_cohort: Cleaning settings, with the keys of `training_sources`.
        cleaning: The study-level cleaning settings.
        contrasts: The class names of each entry under `contrasts`.
        experiments: One per variant, sweep value, protocol and learning curve point; the main one is first.
        scoring: Settings for the metrics.
        biomarker: Settings for the panel, clinical model, signatures and operating point.
        gene_sets: The path of the gene set file, if any.
        permutations: The number of label permutations.
        shards: The configured number of shards, or None for the default.
        validate: Labelled external cohorts by name.
        predict: External cohorts to classify, by name.
        paper: The paper that the study reproduces, if any.
    """

    name: str
    config: dict[str, Any]
    seed: int
    training_sources: dict[str, SourceConfig]
    cleaning_by_cohort: dict[str, CleaningConfig]
    cleaning: CleaningConfig
    contrasts: tuple[tuple[str, ...], ...]
    experiments: tuple[Experiment, ...]
    scoring: ScoringConfig
    biomarker: BiomarkerConfig
    gene_sets: str | None
    permutations: int
    shards: int | None
    validate: dict[str, ExternalCohortConfig]
    predict: dict[str, ExternalCohortConfig]
    paper: PaperConfig | None

    @property
    def main_experiment(self) -> Experiment:
        return self.experiments[0]

    @property
    def training_config(self) -> dict[str, Any]:
        """The part of the config that a saved model records."""
        return self.config | {"studies": {self.name: _select_saved_keys(self.config["studies"][self.name])}}

    @property
    def sources(self) -> dict[str, SourceConfig]:
        external_cohorts = {"validate": self.validate, "predict": self.predict}
        external_sources = {
            f"{role}.{name}": cohort.source
            for role, cohorts in external_cohorts.items()
            for name, cohort in cohorts.items()
        }
        return {
            get_training_role(name): source for name, source in self.training_sources.items()
        } | external_sources

    @property
    def model_names(self) -> list[str]:
        return list(
            dict.fromkeys(entry.name for experiment in self.experiments for entry in experiment.models)
        )

    def get_model_experiments(self, model: str) -> list[Experiment]:
        """Return the experiments that include `model`, each restricted to that model."""
        filtered = (
            replace(experiment, models=tuple(entry for entry in experiment.models if entry.name == model))
            for experiment in self.experiments
        )
        return [experiment for experiment in filtered if experiment.models]


def _select_saved_keys(block: Any) -> Any:
    if isinstance(block, list):
        return list(map(_select_saved_keys, block))
    if not isinstance(block, dict):
        return block
    saved = {}
    for key, value in block.items():
        if key == "cohorts":
            saved[key] = {name: _select_saved_keys(cohort) for name, cohort in value.items()}
        elif key in NESTED_KEYS:
            saved[key] = _select_saved_keys(value)
        elif key in SAVED_KEYS:
            saved[key] = value
    return saved


def get_training_role(cohort: str) -> str:
    return f"cohorts.{cohort}" if cohort else "training"


def load_studies(config: Mapping[str, Any]) -> dict[str, Study]:
    """Validate `config`, and return its studies by name."""
    check_config_size(config)
    coerced_config = coerce_yaml_types(config)
    validate_config(coerced_config)
    seed = with_defaults(coerced_config, load_schema())["seed"]
    studies = {}
    for name, study_config in coerced_config["studies"].items():
        if name.casefold() in RESERVED_STUDY_NAMES:
            raise FoldwiseError(
                f"A study cannot be named {name!r}, since results/{name} is taken. Rename it."
            )
        with add_error_context(f"the config, at studies.{name}"):
            studies[name] = _parse_study(name, study_config, seed)
    return studies


def _parse_study(name: str, study_config: ConfigBlock, seed: int) -> Study:
    settings = with_defaults(study_config, get_study_schema())
    if duplicates := find_duplicates(
        ["cv", *study_config.get("cohorts", {}), *study_config.get("validate", {})]
    ):
        raise FoldwiseError(
            f"The name {duplicates[0]!r} is taken: 'cv' stands for cross-validation, "
            "and each cohort needs a unique name."
        )
    blocks = _get_training_blocks(study_config)
    first_block = next(iter(blocks.values()))
    inherited = study_config | {
        "label": study_config.get("label", first_block["label"]),
        "data": first_block["data"],
    }
    validate = {
        key: _parse_validation_cohort(block, inherited)
        for key, block in study_config.get("validate", {}).items()
    }
    paper = _parse_paper(study_config)
    is_simulated = paper is not None and paper.data == "simulated"
    cleaning = replace(_parse_cleaning(inherited), simulated=is_simulated)
    cleanings = {
        key: replace(_parse_cleaning(block), simulated=is_simulated, allow_missing_classes=bool(key))
        for key, block in blocks.items()
    }
    cleaning_by_role = {f"validate.{key}": cohort.cleaning for key, cohort in validate.items()}
    cleaning_by_role |= {get_training_role(key): value for key, value in cleanings.items()}
    for role, cohort_cleaning in cleaning_by_role.items():
        if len(cohort_cleaning.labels) != len(cleaning.labels):
            raise FoldwiseError(f"{role} must have as many labels as the study.")
    experiments = expand_experiments(study_config)
    if "cohorts" in study_config:
        designs = [experiment.recipe.design for experiment in experiments]
        cleaning = replace(cleaning, mixes_cohorts=any(design.folds or design.holdout for design in designs))
    biomarker = parse_biomarker_config(study_config, experiments, len(cleaning.labels))
    return Study(
        name=name,
        config={"seed": seed, "studies": {name: study_config}},
        seed=derive_seed(seed),
        training_sources={key: _parse_source(block, cleanings[key]) for key, block in blocks.items()},
        cleaning_by_cohort=cleanings,
        cleaning=cleaning,
        contrasts=tuple(map(as_strings, study_config.get("contrasts", []))),
        experiments=experiments,
        scoring=ScoringConfig(
            biomarker.positive,
            settings["alpha_score"],
            study_config.get("prevalence"),
            as_strings(study_config.get("subgroups")),
        ),
        biomarker=biomarker,
        gene_sets=study_config.get("gene_sets"),
        permutations=settings["permutations"],
        shards=study_config.get("shards"),
        validate=validate,
        predict={
            key: _parse_external_cohort(block, study_config)
            for key, block in study_config.get("predict", {}).items()
        },
        paper=paper,
    )


def _get_training_blocks(study: ConfigBlock) -> dict[str, ConfigBlock]:
    """Return each training cohort's config block, which inherits unset keys from `study`."""
    if ("data" in study) == ("cohorts" in study):
        raise FoldwiseError(
            "the key 'data' is missing." if "data" not in study else "Give `data` or `cohorts`, not both."
        )
    if "cohorts" in study:
        blocks = {name: study | _inherit_missing(block, study) for name, block in study["cohorts"].items()}
    else:
        blocks = {"": study}
    for name, block in blocks.items():
        if "label" not in block:
            location = f" for the cohort {name}" if name else ""
            raise FoldwiseError(f"the key 'label' is missing{location}.")
    if "cohorts" in study and study.get("normalise") is False:
        raise FoldwiseError(
            "`cohorts` compares ranks within each sample, which `normalise: false` rules out. Remove it."
        )
    if study.get("reference_features"):
        if "cohorts" in study:
            raise FoldwiseError(
                "`cohorts` compares within-sample ranks, which `reference_features` rules out. Remove it."
            )
        if study.get("normalise") is False:
            raise FoldwiseError("`reference_features` contradicts `normalise: false`. Remove one.")
    return blocks


def _inherit_missing(block: ConfigBlock, study: ConfigBlock) -> ConfigBlock:
    """Return `block` with the study's `missing` values prepended to its list."""
    return block | {"missing": [*as_list(study.get("missing")), *as_list(block.get("missing"))]}


def _parse_paper(study: ConfigBlock) -> PaperConfig | None:
    if "paper" not in study:
        return None
    paper = PaperConfig(study["paper"]) if isinstance(study["paper"], str) else PaperConfig(**study["paper"])
    check_names("paper", [paper.name], list(load_papers()))
    return paper


def _parse_validation_cohort(block: ConfigBlock, study: ConfigBlock) -> ExternalCohortConfig:
    """Parse a `validate` entry. It inherits `label`, `classes` and, if it has the same source, `group`."""
    keys = ["label", "classes", *(["group"] if _is_same_source(block["data"], study["data"]) else [])]
    inherited = {key: study[key] for key in keys if key in study}
    return replace(
        _parse_external_cohort(inherited | block, study), training_group=_parse_cleaning(study).group
    )


def _is_same_source(first: ConfigBlock, second: ConfigBlock) -> bool:
    """Compare two `data` blocks. In-memory DataFrames all have one name, so they are compared by identity."""
    return first == second and getattr(first.get("path"), "frame", None) is getattr(
        second.get("path"), "frame", None
    )


def _parse_external_cohort(block: ConfigBlock, study: ConfigBlock) -> ExternalCohortConfig:
    block = _inherit_missing(block, study)
    cleaning = _parse_cleaning(block)
    return ExternalCohortConfig(
        _parse_source(block, cleaning),
        cleaning,
        block.get("min_coverage"),
        next(iter(as_strings(block.get("batch_name"))), None),
        block.get("as_cohort", False),
        block.get("model", "selected"),
        block.get("cut_off"),
        block.get("explain", False),
    )


def _parse_cleaning(block: ConfigBlock) -> CleaningConfig:
    classes = block.get("classes")
    ungrouped, unbatched = (str(block.get(key, "")).casefold() == "none" for key in ("group", "batch"))
    confounders = as_strings(block.get("confounders"))
    audit_confounders = [name.casefold() for name in confounders] != ["none"]
    kept_columns = set(map(normalize_text, as_strings(block.get("keep"))))
    dropped_columns = set(map(normalize_text, as_strings(block.get("drop"))))
    if conflicts := kept_columns & dropped_columns:
        raise FoldwiseError(f"{format_names(sorted(conflicts))} is under both `keep` and `drop`. Choose one.")
    return CleaningConfig(
        labels=tuple(as_list(block.get("label"))),
        classes={name: as_text(pattern) for name, pattern in classes.items()} if classes else classes,
        group=None if ungrouped else block.get("group"),
        batch=None if unbatched else block.get("batch"),
        ungrouped=ungrouped,
        unbatched=unbatched,
        keep=as_strings(block.get("keep")),
        scale=block.get("scale"),
        normalise=block.get("normalise"),
        reference_features=as_strings(block.get("reference_features")),
        follows_paper="paper" in block,
        confounders=confounders if audit_confounders else (),
        audit_confounders=audit_confounders,
        covariates=as_strings(block.get("covariates")),
        where={column: as_strings(values) for column, values in block.get("where", {}).items()},
        exclude=as_strings(block.get("exclude")),
        drop=as_strings(block.get("drop")),
        missing=as_strings(block.get("missing")),
        types=block.get("types", {}),
        encode=block.get("encode", {}),
        clinical=as_strings(block.get("clinical")),
        transcript_counts=block["data"].get("transcript_counts", "scaled_tpm"),
        shared_patients=block.get("shared_patients"),
    )


def _parse_source(block: ConfigBlock, cleaning: CleaningConfig) -> SourceConfig:
    data = block["data"]
    kinds = [key for key in data if key in SOURCE_KEYS]
    if len(kinds) != 1:
        raise FoldwiseError(f"`data` needs exactly one of {format_names(SOURCE_KEYS)}.")
    if invalid_keys := set(data) - SOURCE_KEYS[kinds[0]] - {kinds[0]}:
        raise FoldwiseError(f"In `data`, {format_names(sorted(invalid_keys))} does not go with {kinds[0]!r}.")
    specs = [
        *cleaning.labels,
        cleaning.group,
        cleaning.batch,
        *cleaning.confounders,
        *cleaning.covariates,
        *cleaning.where,
        *cleaning.drop,
        *as_strings(block.get("clinical")),
        *as_strings(block.get("subgroups")),
    ]
    # Only a file with a row per sample can hold annotation among its features; others need no second reading.
    may_contain_annotations = "kaggle" in data or ("path" in data and "samples" not in data)
    annotations = sorted({get_column_name(spec) for spec in specs if spec and may_contain_annotations})
    kind = block.get("kind", "expression" if cleaning.scale else None)
    if cleaning.scale and kind != "expression":
        raise FoldwiseError(f"`scale` is for expression, and `kind` is {kind}. Remove one.")
    # For a `clinical` column, `keep` only overrides the audit, and must not turn the column into a gene.
    keep = tuple(
        name for name in cleaning.keep if normalize_text(name) not in map(normalize_text, cleaning.clinical)
    )
    return SourceConfig(
        data, kind, block.get("id"), tuple(annotations), cleaning.missing, keep, cleaning.ungrouped
    )
