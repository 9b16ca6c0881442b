"""Cross-validation scores every held-out row, and counts those that `predict` would refuse."""

import numpy as np
import pandas as pd

from foldwise import evaluate


def test_refusals_are_counted_by_class_and_still_scored(tmp_path):
    rng = np.random.default_rng(0)
    is_case = np.arange(200) % 2 == 1
    frame = pd.DataFrame(rng.normal(20, 2, (200, 4)) + 2 * is_case[:, None], columns=list("abcd"))
    frame.loc[np.flatnonzero(is_case)[:10], list("abc")] = np.nan
    frame["label"] = np.where(is_case, "case", "control")
    result = evaluate(
        data=frame, label="label", models="logistic", evaluation={"repeats": 1, "inner_folds": 2}
    )

    refusals = result.tables["refusals"].set_index("class")
    assert refusals["held_out"].to_dict() == {"case": 100, "control": 100}
    assert refusals["refused"].to_dict() == {"case": 10, "control": 0}
    assert (result.model.predict(frame)["predicted"] == "").sum() == 10
    scored = result.tables["predictions"].query("model == 'selected'")
    assert len(scored) == 200
    assert scored["p_case"].notna().all()
    result.save(tmp_path)
    assert "no class to 10.0% of case and 0.0% of control" in (tmp_path / "report.html").read_text()
