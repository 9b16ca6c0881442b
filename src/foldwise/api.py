"""A study from Python, in memory. The workflow gives the same numbers, cached and in parallel."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from foldwise.config.study import load_studies
from foldwise.core.errors import FoldwiseError
from foldwise.inference.classifier import Classifier
from foldwise.sources.frames import as_source
from foldwise.study.in_memory import InMemoryStudy, run_study_in_memory

THREAD_COUNT = 1  # as in the workflow; more threads round differently, and are slower on small fits


class ResultTables(Mapping[str, pd.DataFrame]):
    """A study's tables by name. limma's table and the signature are computed when they are first read."""

    def __init__(self, run: InMemoryStudy) -> None:
        self._run = run

    def __getitem__(self, name: str) -> pd.DataFrame:
        with threadpool_limits(THREAD_COUNT):
            return self._run.get_table(name)

    def __contains__(self, name: object) -> bool:
        return name in self._run.table_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._run.table_names)

    def __len__(self) -> int:
        return len(self._run.table_names)


class Evaluation:
    """The results of `evaluate`.

    Attributes:
        headline: The score of `selected` with its interval, and any cautions, as lines of text.
        tables: `metrics`, `predictions`, `audit` and every other table that the workflow writes, by name.
        model: The model fitted on all samples.
        failed_models: The cause of failure of each model that was left out, by name.
    """

    def __init__(self, run: InMemoryStudy) -> None:
        self._run = run
        self.headline = run.scores.headline
        self.tables = ResultTables(run)
        self.model = Classifier(run.model)
        self.failed_models = run.result.failures

    def save(self, directory: str | PathLike[str]) -> None:
        """Write the tables, `model/` and `report.html` to `directory`, as the workflow does."""
        with threadpool_limits(THREAD_COUNT):
            self._run.write_results(Path(directory))


@threadpool_limits.wrap(THREAD_COUNT)
def evaluate(
    name: str = "study", seed: int = 1, *, data: Any = None, samples: Any = None, **keys: Any
) -> Evaluation:
    """Run a study: audit, nested cross-validation, and the final model.

    Args:
        name: The study's name.
        seed: Seeds the folds and every model.
        data: A DataFrame with a row per sample, a file's name, or a config's `data` block. With `samples`,
            the DataFrame may also have a row per feature.
        samples: The sample sheet, as a DataFrame or a file's name.
        **keys: The study's other config keys, such as `label`. A cohort under `validate` or `cohorts` takes
            `data` and `samples` in the same forms.

    Raises:
        FoldwiseError: If the input or a key is invalid, or every model fails.
    """
    if "predict" in keys:
        raise FoldwiseError("From Python, classify samples with `evaluate(...).model.predict(frame)`.")
    for role in {"validate", "cohorts"} & set(keys):
        if isinstance(keys[role], dict):
            keys[role] = {cohort: _resolve_source(block) for cohort, block in keys[role].items()}
    keys = _resolve_source(keys if data is None else {"data": data, "samples": samples, **keys})
    study = load_studies({"seed": seed, "studies": {name: keys}})[name]
    # A lone DataFrame is no reason to download anything.
    download_genes = len(study.sources) > 1 or any("geo" in source.data for source in study.sources.values())
    return Evaluation(run_study_in_memory(study, download_genes))


def _resolve_source(block: Any) -> Any:
    """Merge a block's `data` and `samples` into a config's `data` block."""
    if not isinstance(block, dict) or "data" not in block:
        return block
    other_keys = {key: value for key, value in block.items() if key != "samples"}
    return other_keys | {"data": as_source(block["data"], block.get("samples"))}
