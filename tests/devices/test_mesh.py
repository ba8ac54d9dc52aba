import json
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from tests.devices import scenarios


def launch(names, processes):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, scenarios.__file__, str(port)]
    running = [
        subprocess.Popen(
            [*command, str(i), str(processes), *names], stdout=subprocess.PIPE, text=True
        )
        for i in range(processes)
    ]
    try:
        outputs = [each.communicate(timeout=600)[0] for each in running]
    finally:
        for each in running:
            each.kill()
    assert [each.returncode for each in running] == [0] * processes
    return [json.loads(output.splitlines()[-1]) for output in outputs]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("processes", "names"),
    [
        (2, ["sparse", "dense", "graph", "reduce mfa"]),
        (
            1,
            ["search", "chunks", "graph mean-field", "sparse cem", "sparse gibbs", "reduce statis"],
        ),
    ],
)
def test_a_mesh_changes_no_result(processes, names):
    found = launch(names, processes)
    assert all(each == found[0] for each in found)
    for name in names:
        alone = (
            scenarios.reduction(name.split()[1])
            if name.startswith("reduce ")
            else scenarios.outcome(name)
        )
        for key, value in alone.items():
            np.testing.assert_allclose(found[0][name][key], value, 1e-3, 1e-4, err_msg=name)


def test_node_by_node_engines_are_refused_on_a_mesh():
    with pytest.raises(ValueError, match="On a mesh a graph takes 'vem'"):
        scenarios.outcome("graph cem", jax.make_mesh((1,), ("rows",)))


def test_a_mesh_must_be_one():
    with pytest.raises(TypeError, match=r"jax\.sharding\.Mesh"):
        scenarios.outcome("dense", jax.devices())
