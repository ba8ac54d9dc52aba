"""lbmx inside another program: its compiler, its settings, its threads and its processes."""

import gc
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lbmx
from lbmx import xla
from lbmx.data import compiling
from lbmx.data.arrays import one_host_thread
from lbmx.data.compiling import jit
from lbmx.data.operators import Dense
from tests import tiny


def fused_sum(slopes, x):
    return jax.vmap(
        jax.vmap(jax.vmap(lambda own: jax.vmap(jax.vmap(lambda x: (own * x).sum()))(x)))
    )(slopes)


def sum_is_right(compiled):
    rng = np.random.default_rng(0)
    slopes, x = (rng.normal(size=shape).astype("f4") for shape in ((1, 2, 2, 2), (50, 40, 2)))
    return np.allclose(compiled(slopes, x), np.inner(slopes, x), atol=1e-4)


@pytest.mark.parametrize("quick", [True, False])
def test_our_programs_get_a_fused_sum_right(quick):
    assert sum_is_right(jit(quick=quick)(fused_sum))


def test_the_guard_reaches_the_compiler(monkeypatch):
    assert bool(xla.SAFE_SUMS) == (jax.__version_info__ < (0, 12))
    monkeypatch.setattr(xla, "SAFE_SUMS", {"no_such_guard": 1})
    with pytest.raises(jax.errors.JaxRuntimeError, match="no_such_guard"):
        sum_is_right(jit()(lambda *given: fused_sum(*given)))


def test_every_program_is_compiled_through_the_guard():
    package = Path(lbmx.__file__).parent
    bare = [
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if re.search(r"(?<!`)\b(jax|nn|nnx)\.jit\b|from jax import.*\bjit\b", path.read_text())
    ]
    assert bare == ["data/compiling.py"]


def test_a_guarded_program_may_be_called_inside_a_users_own():
    double = jit()(lambda x: 2 * x)
    assert jax.jit(lambda x: double(x) + double(1.0))(3.0) == 8


def test_only_the_programs_used_last_are_kept(monkeypatch):
    monkeypatch.setattr(compiling, "_program", lru_cache(3)(compiling._program.__wrapped__))
    traced, client = [], jax.devices()[0].client
    double, before = jit()(lambda x: traced.append(len(x)) or 2 * x), len(client.live_executables())
    for size in 1, 2, 3, 1, 4, 5, 1, 2, 6, 7, 8:
        assert (np.asarray(double(np.ones(size))) == 2).all()
    gc.collect()
    assert traced == [1, 2, 3, 4, 5, 2, 6, 7, 8]
    assert len(client.live_executables()) <= before + 3


@pytest.mark.parametrize("size", [2, "auto"])
def test_a_fit_frees_its_cells_without_waiting_for_the_collector(size):
    def alive():
        return sum(type(x) is Dense for x in gc.get_objects())

    X = np.random.default_rng(0).normal(np.kron(np.eye(2), np.full((20, 10), 3)))
    gc.collect()
    gc.disable()
    try:
        before = alive()
        lbmx.LatentBlockModel(size, random_state=0).fit(X)
        assert alive() == before
    finally:
        gc.enable()


def test_a_declared_familys_products_are_at_full_precision():
    @lbmx.family
    def regression(x):
        return dist.Normal(x @ numpyro.sample("b", dist.Normal(0.0, 1.0).expand([3])), 1.0)

    def density(b, x):
        return regression.bind({"x": np.ones((1, 1, 3))}).log_density({"b": b}, x[0], {"x": x})

    text = jax.jit(density).lower(*np.ones((2, 3), "f4")).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_a_fit_sets_aside_the_hosts_settings_and_restores_them():
    X = tiny.cells("poisson", "matrix")
    plain = tiny.estimator("matrix").fit(X)
    mesh = jax.make_mesh((jax.device_count(),), ("data",))
    with (
        jax.set_mesh(mesh),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.debug_nans(True),
        np.errstate(all="raise"),
    ):
        model = tiny.estimator("matrix").fit(X)
        assert (model.predict(X) == plain.predict(X)).all()
        assert jax.sharding.get_mesh() == mesh
        assert np.geterr()["under"] == "raise"
    assert model.icl_ == plain.icl_


def test_the_last_fit_to_end_lifts_the_limit_on_blas():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_host_thread(), one_host_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before


def test_threads_do_not_see_each_others_sites():
    inside = threading.Barrier(2)

    def sites(name):
        def declaration():
            try:
                inside.wait(0.3)
            except threading.BrokenBarrierError:
                inside.abort()
            return dist.Normal(numpyro.sample(name, dist.Normal(0.0, 1.0)), 1.0)

        return [site.name for site in lbmx.family(declaration).sites]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(sites, "ab")) == [["a"], ["b"]]


SCRIPT = """
import os, pickle, warnings
before = dict(os.environ)
import lbmx
assert dict(os.environ) == before
import joblib, lbmx.data.compiling, numpy as np, numpyro, numpyro.distributions as dist
SPREAD = 2.0

@lbmx.family(scope={"location": "shared"})
def mine():
    return dist.Laplace(numpyro.sample("location", dist.Normal(0.0, SPREAD)), 1.0)

assert pickle.loads(pickle.dumps(mine)) == mine
count = joblib.delayed(lbmx.families.family.Family.n_params)
print(*joblib.Parallel(2)([count(mine, 2, 3, False)]), flush=True)

mine.sites, lbmx.data.compiling.jit()(abs)(1.0)
warnings.simplefilter("ignore")
if not os.fork():
    try:
        lbmx.LatentBlockModel(1).fit(np.eye(3))
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_script_with_workers_and_a_fork(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    count, refusal = done.stdout.splitlines()
    assert count == "1"
    assert "get_context('spawn')" in refusal
