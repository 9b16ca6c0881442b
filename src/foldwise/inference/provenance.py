"""What a saved model records of its training data, without the names of files, which may name patients."""

import hashlib
from typing import Any

PUBLIC_KEYS = ("accession", "platform", "version", "simulated")


def summarize_origin(origin: dict[str, Any]) -> dict[str, Any]:
    """Reduce a cohort's `origin` to public identifiers and one digest.

    `sha256` is the checksum of the only file, or else of all files' sorted checksums, joined by newlines.
    """
    summary = {key: origin[key] for key in PUBLIC_KEYS if key in origin}
    if checksums := sorted(origin.get("checksums", {}).values()):
        combined = hashlib.sha256("\n".join(checksums).encode()).hexdigest()
        summary["sha256"] = checksums[0] if len(checksums) == 1 else combined
    if "cohorts" in origin:
        summary["cohorts"] = {name: summarize_origin(part) for name, part in origin["cohorts"].items()}
    return summary
