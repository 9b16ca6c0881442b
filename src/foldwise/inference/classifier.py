"""A final model from Python, with DataFrames in and out."""

from os import PathLike
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from threadpoolctl import threadpool_limits

from foldwise.core.cohort import Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.settings import CleaningConfig, ExternalCohortConfig, SourceConfig
from foldwise.inference.final_model import FinalModel
from foldwise.inference.new_samples import classify_samples
from foldwise.inference.persistence import load_model, save_model
from foldwise.sources.frames import as_source


class Classifier:
    """A trained model, as returned by `foldwise.load` and `foldwise.evaluate(...).model`.

    Attributes:
        model: The underlying `FinalModel`.
    """

    def __init__(self, model: FinalModel) -> None:
        self.model = model

    def predict(
        self,
        data: Any,
        *,
        samples: Any = None,
        id: str | None = None,
        missing: tuple[str, ...] = (),
        scale: Scale | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Classify new samples, as `foldwise predict` does.

        Args:
            data: A DataFrame, a file path or a config's `data` block, in any layout that training accepts.
            samples: The sample sheet, as a DataFrame or a file path, if `data` is a matrix.
            id: The column of sample ids. Defaults to the one used in training.
            missing: Values that mean missing, in addition to those used in training.
            scale: The scale of expression values: "linear", "log2", "log10", "ln", "ct" or "as_is".
                By default it is the scale that the file declares, or is inferred for each sample.
            **options: The other options of `foldwise predict`.
                `model`: "selected" (default), "panel", "clinical", "combined" or a signature's name.
                `min_coverage`: The minimum fraction of the model's feature importance that `data` must
                cover, in (0, 1]; 0.7 by default.
                `batch_name`: The batch of all samples, if no column gives it.
                `as_cohort`: Whether to standardise the samples as one cohort that contains every class.
                `cut_off`: The score above which a two-class formula predicts the positive class.
                `explain`: Whether to add each sample's top features and their contributions.

        Returns:
            One row per sample, indexed like `data` if that is a DataFrame with samples in rows, and by
            sample id otherwise. The columns are `predicted` (and `predicted_2` for a second label), one
            `p_CLASS` per class, `unlike_training` and `reason`, then any score and contributions. A refused
            sample has an empty `predicted` and NaN probabilities.

        Raises:
            FoldwiseError: If an option is invalid, or `data` is unreadable or lacks too many features.
        """
        if scale not in (None, *get_args(Scale)):
            raise FoldwiseError(f"`scale` must be one of {format_names(get_args(Scale))}, got {scale!r}.")
        source = SourceConfig(as_source(data, samples), id=id, missing=tuple(map(str, missing)))
        config = ExternalCohortConfig(source, CleaningConfig(scale=scale), **options)
        with threadpool_limits(1):
            table = classify_samples(self.model, config).set_index("sample")
        has_sample_rows = (
            isinstance(data, pd.DataFrame)
            and samples is None
            and not table.index.isin(data.columns.astype(str)).all()
        )
        return table.set_axis(data.index) if has_sample_rows else table

    def predict_proba(self, data: Any, **options: Any) -> pd.DataFrame:
        """Predict class probabilities.

        Args:
            data: The samples, as for `predict`.
            **options: Any keyword argument of `predict`.

        Returns:
            Probabilities of shape (n_samples, n_classes), indexed as by `predict`. The columns are the class
            names, or (label, class) pairs if the model has two labels. A refused sample has NaN.
        """
        columns = pd.MultiIndex.from_tuples(
            (label, name) for label, class_names in self.model.classes.items() for name in class_names
        )
        label_count = len(self.model.classes)
        table = self.predict(data, **options).iloc[:, label_count : label_count + len(columns)]
        return table.set_axis(columns if label_count > 1 else columns.get_level_values(1), axis=1)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model in the format that `foldwise.load` and `foldwise predict` read.

        Args:
            folder: The output directory, created if necessary. An existing model in it is replaced, and other
                files are kept.
        """
        save_model(self.model, Path(folder))


def load(folder: str | PathLike[str]) -> Classifier:
    """Load a saved model. Older formats are migrated in memory.

    Args:
        folder: The model directory, such as results/STUDY/model, or the study directory that contains it.

    Returns:
        The classifier.

    Raises:
        FoldwiseError: If the directory has no model, a corrupt one, or one in a newer format.
    """
    return Classifier(load_model(Path(folder)))
