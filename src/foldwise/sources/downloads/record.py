"""Lists the cached files that a saved download record depends on."""

import json
from pathlib import Path

RESOURCES_DIRECTORY = Path("resources")


def list_cached_files(path: Path) -> list[Path]:
    """List the files of the record at `path`. If it has notes, also list any cached annotation files."""
    if not path.is_file():
        return []
    record = json.loads(path.read_bytes())
    files = [Path(file["path"]) for file in record["files"].values()]
    if record["notes"]:
        annotation_prefixes = (f"{record.get('platform')}.", "Human.GRCh38.", "hgnc_")
        candidates = [
            *RESOURCES_DIRECTORY.glob("*"),
            *RESOURCES_DIRECTORY.glob("geo/*"),
            *RESOURCES_DIRECTORY.glob("genes/*"),
        ]
        files += sorted(file for file in candidates if file.name.startswith(annotation_prefixes))
    return files
