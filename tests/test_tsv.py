import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from foldwise.tsv import encode_tsv, read_tsv, write_tsv


def test_formulas_are_escaped_and_numbers_are_not():
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-cmd", "+A1", "-1", "ER+", "a\tb"], "value": -1.5})
    cells = [line.split("\t")[0] for line in encode_tsv(table).decode().splitlines()]
    assert cells == ["'=name", "'=1+1", "'@x", "'-cmd", "'+A1", "-1", "ER+", "a b"]


@given(st.lists(st.text("=+-@'\"a1 ,;<$病NA", max_size=6), min_size=1, max_size=8))
def test_text_round_trips(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("tsv") / "table.tsv"
    write_tsv(pd.DataFrame({"sample": texts, "p_x": 0.5}), path)
    assert read_tsv(path).to_dict("list") == {"sample": texts, "p_x": [0.5] * len(texts)}
