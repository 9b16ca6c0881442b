"""The papers that a study can reproduce. Their claimed results are in workflow/claims/."""

from functools import cache
from typing import Any

import yaml

from foldwise.core.package_paths import WORKFLOW

CLAIMS_DIRECTORY = WORKFLOW / "claims"


@cache
def load_papers() -> dict[str, dict[str, Any]]:
    return yaml.load((CLAIMS_DIRECTORY / "papers.yaml").read_text(encoding="utf-8"), Loader=yaml.CSafeLoader)
