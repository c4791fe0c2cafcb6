"""Tries out a remote device, for `clmlc devices`."""

import textwrap
from contextlib import closing

import numpy as np

from clmlc.errors import Error
from clmlc.module import Module
from clmlc.runtime.devices.targets import target_for
from clmlc.runtime.instructions.spelling import Instruction
from clmlc.runtime.instructions.table import INSTRUCTIONS
from clmlc.runtime.plan import Launch, Plan, Port, Region, StoredTensor
from clmlc.tools.remote.errors import ConnectionLost
from clmlc.tools.remote.machine import RemoteDevice
from clmlc.tools.remote.model import RemoteModel

_SOURCE = """
kernel void probe(global const float *x, global float *y) {
  y[get_global_id(0)] = 2.0f * x[get_global_id(0)] + 1.0f;
}
"""
_PROBLEM_WIDTH = 300
_VALUES = np.arange(64, dtype=np.float32)


def problem_of(device: RemoteDevice) -> str | None:
    """Why the device cannot be used."""
    try:
        with closing(_load(device, _SOURCE)) as model:
            model.run({"x": _VALUES}, 1, None)
            is_right = np.array_equal(model.output("y"), 2 * _VALUES + 1)
    except ConnectionLost:
        raise
    except Error as error:
        return textwrap.shorten(str(error), _PROBLEM_WIDTH)
    return None if is_right else "a test kernel gave wrong results"


def form_of(device: RemoteDevice, instruction: Instruction) -> str:
    """The runner chooses a form for any program that has the instruction's name in it."""
    with closing(_load(device, f"/* {instruction.prefix} */{_SOURCE}")) as model:
        return model.forms[INSTRUCTIONS.index(instruction)]


def _load(device: RemoteDevice, source: str) -> RemoteModel:
    shape, size = _VALUES.shape, _VALUES.nbytes
    plan = Plan(
        target_for(device.facts),
        "fp32",
        tensors=tuple(StoredTensor(shape, "float32", role, size) for role in ("input", "output")),
        inputs=(Port("x", 0),),
        outputs=(Port("y", 1),),
        programs=(source,),
        steps=(Launch(0, "probe", (0, 1), 1, shape, ()),),
        regions=(Region("main", "opencl", 0, 1, (0,), (1,)),),
        arena_bytes=0,
    )
    return RemoteModel(device, Module.from_plan(plan))
