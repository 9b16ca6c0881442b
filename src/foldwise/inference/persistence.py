"""Saves and loads the `model/` directory: a human-readable manifest and the fitted state."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from foldwise.core.errors import FoldwiseError
from foldwise.core.files import compute_checksum, write_json
from foldwise.core.log import log
from foldwise.core.settings import OUTDATED_MODEL_MARKER
from foldwise.core.storage import ARRAYS_FILE, STATE_FILE, deserialize_state, read_state, require, write_state
from foldwise.inference.final_model import FinalModel
from foldwise.inference.migrations import migrate_state

FORMAT_VERSION = 3
MANIFEST_FILE = "manifest.json"


def save_model(model: FinalModel, directory: Path) -> None:
    """Write `model`. Existing model files are replaced only after the new ones are complete."""
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".") as temporary_directory:
        _write_model_files(model, Path(temporary_directory))
        for name in (STATE_FILE, ARRAYS_FILE, MANIFEST_FILE):
            Path(temporary_directory, name).replace(directory / name)


def _write_model_files(model: FinalModel, directory: Path) -> None:
    write_state(model, directory)
    schema = model.input_schema
    importances = schema.feature_importance
    feature_indices = schema.used_indices
    router = model.selected.router
    portable = router.portable
    if portable and router.is_portable_primary:
        importances = portable.feature_importance
        feature_indices = portable.columns
    ranking = sorted(
        zip(importances.round(4).tolist(), feature_indices, strict=False), key=lambda pair: -pair[0]
    )
    manifest = {
        "format": FORMAT_VERSION,
        "checksums": _compute_checksums(directory),
        "holds_patient_data": model.metadata.get("holds_patient_data")
        or model.selected.ensemble.has_training_rows,
        "kind": schema.kind,
        "portable_features": len(portable.columns) if portable else 0,
        "models": ["selected", *model.formulas],
        "zero_entered_as": model.formulas["panel"].zero_value if "panel" in model.formulas else None,
        "labels": model.classes,
        "features": [schema.features[index] for _, index in ranking],
        "reliance": [importance for importance, _ in ranking],
    }
    write_json(model.metadata | manifest, directory / MANIFEST_FILE)


def load_model(directory: Path) -> FinalModel:
    """Load, migrate and validate the model in `directory` or in its `model/` subdirectory."""
    if (directory / "model" / MANIFEST_FILE).is_file():
        directory = directory / "model"
    if not (directory / MANIFEST_FILE).is_file():
        raise FoldwiseError(
            f"{directory} is not a saved model: it has no {MANIFEST_FILE}.\n"
            "Give a directory such as results/STUDY/model."
        )
    if directory.resolve().name == "model" and (directory.resolve().parent / OUTDATED_MODEL_MARKER).exists():
        log.warning(
            "The model in %s is out of date: its study has changed, and the rerun has not finished.",
            directory,
        )
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_text(encoding="utf-8"))
        if manifest["format"] > FORMAT_VERSION:
            raise FoldwiseError(
                f"{directory} is in model format {manifest['format']}, "
                f"and this version reads formats up to {FORMAT_VERSION}. Upgrade foldwise."
            )
        if manifest["format"] != 1:  # format 1 has no checksums
            require(
                manifest["checksums"] == _compute_checksums(directory),
                "its files do not match their checksums",
            )
        state, arrays = migrate_state(manifest["format"], *read_state(directory), manifest)
        model = deserialize_state(state, arrays, FinalModel)
        model.validate()
        if manifest["format"] == 1:
            from foldwise.inference.migrations.simulated_importance import fill_placeholders

            fill_placeholders(model)
        return model
    except FoldwiseError:
        raise
    except Exception as error:  # the files are untrusted, and each parser raises different exception types
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise FoldwiseError(
            f"The model in {directory} is damaged ({cause}).\nCopy the whole directory again."
        ) from None


def _compute_checksums(directory: Path) -> dict[str, str]:
    return {name: compute_checksum(directory / name) for name in (STATE_FILE, ARRAYS_FILE)}
