import json

import numpy as np
import pandas as pd

from lbmx.io import output


def test_names_stay_text(tmp_path):
    names = ["=1+1", "@x", "+a", "-2+3", " =1", "-3", 'a,"b"', "x\r=1", "é"]
    output.write_csv(pd.DataFrame({"=h": names, "value": -1.5}), tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv")
    expected = ["'" + name for name in names[:5]] + [name.replace("\r", "\n") for name in names[5:]]
    assert list(table["'=h"]) == expected
    assert list(table["value"]) == [-1.5] * len(names)


def test_json_is_strict(tmp_path):
    output.write_json({"a": np.array([1.5, np.nan]), "b": np.int64(2)}, tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text()) == {"a": [1.5, None], "b": 2}
