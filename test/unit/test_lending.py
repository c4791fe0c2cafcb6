"""Kernels that use the caller's arrays leave earlier results, and the inputs, as they were."""

import numpy as np
from onnx_text import normal, parse
from support import assert_close, reference_outputs, require_driver

import clmlc


def test_arrays_in_any_form_and_results_that_stay():
    model = parse(
        """g (float[n, 1024] x) => (y, same, z, echo) {
            y = Relu(x)
            same = Identity(y)
            z = Neg(y)
            echo = Identity(x)
        }"""
    )
    odd = np.zeros(8 * 4096 + 4, np.uint8)[4:].view(np.float32).reshape(8, 1024)
    odd[...] = normal(8, 1024, seed=1)
    inputs = [normal(8, 1024), odd, normal(1, 1024), normal(8, 2048)[:, ::2], normal(9, 1024)]
    with clmlc.InferenceSession(model, device=require_driver("Intel")) as session:
        results = [session.run(None, {"x": x}) for x in inputs]
        only_z = [session.run(["z"], {"x": -x})[0] for x in inputs]
    assert results[0][2].base is not None, "nothing was lent"
    for x, outputs, z in zip(inputs, results, only_z, strict=True):
        np.testing.assert_array_equal(outputs, [y := np.maximum(x, 0), y, -y, x])
        np.testing.assert_array_equal(z, -np.maximum(-x, 0))
        assert not any(np.shares_memory(a, b) for a, b in [outputs[:2], (outputs[3], x)])


def test_layers_whose_arrays_are_lent_in_one_run_and_too_small_in_the_next():
    """Each layer's arrays are bound while the layers before it run."""
    model = parse(
        """g (float[n, 256] a, float[m, 256] b, float[256, 256] w) => (x, y, z) {
            x = MatMul(a, w)
            top = ReduceMax <keepdims = 0> (x)
            shifted = Add(b, top)
            y = MatMul(shifted, w)
            z = Concat <axis = 0> (y, a)
        }"""
    )
    with clmlc.InferenceSession(model, device=require_driver("Intel")) as session:
        feeds = [
            {"a": normal(n, 256, seed=n), "b": normal(m, 256, seed=m), "w": normal(256, 256)}
            for n, m in [(40, 30), (41, 33), (2, 34), (42, 3), (3, 2), (39, 31)]
        ]
        results = [session.run(None, feed) for feed in feeds]
    for feed, outputs in zip(feeds, results, strict=True):
        assert_close(outputs, reference_outputs(model, feed))
