import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lbmx import multiway

NAMES = ["unfolded_pca", "mfa", "statis", "cpca", "gcca", "mcia", "ccswa", "cp", "tucker"]


@pytest.mark.parametrize(
    "name",
    [name if name == "mfa" else pytest.param(name, marks=pytest.mark.slow) for name in NAMES],
)
def test_a_batch_equals_a_loop_and_stays_on_the_device(name):
    function = getattr(multiway, name)
    rng = np.random.default_rng(0)
    batch = np.einsum("rnp,rbp,rwp->rnbw", *(rng.normal(size=(2, size, 2)) for size in (70, 3, 8)))
    batch = jnp.asarray(batch + 0.1 * rng.normal(size=batch.shape))

    def scores(X):
        result = function(X, 2, scale=False)
        return result.scores, result.project(X[:3])

    with jax.transfer_guard_device_to_host("disallow"):
        together, projected = jax.jit(jax.vmap(scores))(batch)
    assert_allclose(projected, together[:, :3], atol=1e-3)
    for X, found in zip(batch, together, strict=True):
        assert_allclose(found, function(X, 2, scale=False).scores, atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
def test_lowers_for_accelerators_in_float32_at_full_precision(name):
    # Alternating the shapes covers both the stored and the implicit Gram matrices.
    shape = (80, 3, 70) if NAMES.index(name) % 2 else (80, 3, 8)
    function = jax.jit(lambda X: jax.tree.leaves(getattr(multiway, name)(X, 3)))
    exported = jax.export.export(function, platforms=["cuda", "tpu"])
    text = exported(jax.ShapeDtypeStruct(shape, jnp.float32)).mlir_module()
    products = [line for line in text.splitlines() if "dot_general %" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert not re.search(r"[<x]f64|callback", text)


@pytest.mark.parametrize("name", ["mfa", "statis", "gcca", "ccswa", "cp", "tucker"])
def test_no_array_grows_faster_than_the_rows(name):
    function = getattr(multiway, name)
    n = 100_003
    text = function.lower(jax.ShapeDtypeStruct((n, 3, 8), jnp.float32), 3).as_text()
    shapes = {tuple(map(int, dims.split("x"))) for dims in re.findall(r"<([\dx]+)x[fi]", text)}
    assert n * 24 <= max(map(np.prod, shapes)) < n * 200


def test_components_beyond_the_rank_are_zero():
    X = np.random.default_rng(0).normal(size=(10, 1, 1)) * np.ones((3, 4))
    result = multiway.mfa(X, 3)
    assert result.rank == 1
    assert not np.any(result.scores[:, 1:])
    with pytest.raises(ValueError, match="rank of at most 10"):
        multiway.mfa(X, 11)


SHARDED = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
from jax.sharding import AxisType, NamedSharding
from lbmx import multiway

rng = np.random.default_rng(0)
for name, width, kind in (
    ("mfa", 60, AxisType.Explicit), ("statis", 8, AxisType.Auto), ("mcia", 8, AxisType.Explicit)
):
    X = rng.normal(size=(80, 3, width)).astype("float32")
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(kind,))
    sharded = jax.device_put(X, NamedSharding(mesh, jax.P("rows")))
    function = getattr(multiway, name)
    found, expected = function(sharded, 3), function(X, 3).scores
    assert len(found.scores.sharding.device_set) == 2
    np.testing.assert_allclose(found.scores, expected, atol=2e-3)
    np.testing.assert_allclose(found.project(sharded), expected, atol=2e-3)
    if name == "mfa":
        np.testing.assert_allclose(multiway.MFA(3).fit_transform(sharded), expected, atol=2e-3)
"""


@pytest.mark.slow
def test_sharded_rows_give_the_same_result():
    done = subprocess.run([sys.executable, "-c", SHARDED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
