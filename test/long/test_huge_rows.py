"""Rows as long as a tensor can be, where a position plus a segment's length overflows 32 bits."""

import numpy as np
import pytest
from onnx import parser

import clmlc

LENGTH = 2**31 - 1


@pytest.mark.parametrize("target", ["auto", "gpu"])
def test_arg_max_reaches_the_end_of_the_longest_row(target):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
    g (int8[{LENGTH}] x) => (int64[1] y) {{ y = ArgMax(x) }}""")
    x = np.zeros(LENGTH, np.int8)
    x[-2] = 1
    with clmlc.InferenceSession(model, target=target) as session:
        assert session.run(None, {"x": x})[0].tolist() == [LENGTH - 2]
