"""lbmx replaces only what it wrote, and a result is whole whatever stops its writing."""

import itertools
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import lbmx
from lbmx import atomic
from lbmx.cli import results
from lbmx.io import output
from lbmx.io.destination import RECORD, Destination, check_writable

OLD, NEW = {"a": "old", "b": "old"}, {"a": "new", "c": "new"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's signals, modes and links")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != RECORD}


def write(folder, files, then=lambda: None, command="fit", names="abc"):
    with Destination.checked(folder, command, names).writing() as staged:
        for name, text in files.items():
            (staged / name).write_text(text)
        then()


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, OLD)
    return tmp_path


def test_results_replace_earlier_ones_and_nothing_else(folder):
    (folder / "mine").write_text("mine")
    write(folder, NEW)
    write(folder, {"d": "drawn"}, command="simulate", names="d")
    write(folder, NEW)
    assert contents(folder) == NEW | {"mine": "mine", "d": "drawn"}


@pytest.mark.parametrize("name", ["a", "b", "c"])
def test_a_file_that_the_user_wrote_or_edited_is_in_the_way(folder, name):
    (folder / name).write_text("mine")
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        write(folder, NEW, lambda: pytest.fail("the work began"))
    assert contents(folder) == OLD | {name: "mine"}


def test_a_file_that_appears_during_the_work_costs_neither(folder):
    with pytest.raises(FileExistsError, match="The new results are in"):
        write(folder, NEW, lambda: (folder / "c").write_text("mine"))
    (aside,) = folder.glob("lbmx-*")
    assert (contents(aside), (folder / "c").read_text()) == (NEW, "mine")


def test_another_commands_result_is_replaced_whole_or_not_at_all(folder):
    with pytest.raises(FileExistsError, match="results of lbmx fit, whose a would be lost"):
        write(folder, {"a": "labels"}, command="predict", names="a")
    write(folder / "more", {"a": "labels"}, command="predict", names="a")
    write(folder / "more", NEW)
    assert contents(folder / "more") == NEW


@posix
def test_links_and_inputs_are_kept(folder):
    (folder / "input").symlink_to("a")
    with pytest.raises(ValueError, match="would replace the input"):
        Destination.checked(folder, "fit", "abc", None, folder / "input")
    (folder / "c").symlink_to("nowhere")
    with pytest.raises(FileExistsError, match="c is in the way"):
        write(folder, NEW)


def test_a_failure_while_writing_changes_nothing(folder):
    with pytest.raises(ZeroDivisionError):
        write(folder, NEW, lambda: 1 / 0)
    assert contents(folder) == OLD


MOVES = 7  # two files and the record out, the mark, and as many in


@pytest.mark.parametrize("failing", range(MOVES))
def test_a_failure_while_moving_is_undone(folder, monkeypatch, failing):
    move, count = Path.replace, itertools.count()

    def replace(source, target):
        if next(count) == failing:
            raise OSError(5, "Disk trouble")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError, match=r"results to [^.]*: Disk trouble"):
        write(folder, NEW)
    assert contents(folder) == OLD


def stopped(folder, sent, at):
    """Write NEW in a process that gets a signal at its nth rename or removal."""
    script = f"""
import itertools, os, pathlib, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores these two
signal.signal(signal.SIGHUP, signal.SIG_DFL)
from lbmx.io.destination import Destination
threading.Thread(target=threading.Event().wait, daemon=True).start()
count = itertools.count()
def stop(event, _):
    if event in ("os.rename", "os.remove", "os.rmdir") and next(count) == {at}:
        os.kill(os.getpid(), {int(sent)})
with Destination.checked(pathlib.Path(sys.argv[1]), "fit", "abc").writing() as staged:
    for name in "ac":
        (staged / name).write_text("new")
    sys.addaudithook(stop)
"""
    return subprocess.run([sys.executable, "-c", script, folder], capture_output=True).returncode


@posix
@pytest.mark.parametrize("at", range(MOVES + 4))
def test_after_a_kill_the_next_reader_finds_one_result(folder, at):
    assert stopped(folder, signal.SIGKILL, at) == -signal.SIGKILL
    assert len({path.read_text() for path in folder.glob("[abc]")}) <= 1
    with pytest.raises(FileNotFoundError):
        (lbmx.read if at % 2 else lbmx.load)(folder / "absent")
    assert contents(folder) == (OLD if at <= 3 else NEW)
    write(folder, {"b": "newest"})
    assert contents(folder) == {"b": "newest"}


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1"])
def test_a_signal_waits_for_the_moves(folder, name):
    assert stopped(folder, signal.Signals[name], 2) == -signal.Signals[name]
    assert {path.name: path.read_text() for path in folder.glob("[abc]")} == NEW


@posix
def test_a_file_written_after_a_kill_stays(folder):
    stopped(folder, signal.SIGKILL, 2)
    (folder / "a").write_text("mine")
    atomic.restore(folder)
    assert contents(folder) == OLD | {"a": "mine"}


@pytest.mark.parametrize(("moved", "whole"), [("", "old"), ("a", "new")])
def test_what_a_killed_run_of_version_0_2_left(tmp_path, moved, whole):
    for part, name in itertools.product(("old", "new"), "ab"):
        place = tmp_path if (part, name) == ("new", moved) else tmp_path / ".lbmx-x" / part
        place.mkdir(parents=True, exist_ok=True)
        (place / name).write_text(part)
    (tmp_path / ".lbmx-x/lock").touch()
    atomic.restore(tmp_path)
    assert contents(tmp_path) == dict.fromkeys("ab", whole)


def test_scratch_folders_of_the_living_and_of_the_user_stay(tmp_path):
    (tmp_path / ".lbmx-notes/old").mkdir(parents=True)
    with atomic.staging(tmp_path) as running, atomic.replacing(tmp_path / "model") as file:
        file.write(b"saved")
        assert running.exists()
    assert sorted(os.listdir(tmp_path)) == [".lbmx-notes", "model"]


def test_two_runs_do_not_move_files_at_once(folder):
    with atomic.staging(folder) as other:
        other.with_name("old").mkdir()
        with pytest.raises(FileExistsError, match="another run is writing"):
            write(folder, NEW)
    assert (folder / "a").read_text() == "old"


@posix
def test_permissions_links_and_pipes_outlast_a_save(folder):
    (folder / "a").chmod(0o640)
    write(folder, NEW)
    (folder / "link").symlink_to("a")
    os.mkfifo(folder / "pipe")
    reader = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in "link", "pipe":
        with atomic.replacing(folder / name) as file:
            file.write(b"saved")
    assert os.read(reader, 9) == (folder / "a").read_bytes() == b"saved"
    os.close(reader)
    assert stat.S_IMODE((folder / "a").stat().st_mode) == 0o640


def test_check_writable(folder):
    check_writable(folder / "new" / "deep")
    assert contents(folder) == OLD
    with pytest.raises(OSError, match="is not a folder"):
        check_writable(folder / "a" / "results")


@pytest.fixture
def released(tmp_path):
    """A fit's folder as version 0.2 wrote it, with no record."""
    model = Path(__file__).parent / "formats/v2-counts.lbmx"
    (tmp_path / "model.lbmx").write_bytes(model.read_bytes())
    (tmp_path / "summary.json").write_text('{\n  "lbmx": "0.2.0"\n}\n')
    (tmp_path / "report.html").write_text("<!doctype html>\n<footer>Made by lbmx 0.2.0.</footer>")
    (tmp_path / "blocks.csv").write_bytes(
        b"parameter,row_cluster,column_cluster,rows,columns,estimate\nrate,0,0,14,6,1.8\n"
    )
    output.write_csv(lbmx.load(model).row_table(), tmp_path / "rows.csv", "%.6f")
    return tmp_path


def test_a_released_folder_is_written_over(released):
    with pytest.raises(FileExistsError, match="results of lbmx fit"):
        Destination.checked(released, "predict", ["rows.csv"])
    write(released, {"items.csv": "new"}, names=results.FILES)
    assert contents(released) == {"items.csv": "new"}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rows.csv", lambda text: text.replace(",0,", ",1,", 1)),
        ("rows.csv", lambda text: text.replace("\n", ",note\n")),
        ("items.csv", lambda _: "set,name,cluster,probability\nrows,a,0,1.000000\n"),
        ("blocks.csv", lambda _: "block,street\n"),
        ("report.html", lambda _: "<!doctype html>\nMy report on lbmx"),
    ],
)
def test_the_users_files_in_a_released_folder_are_kept(released, name, change):
    path = released / name
    path.write_text(change(path.read_text() if path.exists() else ""))
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        results.destination(released)


def test_a_later_edit_in_a_released_folder_is_kept(released):
    later = (released / "summary.json").stat().st_mtime + 3600
    os.utime(released / "blocks.csv", (later, later))
    with pytest.raises(FileExistsError, match=r"blocks\.csv is in the way"):
        results.destination(released)
