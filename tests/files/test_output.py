import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lbmx import storage
from lbmx.io import output


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def earlier(tmp_path):
    for name in ("a", "b", "mine"):
        (tmp_path / name).write_text("old")
    return contents(tmp_path)


def write(folder, then=lambda: None):
    with output.staged(folder, stale=["a", "b"]) as scratch:
        (scratch / "a").write_text("new")
        (scratch / "c").write_text("new")
        then()


def test_results_replace_earlier_ones_and_nothing_else(tmp_path, earlier):
    write(tmp_path)
    assert contents(tmp_path) == {"a": "new", "c": "new", "mine": "old"}


def test_a_failure_while_writing_changes_nothing(tmp_path, earlier):
    with pytest.raises(ZeroDivisionError):
        write(tmp_path, lambda: 1 / 0)
    assert contents(tmp_path) == earlier


def test_a_failure_while_moving_is_undone(tmp_path, earlier, monkeypatch):
    move = Path.replace

    def failing(source, target):
        if target == tmp_path / "c":
            raise OSError("disk trouble")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OSError, match="disk trouble"):
        write(tmp_path)
    assert contents(tmp_path) == earlier


def test_check_writable(tmp_path, earlier):
    output.check_writable(tmp_path / "new" / "deep")
    assert contents(tmp_path) == earlier
    with pytest.raises(OSError, match="is not a folder"):
        output.check_writable(tmp_path / "a" / "results")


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


def test_a_later_run_clears_what_a_killed_one_left(tmp_path):
    for name in "new", "old":
        (tmp_path / ".lbmx-killed" / name).mkdir(parents=True)
        (tmp_path / ".lbmx-killed" / name / "rows.csv").write_text(name)
    with output.staged(tmp_path) as running, storage.replacing(tmp_path / "model") as file:
        file.write(b"saved")
        assert running.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "rows.csv"]
    assert (tmp_path / "rows.csv").read_text() == "old"


def test_an_error_names_the_users_folder(tmp_path):
    with pytest.raises(OSError, match="No such file") as caught, output.staged(tmp_path) as folder:
        (folder / "absent" / "rows.csv").write_text("")
    assert str(tmp_path) in str(caught.value)
    assert ".lbmx-" not in str(caught.value)
