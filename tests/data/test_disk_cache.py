"""Compiled programs outlive their process, and a bad folder only costs time."""

import os
import subprocess
import sys

import numpy as np
import pytest

from lbmx.data import disk_cache
from lbmx.data.compiling import jit
from lbmx.data.intake import as_matrix
from lbmx.data.operators import multiply, streamed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG's variable")
SCRIPT = """
import sys, jax, numpy as np, lbmx
from lbmx.data.compiling import jit
from lbmx.data.intake import as_matrix
from lbmx.data.operators import multiply, streamed
events, before = [], dict(jax.config.values)
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, fun_name="", **__: events.append(event + " " + fun_name)
)
X = np.random.default_rng(0).normal(3 * np.kron(np.eye(2), np.ones((6, 4))))
model = lbmx.LatentBlockModel(2, family="gaussian", engine="cem", init="kmeans", random_state=0)
def own(x):
    return float(sys.argv[1]) * x
found = model.fit(X).icl_, float(jit()(own)(1.0))
assert before == jax.config.values
count = lambda stage, name: sum(stage in x and name in x for x in events)
print(*found, count("trace", "advance_batch"), count("backend_compile", "own"))
"""


def run(home, factor):
    clean = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    command, environment = [sys.executable, "-c", SCRIPT, factor], {"XDG_CACHE_HOME": str(home)}
    done = subprocess.run(command, env=clean | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return [float(x) for x in done.stdout.split()]


@pytest.mark.slow
def test_a_second_process_neither_traces_nor_compiles(tmp_path):
    folder, (icl, *first) = tmp_path / "lbmx" / "programs", run(tmp_path, "2")
    assert first == [2, 1, 1]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert run(tmp_path, "2") == [icl, 2, 0, 0]
    assert run(tmp_path, "3") == [icl, 3, 0, 1]  # a user's own code is found by its text alone
    folder.chmod(0o777)
    assert run(tmp_path, "2") == [icl, 2, 1, 1]
    folder.chmod(0o700)
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run(tmp_path, "2") == [icl, 2, 1, 1]


@pytest.mark.parametrize(("bound", "most"), [("MOST_BYTES", 25), ("MOST_ENTRIES", 2)])
def test_what_was_used_last_is_kept(tmp_path, monkeypatch, bound, most):
    monkeypatch.setattr(disk_cache, bound, most)
    for name, used in {"a": 30, "b": 10, "c": 20}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, used))
    disk_cache.prune(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a", "c"]


def test_programs_that_differ_only_in_which_arguments_they_read(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "folder", lambda: tmp_path)
    doubled = jit(0)(lambda place, *values: 2 * values[place])
    one, three = np.ones(2, np.float32), np.full(2, 3, np.float32)
    assert doubled(0, one, three).tolist() == [2, 2]
    assert doubled(1, one, three).tolist() == [6, 6]
    assert doubled(0, three, np.ones(5)).tolist() == [6, 6]
    assert len(os.listdir(tmp_path)) == 3


def test_a_program_that_reads_a_file_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "folder", lambda: tmp_path)
    monkeypatch.setattr(streamed, "LEAST_BYTES", 0)
    monkeypatch.setattr(streamed.StreamedMatrix, "loaded", None)  # nor is the file read for its key
    for value in 1, 2:
        np.save(path := tmp_path / f"{value}.npy", np.full((4, 3), value, np.float32))
        layers = streamed.Layers(as_matrix(np.load(path, mmap_mode="r")), lambda x: [x.values])
        assert (multiply(streamed.Streamed(layers, 1, 12), 0, np.ones((3, 1))) == 3 * value).all()
    assert sorted(os.listdir(tmp_path)) == ["1.npy", "2.npy"]
