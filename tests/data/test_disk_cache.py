"""Compiled programs outlive their process, and a bad folder only costs time."""

import os
import subprocess
import sys

import pytest

from lbmx.data import disk_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG's variable")
SCRIPT = """
import sys, jax, numpy as np, lbmx
from lbmx.data.compiling import jit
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
