"""Kernels that use the caller's arrays leave earlier results, and the inputs, as they were."""

import numpy as np
from onnx_text import normal, parse
from support import require_driver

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
