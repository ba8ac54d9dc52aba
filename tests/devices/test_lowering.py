"""What would run on a GPU or a TPU, read from its StableHLO."""

import re

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from lbmx.engines import BY_NAME
from lbmx.inference.driver import _init_batch, advance_batch, start_batch
from lbmx.text.encoder import Encoder
from models.student_t import student_t
from models.zero_inflated import zero_inflated
from tests import tiny


def faults(function, *arguments):
    leaves, tree = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *x: jax.tree.leaves(function(*jax.tree.unflatten(tree, x))))
    text = jax.export.export(flat, platforms=["cuda", "tpu"])(*leaves).mlir_module()
    products = [line for line in text.splitlines() if "dot_general %" in line and "xf32>" in line]
    assert products
    rounded = [line for line in products if "HIGHEST" not in line]
    return rounded + re.findall(r"[<x]b?f(?:64|16)>|callback|cpu_csr\w*|lapack\w*", text)


CASES = {
    "dense matrix": ("gaussian", "matrix", np.random.default_rng(0).normal(size=(30, 20))),
    "sparse graph": ("bernoulli", "directed", sp.csr_array(np.tri(30, k=-20))),
    "indicators": (zero_inflated, "matrix", sp.csr_array(3 * np.tri(30, 20, -20))),
    "chunks": (student_t, "matrix", np.random.default_rng(0).normal(size=(30, 20))),
}


@pytest.mark.parametrize(
    ("engine", "case"),
    [
        pytest.param(engine, case, marks=[pytest.mark.slow] * (case != "sparse graph"))
        for engine in BY_NAME
        for case, (family, *_) in CASES.items()
        if engine != "collapsed-gibbs" or isinstance(family, str)  # it needs a conjugate family
    ],
)
def test_an_engine_lowers_in_float32_at_full_precision(engine, case):
    family, structure, X = CASES[case]
    problem, engine = (
        tiny.task(tiny.estimator(structure, family=family), X).problem,
        BY_NAME[engine](),
    )
    labels = tuple(np.zeros((2, n), np.int32) for n in problem.lengths)
    live = (np.ones((2, 3), bool),) * len(labels)

    def run(problem, labels, live):
        state = _init_batch(engine, problem, start_batch(problem, labels, live))
        seeds, last = np.zeros(2, np.uint32), np.zeros(2, np.float32)
        return advance_batch(engine, None, problem, state, seeds, np.ones(2, bool), last, 5, 0.1)

    assert not faults(run, problem, labels, live)


def test_the_encoder_lowers_likewise():
    encoder, pieces = Encoder(50, 16, 8, 2, 2, 16, 1e-5), np.zeros((2, 16), np.int32)
    params = jax.eval_shape(encoder.init, jax.random.key(0), pieces, pieces, pieces)
    assert not faults(encoder.apply, params, pieces, pieces, pieces)


def test_a_default_product_is_caught():
    assert faults(lambda x: x @ x, np.eye(3, dtype=np.float32))
