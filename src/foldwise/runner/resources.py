"""Memory and runtime requests, which scale with a job's input size and double with each retry."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from foldwise.core.settings import Experiment
from foldwise.runner.job_records import list_source_paths
from foldwise.runner.plan import Plan, has_network

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".xlsx", ".parquet", ".rds", ".rda")
COMPRESSION_RATIO = 4
SLOW_MODELS = ("random_forest", "extra_trees", "booster", "gbm", "xgboost", "mlp")
# Training time relative to a linear model.
SLOW_MODEL_COST = 2
NETWORK_COST = 8

ResourceFunction = Callable[[Any, Any, int], int]  # Snakemake passes wildcards, input and attempt


class ResourceEstimator:
    """Builds the functions that the rules use for `resources` and `priority`."""

    def __init__(self, plans: dict[str, Plan]) -> None:
        self.plans = plans

    def estimate_memory(self, base_mb: int, mb_per_input_mb: float) -> ResourceFunction:
        return self._make_linear_estimate(base_mb, mb_per_input_mb)

    def estimate_runtime(self, base_minutes: int, minutes_per_100_mb: float) -> ResourceFunction:
        return self._make_linear_estimate(base_minutes, minutes_per_100_mb / 100)

    def estimate_training_runtime(self) -> ResourceFunction:
        estimate_base_runtime = self.estimate_runtime(base_minutes=30, minutes_per_100_mb=30)
        return lambda wildcards, input, attempt: (
            self._get_training_cost(wildcards) * estimate_base_runtime(wildcards, input, attempt)
        )

    def make_priority(self, base_priority: int) -> Callable[[Any], int]:
        """Return a priority function that schedules the slowest models first."""
        return lambda wildcards: base_priority + self._get_training_cost(wildcards)

    def _make_linear_estimate(self, intercept: int, slope_per_mb: float) -> ResourceFunction:
        return lambda wildcards, input, attempt: (
            2 ** (attempt - 1) * int(intercept + slope_per_mb * self._measure_input_mb(wildcards, input))
        )

    def _get_training_cost(self, wildcards: Any) -> int:
        study = self.plans[wildcards.study].study
        experiments: Sequence[Experiment] = (
            study.get_model_experiments(wildcards.model) if wildcards.get("model") else study.experiments
        )
        if has_network(experiments):
            return NETWORK_COST
        models = (config for experiment in experiments for config in experiment.models)
        is_slow = any(config.model in SLOW_MODELS or config.search for config in models)
        return SLOW_MODEL_COST if is_slow else 1

    def _measure_input_mb(self, wildcards: Any, inputs: Sequence[str]) -> float:
        """Return the uncompressed size of `inputs`.

        A group job is sized before its intermediate inputs exist. The study's sources are then added instead.
        """
        download_records = [file for file in inputs if Path(file).parent.name == "fetched"]
        paths = set(list_source_paths(list(inputs), download_records))
        if wildcards.get("study") and not all(Path(file).exists() for file in inputs):
            paths.update(self.plans[wildcards.study].get_job("read").source_paths)
        return sum(map(_estimate_uncompressed_bytes, paths)) / 1e6


def _estimate_uncompressed_bytes(path: Path) -> int:
    is_intermediate = path.parts[2:3] == ("work",)  # under results/STUDY/work/
    is_compressed = path.suffix in COMPRESSED_SUFFIXES and not is_intermediate
    return path.stat().st_size * (COMPRESSION_RATIO if is_compressed else 1)
