"""Lazy access to the files in a study's results directory."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from foldwise.core.arrays import MISSING_CLASS, Ints
from foldwise.core.cache import load_artifact
from foldwise.core.cohort import Cohort
from foldwise.core.moments import select_even_indices
from foldwise.core.settings import SplitConfig, get_column_name
from foldwise.data.dataset import Dataset
from foldwise.metrics.registry import get_decision_metric
from foldwise.model_selection.planning import get_held_out_sites
from foldwise.report.summary import CLINICAL_METRICS, Score, get_metric_name, join_words
from foldwise.steps.normalization import normalize_cohort
from foldwise.tsv import read_tsv

SCORE_COLUMNS = ("value", "ci_low", "ci_high")
NUMERIC_COLUMNS = (
    *SCORE_COLUMNS,
    *("difference", "adj_p_value", "mcnemar", "mcnemar_p_value", "adj_mcnemar_p_value", "signal_p_value"),
    *("refused", "fraction"),
    *("log_fc", "t", "average", "selection_frequency", "importance", "n_features"),
    *("repeat", "fold", "step", "score", "log_loss", "chosen", "weight", "permutation"),
    *("tuning_seconds", "training_seconds", "prediction_seconds", "predicted_rows"),
    *("samples", "shared", "coverage", "unlike_training", "unanswered", "from_elsewhere"),
    *("range_low", "range_high", "patients", "genes", "found", "auc", "random_auc"),
)
SPECIAL_MODELS = ("selected", "baseline")

ExperimentRecord = dict[str, Any]  # an item of "arms" in run.json


def filter_rows(table: pd.DataFrame, **conditions: object) -> pd.DataFrame:
    """Return the rows of `table` in which every given column equals the given value."""
    mask = pd.Series(True, table.index)
    for column, value in conditions.items():
        mask &= table[column] == value
    return table[mask]


def format_candidate_names(table: pd.DataFrame, prefix: str = "") -> pd.Series:
    """Return each row's model name, followed by its resampling method if it has one."""
    model = table[f"{prefix}model"]
    resampling = table[f"{prefix}resampling"]
    return model.where(resampling.isin(["none", "selected"]), model + " + " + resampling)


def normalize_tsv_text(name: str) -> str:
    """Replace tabs and line breaks in `name` by a space, as in a written TSV cell."""
    return re.sub(r"[\t\r\n]+", " ", name)


class Results:
    """The results of one study. Tables and artifacts are read on first use.

    Attributes:
        directory: The study's results directory.
        run_record: The contents of run.json.
        config: The study's section of the config.
        experiments: The experiment records, with the main experiment first.
        metric: The headline metric.
        classes: Class names by label.
        positive_classes: The positive class of each label that has one.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.name
        self.run_record: dict[str, Any] = json.loads((directory / "run.json").read_text(encoding="utf-8"))
        (self.config,) = self.run_record["config"]["studies"].values()
        self.experiments: list[ExperimentRecord] = [
            experiment | {"variant": normalize_tsv_text(experiment["variant"])}
            for experiment in self.run_record["arms"]
        ]
        self.main_experiment = self.experiments[0]
        self.metric: str = self.main_experiment["tuning"]["metric"]
        self.simulated = bool(self.run_record["origin"].get("simulated"))
        labels = self.run_record["labels"]
        self.classes = {
            normalize_tsv_text(label["name"]): list(map(normalize_tsv_text, label["classes"]))
            for label in labels
        }
        self.positive_classes = {
            normalize_tsv_text(label["name"]): normalize_tsv_text(label["positive"])
            for label in labels
            if label["positive"]
        }
        self._tables: dict[str, pd.DataFrame] = {}

    @cached_property
    def data(self) -> Dataset:
        return load_artifact(self.directory / "work" / "data.pickle")

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return json.loads((self.directory / "model" / "manifest.json").read_text(encoding="utf-8"))

    @cached_property
    def normalized_cohort(self) -> Cohort:
        return normalize_cohort(self.data)

    @cached_property
    def true_classes(self) -> pd.DataFrame:
        """Class names of shape (n_samples, n_labels), with "" for a missing class."""
        names = zip(self.classes.items(), self.data.targets.T, strict=True)
        return pd.DataFrame({label: np.array([*classes, ""])[codes] for (label, classes), codes in names})

    def select_rows_by_class(self, max_count: int) -> Ints:
        """Return at most `max_count` evenly spaced sample indices, sorted by the first label's class."""
        codes = self.data.targets[:, 0]
        rows = np.argsort(codes, kind="stable")[(codes == MISSING_CLASS).sum() :]
        return rows[select_even_indices(len(rows), max_count)]

    @property
    def variants(self) -> list[ExperimentRecord]:
        """The leak-free experiments, excluding those of the learning curve."""
        return [
            experiment
            for experiment in self.experiments
            if experiment["protocol"] == "leak_free" and experiment["recipe"]["design"]["train_share"] == 1
        ]

    @property
    def model_names(self) -> list[str]:
        names = (entry["name"] for experiment in self.experiments for entry in experiment["models"])
        return list(dict.fromkeys([*SPECIAL_MODELS, *names]))

    @property
    def external_cohorts(self) -> dict[str, str]:
        """The display name of each external cohort, by its config name."""
        return {
            name: f"{name} (simulated)" if origin.get("simulated") else name
            for name, origin in self.run_record["outside_origins"].items()
        }

    @cached_property
    def sites(self) -> pd.Series | None:
        """Each sample's cohort or batch if the main experiment holds out one site per fold, else None."""
        sites = get_held_out_sites(self.data, SplitConfig(**self.main_experiment["recipe"]["design"]))
        return None if sites is None else sites.map(normalize_tsv_text)

    def get_table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = read_tsv(self.directory / f"{name}.tsv", NUMERIC_COLUMNS)
        return self._tables[name]

    def read_leak_free_rows(self, name: str, **allowed: Collection[str]) -> pd.DataFrame:
        """Read the leak-free rows with `allowed` column values, streaming the table to bound memory."""
        with TemporaryDirectory() as temporary_directory:
            subset_path = Path(temporary_directory, "part.tsv")
            _copy_matching_rows(
                self.directory / f"{name}.tsv", subset_path, {"protocol": ["leak_free"], **allowed}
            )
            return read_tsv(subset_path, NUMERIC_COLUMNS)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The predictions of `selected` in the main experiment and the external cohorts."""
        rows = self.read_leak_free_rows(
            "predictions", model=["selected"], variant=["", self.main_experiment["variant"]]
        )
        return rows[(rows["cohort"] != "cv") | (rows["variant"] == self.main_experiment["variant"])]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The hyperparameter trials of the main experiment."""
        return self.read_leak_free_rows("tuning", variant=[self.main_experiment["variant"]])

    @property
    def permutation_count(self) -> int:
        return max(len(self.get_table("permutations")) - 1, 0)

    @property
    def adjustment_terms(self) -> list[str]:
        """The terms of limma's design matrix, other than the classes."""
        covariates = list(self.data.cleaning.covariates)
        covariates += [
            name for name in map(get_column_name, self.data.cleaning.confounders) if name not in covariates
        ]
        return covariates if self.data.batch is None else [*covariates, "batch"]

    def get_main_rows(self, name: str, **conditions: object) -> pd.DataFrame:
        """Return the main experiment's cross-validation rows of table `name` that match `conditions`."""
        table = self.get_table(name)
        filters = {"cohort": "cv"} if "cohort" in table else {}
        return filter_rows(
            table, protocol="leak_free", variant=self.main_experiment["variant"], **filters, **conditions
        )

    def get_scores(
        self, cohort: str = "cv", protocol: str = "leak_free", variant: str | None = None
    ) -> list[Score]:
        """Return the headline metric of `selected` for each label."""
        default_variant = self.main_experiment["variant"] if cohort == "cv" else ""
        filters = {"cohort": cohort, "protocol": protocol}
        selected_filters = filters | {
            "model": "selected",
            "variant": default_variant if variant is None else variant,
        }
        selected_rows = filter_rows(self.get_table("metrics"), **selected_filters).set_index(
            ["label", "metric"], drop=False
        )
        baselines = filter_rows(
            self.get_table("metrics"), **filters, model="baseline", variant=default_variant
        ).set_index(["label", "metric"])["value"]
        gains = filter_rows(
            self.get_table("comparisons"), **selected_filters, other_model="baseline", metric=self.metric
        )
        scores = []
        for row in filter_rows(selected_rows, metric=self.metric).itertuples():
            intervals = filter_rows(gains, label=row.label)[["ci_low", "ci_high"]].to_numpy()
            gain = intervals[0] if len(intervals) else (np.nan, np.nan)
            secondary_metrics = [
                name
                for name in CLINICAL_METRICS
                if name != self.metric and (row.label, name) in selected_rows.index
            ]
            secondary_scores = tuple(
                (get_metric_name(name), *selected_rows.loc[(row.label, name), list(SCORE_COLUMNS)])
                for name in secondary_metrics
            )
            auc = selected_rows.reindex([(row.label, "auc")]).iloc[0]  # NaN if every site has one class
            scores.append(
                Score(
                    row.label,
                    self.metric,
                    row.value,
                    row.ci_low,
                    row.ci_high,
                    baselines[row.label, self.metric],
                    (gain[0], gain[1]),
                    self.positive_classes.get(row.label, ""),
                    secondary_scores,
                    (auc["ci_low"], auc["ci_high"]),
                    auc["signal_p_value"],
                    self._build_decision_score(selected_rows, baselines, row.label),
                )
            )
        return scores

    def _build_decision_score(
        self, selected_rows: pd.DataFrame, baselines: pd.Series, label: str
    ) -> Score | None:
        """Return the score of the predicted classes, unless the headline metric is one already."""
        metric = get_decision_metric(self.metric).name
        if metric == self.metric or (label, metric) not in selected_rows.index:
            return None
        (row,) = selected_rows.loc[[(label, metric)]].itertuples()
        baseline = baselines[label, metric]
        gain_interval = (row.ci_low - baseline, row.ci_high - baseline)
        return Score(label, metric, row.value, row.ci_low, row.ci_high, baseline, gain_interval)

    @cached_property
    def patient_by_sample(self) -> pd.Series:
        return pd.Series(self.data.groups, self.data.ids.map(normalize_tsv_text))

    @cached_property
    def tested_patient_count(self) -> int:
        """Number of patients that were held out at least once."""
        return self.patient_by_sample[filter_rows(self.predictions, cohort="cv")["sample"].unique()].nunique()

    def format_class_counts(self, label: str) -> str:
        counts = self.true_classes[label].value_counts()
        return join_words(f"{counts.get(name, 0):,} {name}" for name in self.classes[label])

    @property
    def exclusion_counts(self) -> dict[str, int]:
        """Number of source samples excluded from the study, by reason."""
        counts: Counter[str] = Counter()
        for reason, count in self.data.cohort.exclusions:
            counts[reason] += count
        return counts

    def format_title(self, title: str, label: str, variant: str = "") -> str:
        """Append `label` to `title` if the study has two labels, and `variant` if it is not empty."""
        if len(self.classes) > 1:
            title += f", {label}"
        return f"{title}: {variant}" if variant else title


def _copy_matching_rows(source: Path, target: Path, allowed: Mapping[str, Collection[str]]) -> None:
    parse_options = csv.ParseOptions(delimiter="\t")
    with source.open("rb") as stream:
        schema = pa.schema(
            (name, pa.string()) for name in csv.open_csv(stream, parse_options=parse_options).schema.names
        )
    # `write_tsv` prefixes an apostrophe to a value that a spreadsheet would evaluate as a formula.
    allowed_values = {
        column: pa.array([prefix + value for value in values for prefix in ("", "'")], pa.string())
        for column, values in allowed.items()
    }
    batches = csv.open_csv(
        source, parse_options=parse_options, convert_options=csv.ConvertOptions(column_types=schema)
    )
    with csv.CSVWriter(target, schema, write_options=csv.WriteOptions(delimiter="\t")) as writer:
        for batch in batches:
            for column, values in allowed_values.items():
                batch = batch.filter(compute.is_in(batch[column], values))
            writer.write(batch)
