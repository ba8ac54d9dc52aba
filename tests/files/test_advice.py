"""Every flag that an error advises works, as a flag and as an argument."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer import Typer
from typer.testing import CliRunner

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.poisson(3, (12, 4)), [f"r{i}" for i in range(12)], list("abcd"))
PAIRS = pd.DataFrame(np.transpose(np.divmod(RNG.choice(900, 40, replace=False), 30)))
FRAMES = {
    "a stray cell": TABLE.astype(str).assign(b=["lost", *"12345678901"]),
    "a class": TABLE.assign(**{"it's": ["p", "q"] * 6}),
    "a numeric class": TABLE.assign(label=[0, 1] * 6),
    "an id from 0": TABLE.assign(batch_id=[0, 0, 0, 1] * 3),
    "a year": TABLE.assign(year=[2019, 2020] * 6),
    "two columns of names": pd.concat([TABLE.index.to_series(name="name"), TABLE], axis=1),
    "a counter before numbered columns": TABLE.rename_axis("id")
    .set_axis(list("1234"), axis=1)
    .reset_index()
    .set_axis(range(5, 17)),
    "totals": TABLE.assign(Total=99),
    "spellings": TABLE.assign(x=["Oak", "oak", "ash"] * 4, y=["p", "q"] * 6),
    "sparse pairs": PAIRS.set_axis(["x", "y"], axis=1),
    "one way": PAIRS.set_axis(["from", "to"], axis=1).assign(year=1999),
    "two values": PAIRS.set_axis(["node1", "node2"], axis=1).assign(p=1.5, q=2.5),
    "a time first": PAIRS.assign(time=1.5e9)[["time", 0, 1]].set_axis(["time", "x", "y"], axis=1),
    "repeats": pd.DataFrame({"user": list("aabb"), "film": list("xxxy"), "rating": [1, 2, 3, 4]}),
    "no name": pd.DataFrame({"node1": ["a", None, "b"], "node2": list("bcc")}),
}


def as_arguments(flag):
    """What the command line passes to `read` for this flag."""
    app, found = Typer(), {}

    @app.command()
    @flags.groups(reading=flags.reading)
    def command(*, reading):
        found.update(vars(reading).items() - vars(Options()).items())

    assert CliRunner().invoke(app, shlex.split(flag)).exit_code == 0
    return {name: value for name, value in found.items() if name in flag.replace("-", "_")}


def follow(path, options, depth=0):
    """Take each way that the error offers, and return how many end in a matrix."""
    try:
        lbmx.read(path, **options)
    except ValueError as error:
        text, _, python = str(error).partition(" (in Python: ")
    else:
        return 1
    assert depth < 5, text
    assert "does not apply" not in text
    ways = re.findall(r"""--[a-z-]+(?: (?:'[^']*'|[\d,]*\d|(?!or|for|and)[a-z]+\b))?""", text)
    arguments = re.findall(r"(\w+)=('[^']*'|\[\d+\]|\w+)", python)
    assert len(set(ways)) == len(arguments), text
    reached = 0
    for flag, (name, value) in zip(dict.fromkeys(ways), arguments, strict=True):
        assert name in as_arguments(flag)
        own = eval(value)
        if name in ("drop", "missing", "skip_lines") and name in options:
            own = [*np.ravel(options[name]), *np.ravel(own)]
        assert options.get(name) != own, text
        reached += follow(path, options | {name: own}, depth + 1)
    return reached


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", FRAMES)
def test_the_advice_works(tmp_path, name, suffix):
    path, frame = tmp_path / f"t.{suffix}", FRAMES[name]
    getattr(frame, f"to_{suffix}")(path, index=not frame.index.equals(pd.RangeIndex(len(frame))))
    with pytest.raises(ValueError, match=r"--\w+.* \(in Python: \w+="):
        lbmx.read(path)
    assert follow(path, {})
