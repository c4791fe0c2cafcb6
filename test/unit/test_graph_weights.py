"""Constants in textual IR, and the side file that holds the large ones."""

import numpy as np
import pytest
from support import FIXTURES
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser

import clmlc
from clmlc._ir.text import new_context
from clmlc._ir.weights_file import load_weights, save_weights
from clmlc.dialects.dtypes import BFLOAT16
from clmlc.dialects.graph import ConstantOp

RAMP = np.arange(20, dtype=np.float32)


def module_of(*arrays):
    return ModuleOp([ConstantOp(array) for array in arrays])


def reparsed(module):
    return Parser(new_context(), str(module)).parse_module()


def test_every_bit_survives_printing(tmp_path):
    bits = np.random.default_rng(0).integers(0, 256, 4096, np.uint8)
    dtypes = np.float16, BFLOAT16, np.float32, np.float64, np.int64, np.uint64
    arrays = [part for dtype in dtypes for part in np.split(bits.view(dtype), 64)]
    arrays += [RAMP.reshape(4, 5).T, np.float32([-np.nan]), np.float32([0.0, -0.0]), RAMP > 3]
    module = module_of(*arrays)
    assert save_weights(module, tmp_path / "w.npz")
    parsed = reparsed(module)
    load_weights(parsed, tmp_path / "w.npz")
    assert [op.array.tobytes() for op in parsed.ops] == [array.tobytes() for array in arrays]


def test_small_and_uniform_constants_need_no_file(tmp_path):
    module = module_of(RAMP[:4], np.ones((50, 50)))
    assert not save_weights(module, tmp_path / "w.npz")
    assert not list(tmp_path.iterdir())
    assert reparsed(module).is_structurally_equivalent(module)


def test_version_1_stays_readable():
    module = reparsed(module_of(RAMP))
    load_weights(module, FIXTURES / "weights-v1.npz")
    np.testing.assert_array_equal(module.ops.first.array, RAMP)


def test_missing_weights_are_reported(tmp_path):
    module = reparsed(module_of(RAMP))
    with pytest.raises(clmlc.Error, match=r"weights of constant \w+ are missing"):
        _ = module.ops.first.array
    with pytest.raises(clmlc.Error, match=r"w\.npz is missing"):
        load_weights(module, tmp_path / "w.npz")


def test_a_wrong_file_is_refused(tmp_path):
    module, path = reparsed(module_of(RAMP)), tmp_path / "w.npz"
    digest = module.ops.first.digest
    for arrays, message in [
        ({"version": 2}, "format version 2"),
        ({"version": 1}, "belongs to other IR"),
        ({"version": 1, digest: (-RAMP).view(np.uint8)}, "does not match its hash"),
        ({"version": 1, digest: np.array([None])}, "is damaged"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(clmlc.Error, match=message):
            load_weights(module, path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(clmlc.Error, match="is damaged"):
        load_weights(module, path)
