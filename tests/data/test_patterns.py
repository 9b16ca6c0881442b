import pandas as pd
import pytest

from foldwise import FoldwiseError, evaluate
from foldwise.core import regex_timeout

BACKTRACKING_PATTERN = r"^(\w+\s?)+$"


@pytest.mark.parametrize(
    "config",
    [
        {"label": {"column": "status", "pattern": BACKTRACKING_PATTERN}},
        {"label": "status", "classes": {"ill": BACKTRACKING_PATTERN, "well": "well"}},
        {"label": "status", "where": {"status": BACKTRACKING_PATTERN}},
    ],
)
def test_catastrophic_backtracking_times_out(config, monkeypatch):
    monkeypatch.setattr(regex_timeout, "TIMEOUT_SECONDS", 0.1)
    frame = pd.DataFrame({"age": range(20), "status": ["a" * 60 + "!", "well"] * 10})
    with pytest.raises(FoldwiseError, match="takes too long"):
        evaluate(data=frame, **config)
