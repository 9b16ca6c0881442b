"""A study's settings, with one dataclass per stage. The defaults are in the config schema."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from foldwise.core.reader_options import TranscriptCounts

ColumnSpec = str | dict[str, Any]  # a name, or {column, pattern, cuts}
Timing = Literal["in_fold", "before_tuning", "before_split"]

# Exists in a study's directory from the start of a rerun until its model is saved.
OUTDATED_MODEL_MARKER = "work/model.outdated"
FILE_KEYS = ("path", "samples", "annotation")  # of a source's `data`
RESAMPLING_METHODS = ("none", "smote", "smote_dmwr", "smote_family", "up", "down", "class_weight")
BOOSTER = "booster"  # placeholder model name; see `Experiment.resolve_booster`
BOOSTERS = ("gbm", "xgboost")  # for expression and counts, and for tables


def get_column_name(spec: ColumnSpec) -> str:
    return spec if isinstance(spec, str) else spec["column"]


@dataclass(frozen=True)
class Unhashed:
    """Wraps settings that a job only validates. They are not hashed, so changing them reruns nothing."""

    value: Any = field(repr=False)


@dataclass(frozen=True)
class SourceConfig:
    """Settings for reading a data source."""

    data: dict[str, Any]
    kind: Any = None
    id: str | None = None
    annotations: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    ungrouped: bool = False


@dataclass(frozen=True)
class CleaningConfig:
    """Settings that select samples and columns and assign their roles."""

    labels: tuple[ColumnSpec, ...] = ()
    classes: dict[str, str] | None = None
    group: ColumnSpec | None = None
    batch: ColumnSpec | None = None
    confounders: tuple[str, ...] = ()
    audit_confounders: bool = True  # false for `confounders: none`
    added_confounders: tuple[str, ...] = ()  # the `batch` and `confounders` that the audit added
    mixes_cohorts: bool = False  # some folds have rows of one of `cohorts` on both sides
    covariates: tuple[str, ...] = ()
    where: dict[str, tuple[str, ...]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    types: dict[str, Any] = field(default_factory=dict)
    encode: dict[str, dict[str, float]] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    scale: Any = None
    normalise: bool | None = None  # None if the config does not say
    reference_features: tuple[str, ...] = ()
    follows_paper: bool = False  # its recipe gets no default corrections
    ungrouped: bool = False  # `group: none`
    unbatched: bool = False  # `batch: none`
    allow_missing_classes: bool = False  # one of several cohorts, which need not have every class
    clinical: tuple[str, ...] = ()  # audited like a table's features
    transcript_counts: TranscriptCounts = "scaled_tpm"  # as under `data`; a saved model records it
    shared_patients: bool | None = None  # whether equal names in two cohorts are the same person
    simulated: bool = False  # as the config declares of a file or a mirror

    @property
    def allows_normalization(self) -> bool:
        """Whether a sample's overall level and depth count as technical."""
        if self.normalise is None:
            return not self.follows_paper or bool(self.reference_features)
        return self.normalise

    @property
    def allows_ranking(self) -> bool:
        """Whether within-sample ranks are valid, which normalise by all features."""
        return self.allows_normalization and not self.reference_features


@dataclass(frozen=True)
class ExternalCohortConfig:
    """A cohort under `validate` or `predict`."""

    source: SourceConfig
    cleaning: CleaningConfig
    min_coverage: float | None = None
    batch_name: str | None = None  # the batch of all its samples
    as_cohort: bool = False
    model: str = "selected"
    cut_off: float | None = None
    explain: bool = False
    training_group: ColumnSpec | None = None  # names the training cohort's patients


@dataclass(frozen=True)
class SplitConfig:
    """Cross-validation settings. A count of None is chosen from the size of the data."""

    inner_repeats: int
    leave_one_batch_out: bool
    folds: int | None = None
    repeats: int | None = None
    inner_folds: int | None = None
    holdout: float | None = None
    sample_size: int | None = None
    train_share: float = 1.0


@dataclass(frozen=True)
class PreprocessingConfig:
    """Settings for preprocessing and feature selection within a split."""

    design: SplitConfig
    method: str | None
    top: tuple[int, ...]
    p_value: tuple[float, ...]
    at_least: int
    contrast: tuple[str, ...]
    expressed: float
    search: int
    fill: float | None
    scale: bool
    outliers: bool
    etrf: bool
    timing: Timing


@dataclass(frozen=True)
class ResamplingConfig:
    method: str
    neighbours: int
    over: int
    under: int
    timing: Timing


@dataclass(frozen=True)
class ModelConfig:
    name: str
    model: str
    params: dict[str, Any]
    grid: dict[str, list[Any]] | None
    search: dict[str, Any] | None

    @property
    def is_foreign(self) -> bool:
        return "." in self.model


@dataclass(frozen=True)
class TuningConfig:
    """What a model is tuned for, and how its probabilities become classes."""

    metric: str
    grids: Any
    decision: str
    two_level: str
    agree: bool


@dataclass(frozen=True)
class Experiment:
    """One variant under one protocol. The `main` experiment gives the headline and the saved model."""

    variant: str
    protocol: str
    main: bool
    recipe: PreprocessingConfig
    resamplings: tuple[ResamplingConfig, ...]
    models: tuple[ModelConfig, ...]
    tuning: TuningConfig

    def resolve_booster(self, kind: str) -> Experiment:
        """Replace the `BOOSTER` placeholder by the default booster for this `kind` of data."""
        name = BOOSTERS[kind == "table"]
        models = (
            replace(model, name=name, model=name) if model.model == BOOSTER else model
            for model in self.models
        )
        return replace(self, models=tuple(models))


def list_split_configs(experiments: Sequence[Experiment]) -> list[SplitConfig]:
    return list(dict.fromkeys(experiment.recipe.design for experiment in experiments))


def list_preprocessing_configs(experiments: Sequence[Experiment]) -> list[PreprocessingConfig]:
    return list(dict.fromkeys(experiment.recipe for experiment in experiments))


def list_resampling_configs(
    experiments: Sequence[Experiment],
) -> list[tuple[PreprocessingConfig, ResamplingConfig]]:
    return list(
        dict.fromkeys(
            (experiment.recipe, resampling)
            for experiment in experiments
            for resampling in experiment.resamplings
        )
    )


@dataclass(frozen=True)
class PaperConfig:
    """The paper that a study reproduces, and the declared origin of the study's data."""

    name: str
    data: Literal["own", "other", "simulated"] | None = None


@dataclass(frozen=True)
class ScoringConfig:
    positive: str | None
    alpha_score: dict[str, float]
    prevalence: float | None = None
    subgroups: tuple[str, ...] = ()


@dataclass(frozen=True)
class GeneSignature:
    """A published list of genes."""

    up: tuple[str, ...] = ()
    down: tuple[str, ...] = ()
    genes: tuple[str, ...] = ()  # whose directions are to be learnt


@dataclass(frozen=True)
class BiomarkerConfig:
    """Settings for the panel, clinical comparison, gene signatures and operating point."""

    panel: int | None = 0  # None is the default size, where a panel applies
    clinical: tuple[str, ...] = ()
    signatures: dict[str, GeneSignature] = field(default_factory=dict)
    operating_point: tuple[str, float] | None = None  # sensitivity or specificity, and its target
    positive: str | None = None
