"""The files of curves and of texts honour a reading flag, or refuse it by name."""

import numpy as np
import pytest

from lbmx.io.options import ARGUMENTS, Options
from lbmx.io.third_axis import read_curves, read_records

GIVEN = dict.fromkeys(("drop", "label", "values", "select", "categorical", "missing"), "text") | {
    "transpose": True,
    "graph": True,
    "directed": False,
    "header": False,
    "row_names": False,
    "layout": "long",
    "unstored": "missing",
    "repeats": "last",
    "skip_lines": [2],
    "blank": "zero",
    "totals": "drop",
    "spellings": "merge",
    "decimal": ",",
    "separator": ";",
    "encoding": "cp1252",
}
NAMES = [7], ["x"]


@pytest.mark.parametrize("name", sorted(ARGUMENTS))
def test_a_flag_that_cannot_act_is_refused(tmp_path, name):
    np.save(curves := tmp_path / "curves.npy", np.ones((2, 3, 4)))
    (texts := tmp_path / "texts.csv").write_text("row,column,text\n7,x,ripe\n")
    options, message = Options(**{name: GIVEN[name]}), f"--{name.replace('_', '-')} does not apply"
    assert read_curves(curves, Options()).shape == (2, 3, 4)
    with pytest.raises(ValueError, match=message):
        read_curves(curves, options)
    if name not in ("separator", "encoding"):
        with pytest.raises(ValueError, match=message):
            read_records(texts, options, NAMES)


@pytest.mark.parametrize(("flag", "mark"), [(None, ","), ("tab", "\t"), (";", ";"), ("||", "||")])
def test_texts_take_a_separator_and_an_encoding(tmp_path, flag, mark):
    text = 'row,column,text\n7,x,"mûre,douce"\n'.replace(",", mark)
    (path := tmp_path / "texts.csv").write_text(text, encoding="cp1252")
    found = read_records(path, Options(separator=flag, encoding="cp1252"), NAMES)
    assert found.to_numpy().tolist() == [[7, "x", f"mûre{mark}douce"]]
