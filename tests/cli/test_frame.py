"""What every command does, and what `lbmx fit` refuses before it fits."""

import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from lbmx.cli import app, flags, results
from lbmx.cli.simulate import FILES as SIMULATED
from lbmx.cli.words import FILES as WORDS


def python(code, **environment):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=clean | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_help_imports_nothing_heavy():
    loaded = python(
        "import json, sys; from lbmx.cli import app\n"
        "for args in ([], ['fit'], ['demo'], ['predict'], ['compare'],"
        " ['simulate'], ['words']):\n"
        "    app([*args, '--help'], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    assert "lbmx.cli.fit" in loaded
    assert not {"jax", "pandas", "sklearn"} & set(loaded)


@pytest.mark.parametrize(
    ("text", "count"), [("3", 3), ("2-10", range(2, 11)), ("4-4", 4), ("Auto", "auto")]
)
def test_cluster_counts(text, count):
    assert flags.cluster_count(text, "--rows") == count


def test_line_numbers():
    assert flags.line_numbers("1-3, 40") == [1, 2, 3, 40]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --out out", "absent.csv: no such file"),
        ("cut.csv --out out", "line 3 has 2 field(s)"),
        ("cut.csv --out good.csv/out", "good.csv is not a folder"),
        ("good.csv --out out --rows 0", "--rows takes a number from 1"),
        ("good.csv --out out --columns 9-2", "--columns takes"),
        ("good.csv --out out --skip-lines x", "--skip-lines takes"),
        ("good.csv --out out --label kind", "no column is called 'kind'"),
        ("good.csv --out out --row-names a --no-row-names", "contradict"),
        ("edges.csv --out out --rows 2 --columns 3", "omit --columns"),
        ("out/rows.csv --out out", "would replace the input"),
    ],
)
def test_errors_are_one_line_and_leave_results_whole(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.csv").write_text("a,b,c,d\n1,2,3,4\n0,5,6,7\n")
    (tmp_path / "cut.csv").write_text("a,b,c,d\n1,2,3,4\n0,5")
    (tmp_path / "edges.csv").write_text("node1,node2\na,b\nb,c\n")
    with results.destination(tmp_path / "out").writing() as earlier:
        (earlier / "rows.csv").write_text("earlier")

    result = CliRunner().invoke(app, ["fit", *arguments.split()])
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert [path.read_text() for path in (tmp_path / "out").glob("[!.]*")] == ["earlier"]


def test_ctrl_c_during_a_garbage_collection_is_not_lost():
    status = python(
        "import gc, sys, time; import lbmx.cli.flags; from lbmx.cli import main\n"
        "def interrupted(*_): gc.callbacks.clear(); raise KeyboardInterrupt\n"
        "def slow(*_): gc.callbacks.append(interrupted); gc.collect(); time.sleep(1); sys.exit(0)\n"
        "lbmx.cli.flags.line_numbers = slow; sys.argv = 'lbmx fit a --out b'.split()\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: main()\n"
        "except SystemExit as end: print(end.code)"
    )
    assert status == 130


@pytest.mark.parametrize(
    ("cells", "arguments", "advice"),
    [
        ("1,inf", "", "--missing inf"),
        ("1,-2", "--family poisson", "--family gaussian would"),
        ("1,2", "--family gaussian --degree-corrected", "--degree-corrected needs"),
        ("1,2", "--engine slow", "--engine must"),
        ("low,high", "--family ordinal --categorical c,d", "--levels A,B,C"),
        ("1,2", "--rows 9", "only 3 rows"),
    ],
)
def test_the_librarys_advice_is_given_in_flags(tmp_path, monkeypatch, cells, arguments, advice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.csv").write_text(f"id,c,d\nx,{cells}\ny,{cells}\nz,{cells}\n")
    result = CliRunner().invoke(app, ["fit", "x.csv", "--out", "out", *arguments.split()])
    assert advice in result.output
    assert not re.search(r"`|\w='|pandas|lbmx\.|n_samples", result.output)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("fit x.csv", results.FILES),
        ("demo", results.FILES),
        ("link x.csv y.csv", results.FILES),
        ("cut fit --rows 2", results.FILES),
        ("predict fit x.csv", ["rows.csv"]),
        ("check fit x.csv", ["check.csv"]),
        ("compare-models x.csv", ["models.csv"]),
        ("compare x.csv", ["comparison.csv", "comparison.tex", "comparison.png"]),
        ("simulate --shape 9x9", SIMULATED),
        ("words x.csv", [*WORDS, "embeddings.npz"]),
    ],
)
def test_no_command_touches_a_users_file(tmp_path, monkeypatch, command, names):
    """No input exists, so the refusal comes before any work."""
    monkeypatch.chdir(tmp_path)
    for name in names:
        (tmp_path / name).write_text("mine")
        result = CliRunner().invoke(app, [*command.split(), "--out", "."])
        assert (result.exit_code, f"{name} is in the way" in result.output) == (1, True)
        assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
        (tmp_path / name).unlink()
